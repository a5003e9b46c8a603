"""Times larger nets, custom modules, bf16 and sweeps beside their peers, and prints microseconds a step.

pip install torch jax
cargo build --release && python benches/wide.py [WORKLOAD]...

The bf16 workloads run only if they are named, since many CPUs lack the instructions.
The peers log nothing, keep no certificate or average, and augment nothing. Their compilation is not timed.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from compare import add_options, steps_benchmark, time_alone
from peers import NOISE_STD, PEERS, STEP_SIZE, Runner, workloads

RUNS, STEPS = 256, 4000
"""As in sweep.toml."""


def torch_step(
    net: str, shape: tuple[int, ...], momentum: float = 0, bf16: bool = False, compiled: bool = False
) -> Runner:
    import torch

    model, inputs = torch_net(net, shape, compiled)
    labels = torch.randint(10, shape[:1])
    optimizer = torch.optim.SGD(model.parameters(), STEP_SIZE, momentum=momentum, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            loss: Any = torch.nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()

    return step, 1


def torch_scoring(compiled: bool = False) -> Runner:
    """Of 512 images, in batches that stay in cache."""
    import torch

    model, inputs = torch_net("for_picking", (512, 3, 32, 32), compiled)
    model.eval()
    return torch.no_grad()(lambda: [model(batch) for batch in inputs.split(32)]), 1


def torch_net(net: str, shape: tuple[int, ...], compiled: bool) -> tuple[Any, Any]:
    import nets
    import torch

    model, inputs = nets.mlp((2352, 512, 512, 512)) if net == "mlp3" else getattr(nets, net)(), torch.randn(shape)
    if len(shape) == 4:
        model, inputs = model.to(memory_format=torch.channels_last), inputs.to(memory_format=torch.channels_last)
    return torch.compile(model) if compiled else model, inputs


def jax_sweep(widths: list[int], batch: int) -> Runner:
    """Every run at once, under `vmap`, in one compiled scan."""
    import jax
    import jax.numpy as jnp

    steps, key = 200, jax.random.key(0)
    inputs, labels = jax.random.normal(key, (1000, widths[0])), jax.random.randint(key, (1000,), 0, widths[-1])
    start = [(jax.random.normal(key, (a, b)) / a**0.5, jnp.zeros(b)) for a, b in pairwise(widths)]

    def loss(layers: Any, rows: Any) -> Any:
        values = inputs[rows]
        for matrix, bias in layers[:-1]:
            values = jax.nn.relu(values @ matrix + bias)
        scores = jax.nn.log_softmax(values @ layers[-1][0] + layers[-1][1])
        return -(scores * jax.nn.one_hot(labels[rows], widths[-1])).sum() / batch

    def step(layers: Any, key: Any) -> Any:
        weights, structure = jax.tree.flatten(layers)
        keys = jax.random.split(key, len(weights) + 1)
        value, gradient = jax.value_and_grad(loss)(layers, jax.random.randint(keys[-1], (batch,), 0, len(inputs)))
        slopes = jax.tree.leaves(gradient)
        noises = [jax.random.normal(keys[at], each.shape) for at, each in enumerate(weights)]
        moved = [w - STEP_SIZE * g + NOISE_STD * xi for w, g, xi in zip(weights, slopes, noises, strict=True)]
        return jax.tree.unflatten(structure, moved), (value, sum((g * g).sum() for g in slopes))

    train = jax.jit(jax.vmap(lambda key: jax.lax.scan(step, start, jax.random.split(key, steps))))
    wait: Callable[[Any], Any] = jax.block_until_ready
    return lambda: wait(train(jax.random.split(key, RUNS))), RUNS * steps


def in_pytorch(make: Callable[..., Runner], *arguments: Any, **options: Any) -> dict[str, Callable[[], Runner]]:
    eager = partial(make, *arguments, **options)
    return {"PyTorch": eager, "compiled": partial(eager, compiled=True)}


def as_for(name: str) -> dict[str, Callable[[], Runner]]:
    """The peers of a case of workloads.toml."""
    work = next(work for work in workloads() if work.name == name)
    return {peer: partial(make, work) for peer, make in PEERS.items()}


WORKLOADS: dict[str, dict[str, Callable[[], Runner]]] = {
    "inception": in_pytorch(torch_step, "inception", (128, 3, 28, 28), momentum=0.9),
    "picking": in_pytorch(torch_step, "for_picking", (48, 3, 32, 32), momentum=0.9),
    "scoring": in_pytorch(torch_scoring),
    "custom-cnn": in_pytorch(torch_step, "cnn", (128, 1, 28, 28)),
    "custom-cnn-unfused": in_pytorch(torch_step, "cnn", (128, 1, 28, 28)),
    "custom-mlp": as_for("mlp1-sgld"),
    "inception-bf16": in_pytorch(torch_step, "inception", (128, 3, 28, 28), momentum=0.9, bf16=True),
    "mlp1-bf16": in_pytorch(torch_step, "mlp", (128, 784), bf16=True),
    "mlp3-bf16": in_pytorch(torch_step, "mlp3", (128, 2352), bf16=True),
    "sweep-linear": {"JAX": partial(jax_sweep, [20, 10], 8)},
    "sweep-mlp": {"JAX": partial(jax_sweep, [20, 32, 10], 32)},
}


def sweep_microseconds(program: str, case: str) -> float:
    times = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            command = [program, "run", str(Path(__file__).with_name("sweep.toml")), "--case", case, "--out", folder]
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
    return statistics.median(times) / (RUNS * STEPS) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_options(parser)
    parser.add_argument("--gengap", default="target/release/gengap", help="the command, for the sweeps")
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile, which takes minutes")
    arguments = parser.parse_args()
    ours = steps_benchmark(arguments.ours)
    print("| workload | peers | gengap | times the best peer |\n|---|---|--:|--:|")
    for name in arguments.workload or [name for name in WORKLOADS if not name.endswith("bf16")]:
        makers = {peer: make for peer, make in WORKLOADS[name].items() if peer != "compiled" or not arguments.eager}
        peers = {peer: time_alone(make) for peer, make in makers.items()}
        own = sweep_microseconds(arguments.gengap, name) if name.startswith("sweep") else ours(name, "us_per_step")
        cells = ", ".join(f"{peer} {each:,.1f}" for peer, each in peers.items())
        print(f"| `{name}` | {cells} | {own:,.1f} | {min(peers.values()) / own:.2f} |", flush=True)


if __name__ == "__main__":
    main()
