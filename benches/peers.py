"""One training step in PyTorch and in JAX, for each workload of workloads.toml.

A step gathers a random batch, takes the gradient of the mean cross-entropy, measures the loss, the gradient's norm and
the per-example norms, and updates the weights. The peers are given every advantage: compilation is not timed, they
write no log and keep no certificate, JAX runs many steps in one compiled scan, and per-example norms come from the
outer-product identity for dense layers and are skipped for convolutions.
"""

import math
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

STEP_SIZE, NOISE_STD = 1e-3, 1e-4
RESPONSE_ALPHA = 0.001 / 9

Array = Any
Runner = tuple[Callable[[], object], int]
"""A function that takes some steps, and how many."""


@dataclass(frozen=True)
class Workload:
    name: str
    examples: int
    shape: tuple[int, ...]
    channels: tuple[int, ...]
    widths: tuple[int, ...]
    alexnet: bool
    tanh: bool
    batch: int
    langevin: bool
    clip: float | None

    def arrays(self) -> tuple[Array, Array, list[Array], list[Array]]:
        """Inputs, labels, and the weights and biases of the convolutions and of the dense layers."""
        rng = np.random.default_rng(0)

        def layer(outputs: int, *shape: int) -> list[Array]:
            fan_in = math.prod(shape) // outputs
            return [rng.standard_normal(shape, np.float32) / np.float32(fan_in**0.5), np.zeros(outputs, np.float32)]

        convolutions = [p for a, b in pairwise(self.channels) for p in layer(b, b, a, 5, 5)]
        dense = [p for a, b in pairwise(self.widths) for p in layer(b, a, b)]
        inputs = rng.standard_normal((self.examples, *self.shape), np.float32)
        return inputs, rng.integers(0, self.widths[-1], self.examples), convolutions, dense

    def flops(self) -> int:
        """Of the matrix products in one step, counting every zero. The input needs no gradient."""
        sides = (28, 14) if self.alexnet else (24, 8)
        layers = [25 * a * b * side**2 for (a, b), side in zip(pairwise(self.channels), sides, strict=False)]
        layers += [a * b for a, b in pairwise(self.widths)]
        return 2 * self.batch * (3 * sum(layers) - layers[0])


def workloads() -> list[Workload]:
    config = tomllib.loads(Path(__file__).with_name("workloads.toml").read_text())

    def read(case: dict[str, Any]) -> Workload:
        data, model, optimizer = (config[name] | case.get(name, {}) for name in ("data", "model", "optimizer"))
        shape, alexnet = tuple(np.atleast_1d(data["dimension"]).tolist()), model["kind"] == "alexnet"
        filters, hidden = ([64, 64], [384, 192]) if alexnet else (model.get("channels"), model.get("hidden", []))
        flat = filters[-1] * (7 if alexnet else 4) ** 2 if filters else shape[0]
        return Workload(
            name=case["name"],
            examples=data["train_size"],
            shape=shape,
            channels=(shape[0], *filters) if filters else (),
            widths=(flat, *hidden, data["class_count"]),
            alexnet=alexnet,
            tanh=model.get("activation") == "tanh",
            batch=optimizer["batch_size"],
            langevin=optimizer["kind"] == "sgld",
            clip=optimizer.get("clip"),
        )

    return [read(case) for case in config["case"]]


def squared_norms(inputs: list[Array], deltas: list[Array]) -> Array:
    """Of each example's gradient in dense layers that read `inputs` and got back `deltas`."""
    return sum(((x * x).sum(1) + 1) * (d * d).sum(1) for x, d in zip(inputs, deltas, strict=True))


