#!/usr/bin/env python3
"""Every GPU check: the engines' tests on the card, then the time of a step beside PyTorch's.

Run it from the source folder, with the CUDA build's environment (docs/gpu.md) and PyTorch installed.
It exits with status 1 if a test fails or a target against eager PyTorch is missed.

gengap is timed through its command, with logging and bounds on. PyTorch gets every advantage: it writes no log,
never waits for the card between steps, keeps no certificate, and lets cuDNN try its algorithms.
"""

import argparse
import json
import random
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from nets import CLASSES, cnn, inception, mlp
from torch import Tensor, nn

EXAMPLES, BATCH, STEP_SIZE, NOISE = 8000, 128, 1e-3, 1e-4
SGLD = f'optimizer = {{ kind = "sgld", batch_size = {BATCH}, step_size = {STEP_SIZE}, noise_std = {NOISE} }}'
MOMENTUM = f'optimizer = {{ kind = "sgd", batch_size = {BATCH}, step_size = {STEP_SIZE}, momentum = 0.9 }}'


class Workload(NamedTuple):
    name: str
    model: str
    optimizer: str
    peer: Callable[[], nn.Module]
    channels: int
    steps: int
    target: float


WORKLOADS = [
    Workload("mlp1-sgld", 'model = { kind = "mlp", hidden = [512] }', SGLD, mlp, 1, 10_000, 2.0),
    Workload("cnn-sgld", 'model = { kind = "cnn", hidden = [128] }', SGLD, cnn, 1, 5000, 2.0),
    Workload("inception", 'model.kind = "inception"', MOMENTUM, inception, 3, 1000, 0.5),
]


def write_images(folder: Path, channels: int) -> str:
    """Writes random images as MNIST's or CIFAR-10's files, and returns the config's data table for them."""
    if channels == 1:
        for split in ["train", "t10k"]:
            pixels, labels = random.randbytes(784 * EXAMPLES), bytes(random.choices(range(CLASSES), k=EXAMPLES))
            (folder / f"{split}-images-idx3-ubyte").write_bytes(struct.pack(">4i", 2051, EXAMPLES, 28, 28) + pixels)
            (folder / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 2049, EXAMPLES) + labels)
    else:
        for name in ["test_batch", *(f"data_batch_{number}" for number in range(1, 6))]:
            records = (bytes([index % CLASSES]) + random.randbytes(3072) for index in range(EXAMPLES // 5))
            (folder / f"{name}.bin").write_bytes(b"".join(records))
    return 'data = { source = ".", features = ["crop28", "whiten"] }'


def gengap_seconds(command: list[str], workload: Workload) -> float:
    """A short run goes first, so that loading the libraries is not timed."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lines = [write_images(folder, workload.channels), workload.model, workload.optimizer, "log.evals = 1"]
        lines += ['engine.device = "cuda"', f"sweep.optimizer.steps = [20, {workload.steps}]"]
        (folder / "config.toml").write_text("\n".join(lines))
        flags = ["run", str(folder / "config.toml"), "--json", "--jobs", "1", "--out", str(folder / "runs")]
        summary = json.loads(subprocess.run(command + flags, check=True, stdout=subprocess.PIPE).stdout)[-1]
    return float(summary["train_seconds"] / summary["steps"])


def pytorch_seconds(workload: Workload) -> tuple[float, float]:
    """Eager, and with the whole step captured in a CUDA graph."""
    torch.backends.cudnn.benchmark = True
    images = torch.randn(EXAMPLES, workload.channels, 28, 28, device="cuda")
    images = images.contiguous(memory_format=torch.channels_last)
    labels = torch.randint(CLASSES, (EXAMPLES,), device="cuda")
    model = workload.peer().cuda().to(memory_format=torch.channels_last)
    parameters: list[Tensor] = list(model.parameters())
    langevin = workload.optimizer == SGLD
    optimizer = torch.optim.SGD(parameters, STEP_SIZE, momentum=0.0 if langevin else 0.9, fused=True)

    def step() -> object:
        rows = torch.randint(EXAMPLES, (BATCH,), device="cuda")
        loss = nn.functional.cross_entropy(model(images[rows]), labels[rows])
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        with torch.no_grad():
            norms = torch._foreach_norm([each.grad for each in parameters if each.grad is not None])
            optimizer.step()
            if langevin:
                torch._foreach_add_(parameters, [torch.randn_like(each) for each in parameters], alpha=NOISE)
        return loss.detach(), norms

    def seconds(take_step: Callable[[], object]) -> float:
        times = []
        for _ in range(4):
            torch.cuda.synchronize()
            start = time.perf_counter()
            records = [take_step() for _ in range(workload.steps // 10)]
            torch.cuda.synchronize()
            times.append((time.perf_counter() - start) / len(records))
        return min(times)

    eager = seconds(step)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return eager, seconds(graph.replay)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gengap", help="a CUDA build of the command, for a machine without Rust")
    parser.add_argument("--tests", nargs="+", help="the test programs that `cargo test --no-run` lists, likewise")
    arguments = parser.parse_args()
    build = ["--release", "--locked", "--features", "cuda"]
    tests = [[path] for path in arguments.tests] if arguments.tests else [["cargo", "test", *build, "--"]]
    statuses = [subprocess.run([*test, "cuda", "--show-output"], check=False).returncode for test in tests]
    passed = not any(statuses)

    command = [arguments.gengap] if arguments.gengap else ["cargo", "run", "--quiet", *build, "--"]
    rows = [f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; microseconds a step"]
    rows.append(f"{'workload':<10} {'gengap':>8} {'eager':>8} {'ratio':>6} {'target':>6} {'graph':>8} {'ratio':>6}")
    for workload in WORKLOADS:
        ours, eager, graph = (1e6 * each for each in (gengap_seconds(command, workload), *pytorch_seconds(workload)))
        against_eager = f"{eager:8.0f} {eager / ours:6.2f} {workload.target:6.2f}"
        rows.append(f"{workload.name:<10} {ours:8.0f} {against_eager} {graph:8.0f} {graph / ours:6.2f}")
        passed &= eager / ours >= workload.target
    print(*rows, "passed" if passed else "FAILED", sep="\n")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
