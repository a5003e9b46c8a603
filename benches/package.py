"""Times the Python package beside the command, beside SGLD written by hand, and on 1 GB: `python benches/package.py`."""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import gengap
import numpy as np


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_turns(rounds: int, *works: Callable[[], object]) -> list[float]:
    times = [[seconds(work) for work in works] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def large_array(folder: str) -> None:
    inputs = np.random.default_rng(0).random((250_000, 1000), np.float32)
    config = {"model": {"kind": "linear"}, "optimizer": {"kind": "sgd", "steps": 100}}
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    taken = seconds(lambda: gengap.run(config, data=(inputs, inputs[:, 0] > 0.5), out=folder, progress=False))
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / inputs.nbytes
    print(f"1 GB of f32: {taken:.1f} s, and peak memory grows by {grown:.2f} of its size")


def beside_the_command(folder: str, program: str) -> None:
    def command() -> None:
        subprocess.run(
            [program, "run", "quickstart", "--out", tempfile.mkdtemp(dir=folder)], check=True, capture_output=True
        )

    ours, theirs = in_turns(
        5, lambda: gengap.run("quickstart", out=tempfile.mkdtemp(dir=folder), progress=False), command
    )
    print(f"The quickstart: {ours:.2f} s from Python, and {theirs:.2f} s by the command")


def beside_a_loop(folder: str) -> None:
    import torch
    from nets import mlp

    rounds, steps, noise_std = 15, 50, 1e-3
    inputs, labels = torch.randn(128, 784), torch.randint(10, (128,))

    def loop(is_wrapped: bool, out: str | None = None) -> Callable[[], None]:
        model = mlp()
        optimizer: Any = torch.optim.SGD(model.parameters(), 0.01)
        if is_wrapped:
            optimizer = gengap.torch.SGLD(model, optimizer, steps=rounds * steps, noise_std=noise_std, out=out)

        def take_steps() -> None:
            for _ in range(steps):
                optimizer.zero_grad()
                loss: Any = torch.nn.functional.cross_entropy(model(inputs), labels)
                loss.backward()
                optimizer.step()
                with torch.no_grad():
                    for weights in () if is_wrapped else model.parameters():
                        weights.add_(torch.randn_like(weights), alpha=noise_std)

        return take_steps

    times = in_turns(rounds, loop(False), loop(True), loop(True, folder))
    by_hand, wrapped, logged = (1e3 * each / steps for each in times)
    print(
        f"A 784-512-10 step: {by_hand:.2f} ms by hand, {wrapped:.2f} ms wrapped, and {logged:.2f} ms with a run folder"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        large_array(scratch)
        beside_the_command(scratch, sys.argv[1] if len(sys.argv) > 1 else "target/release/gengap")
        beside_a_loop(scratch)