def dense_gradients(
    library: Any, work: Workload, dense: list[Array], values: Array, output_delta: Callable[[Array], Array]
) -> Any:
    """The outputs, gradients and mean squared per-example norm of an MLP, by hand, on `torch` or `jax.numpy`."""
    inputs = []
    for matrix, bias in zip(dense[::2], dense[1::2], strict=True):
        inputs.append(values)
        outputs = values @ matrix + bias
        values = library.tanh(outputs) if work.tanh else outputs.clip(0)
    deltas = [output_delta(outputs)]
    for read, matrix in zip(inputs[:0:-1], dense[-2:0:-2], strict=True):
        deltas.insert(0, deltas[0] @ matrix.T * (1 - read * read if work.tanh else read > 0))
    squared = squared_norms(inputs, deltas)
    factor = 1 / work.batch if work.clip is None else (work.clip / squared**0.5).clip(0, 1)[:, None] / work.batch
    deltas = [delta * factor for delta in deltas]
    return outputs, [g for x, d in zip(inputs, deltas, strict=True) for g in (x.T @ d, d.sum(0))], squared.mean()


def torch_runner(work: Workload, compiled: bool) -> Runner:
    import torch
    from torch.nn import functional

    def tensor(array: Array) -> Array:
        values = torch.from_numpy(array)
        return values.contiguous(memory_format=torch.channels_last) if values.dim() == 4 else values

    inputs, labels, *layers = work.arrays()
    inputs, labels = tensor(inputs), tensor(labels)
    convolutions, dense = ([tensor(p).requires_grad_(bool(work.channels)) for p in group] for group in layers)

    def update(gradients: list[Array]) -> Array:
        with torch.no_grad():
            for weights, gradient in zip(convolutions + dense, gradients, strict=True):
                weights.add_(gradient, alpha=-STEP_SIZE)
                if work.langevin:
                    weights.add_(torch.randn_like(weights), alpha=NOISE_STD)
            return sum(gradient.square().sum() for gradient in gradients)

    def dense_step(values: Array, targets: Array) -> list[Array]:
        wanted = functional.one_hot(targets, work.widths[-1])
        outputs, gradients, squared = dense_gradients(
            torch, work, dense, values, lambda outputs: outputs.softmax(1) - wanted
        )
        return [functional.cross_entropy(outputs, targets), update(gradients), squared]

    def loss(values: Array, targets: Array) -> Array:
        for kernel, bias in zip(convolutions[::2], convolutions[1::2], strict=True):
            if work.alexnet:
                values = functional.max_pool2d(functional.conv2d(values, kernel, bias, padding=2), 3, 2, ceil_mode=True)
                values = functional.local_response_norm(values.relu(), 9, 9 * RESPONSE_ALPHA)
            else:
                values = functional.max_pool2d(functional.conv2d(values, kernel, bias), 2).relu()
        values = values.flatten(1)
        for matrix, bias in zip(dense[::2], dense[1::2], strict=True):
            outputs = torch.addmm(bias, values, matrix)
            values = outputs.relu()
        return functional.cross_entropy(outputs, targets)

    def prepared(function: Callable[..., Array]) -> Callable[..., Array]:
        return torch.compile(function, dynamic=False) if compiled else function

    fast_loss, fast_update = prepared(loss), prepared(update)

    def convolutional_step(values: Array, targets: Array) -> list[Array]:
        value = fast_loss(values, targets)
        return [value, fast_update(list(torch.autograd.grad(value, convolutions + dense)))]

    step = convolutional_step if work.channels else prepared(dense_step)

    def run() -> list[float]:
        rows: Array = slice(None) if work.batch == work.examples else torch.randint(work.examples, (work.batch,))
        return [value.item() for value in step(inputs[rows], labels[rows])]

    return run, 1


def jax_runner(work: Workload, by_hand: bool) -> Runner:
    import jax
    import jax.numpy as jnp

    inputs, labels, convolutions, dense = jax.tree.map(jnp.asarray, work.arrays())
    if work.channels:
        inputs = inputs.transpose(0, 2, 3, 1)
        convolutions[::2] = [kernel.transpose(2, 3, 1, 0) for kernel in convolutions[::2]]
    # XLA's convolutions on the CPU are far slower inside a loop.
    steps = 1 if work.channels else max(16, min(2000, 2**33 // work.flops()))

    def cross_entropy(outputs: Array, targets: Array) -> Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(outputs), targets[:, None], 1).mean()

    def loss(parameters: list[Array], offsets: list[Array], values: Array, targets: Array) -> Any:
        """Also returns what each dense layer read. The gradient in `offsets` is that in the layers' outputs."""
        layers, read = list(zip(parameters[::2], parameters[1::2], strict=True)), []
        for kernel, bias in layers[: len(convolutions) // 2]:
            padding, order = "SAME" if work.alexnet else "VALID", ("NHWC", "HWIO", "NHWC")
            values = jax.lax.conv_general_dilated(values, kernel, (1, 1), padding, dimension_numbers=order)
            if work.alexnet:
                values = jax.lax.reduce_window(values, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
                values = jax.nn.relu(values + bias)
                nearby = jax.lax.reduce_window(values**2, 0.0, jax.lax.add, (1, 1, 1, 9), (1, 1, 1, 1), "SAME")
                values = values * (1 + RESPONSE_ALPHA * nearby) ** -0.75
            else:
                batch, side, _, channels = values.shape
                values = jax.nn.relu(values.reshape(batch, side // 2, 2, side // 2, 2, channels).max((2, 4)) + bias)
        values = values.reshape(work.batch, -1)
        for (matrix, bias), offset in zip(layers[-len(offsets) :], offsets, strict=True):
            read.append(values)
            outputs = values @ matrix + bias + offset
            values = jnp.tanh(outputs) if work.tanh else jax.nn.relu(outputs)
        return cross_entropy(outputs, targets), read

    def take_steps(parameters: list[Array], key: Array, inputs: Array, labels: Array) -> Any:
        def step(parameters: list[Array], key: Array) -> Any:
            *keys, batch_key = jax.random.split(key, len(parameters) + 1)
            full = work.batch == work.examples
            rows = slice(None) if full else jax.random.randint(batch_key, (work.batch,), 0, work.examples)
            values, targets = inputs[rows], labels[rows]
            if work.channels or not (by_hand or work.clip):
                offsets = [jnp.zeros((work.batch, width)) for width in work.widths[1:]]
                differentiated = jax.value_and_grad(loss, (0, 1), has_aux=True)
                (value, read), (gradients, deltas) = differentiated(parameters, offsets, values, targets)
                squared = squared_norms(read, deltas).sum() * work.batch
            else:
                wanted = jax.nn.one_hot(targets, work.widths[-1])
                outputs, gradients, squared = dense_gradients(
                    jnp, work, parameters, values, lambda outputs: jax.nn.softmax(outputs) - wanted
                )
                value = cross_entropy(outputs, targets)
            parameters = [p - STEP_SIZE * g for p, g in zip(parameters, gradients, strict=True)]
            if work.langevin:
                noises = (jax.random.normal(key, p.shape) for p, key in zip(parameters, keys, strict=True))
                parameters = [p + NOISE_STD * noise for p, noise in zip(parameters, noises, strict=True)]
            return parameters, (value, sum((g * g).sum() for g in gradients), squared)

        return step(parameters, key) if steps == 1 else jax.lax.scan(step, parameters, jax.random.split(key, steps))

    compiled = jax.jit(take_steps)
    wait: Callable[[Any], Any] = jax.block_until_ready
    return lambda: wait(compiled(convolutions + dense, jax.random.key(0), inputs, labels)), steps


PEERS: dict[str, Callable[[Workload], Runner]] = {
    "PyTorch": partial(torch_runner, compiled=False),
    "compiled": partial(torch_runner, compiled=True),
    "JAX": partial(jax_runner, by_hand=False),
    "JAX by hand": partial(jax_runner, by_hand=True),
}
