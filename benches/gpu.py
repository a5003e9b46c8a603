#!/usr/bin/env python3
"""Every GPU check: the engines' tests on the card, then the time of a step beside eager PyTorch's.

Run it from the source folder, with the CUDA build's environment (docs/gpu.md) and PyTorch installed.
It exits with status 1 if a test fails or a speed target is missed.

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


def pytorch_seconds(workload: Workload) -> float:
    torch.backends.cudnn.benchmark = True
    images = torch.randn(EXAMPLES, workload.channels, 28, 28, device="cuda")
    images = images.contiguous(memory_format=torch.channels_last)
    labels = torch.randint(CLASSES, (EXAMPLES,), device="cuda")
    model = workload.peer().cuda().to(memory_format=torch.channels_last)
    parameters: list[Tensor] = list(model.parameters())
    langevin = workload.optimizer == SGLD
    optimizer = torch.optim.SGD(parameters, STEP_SIZE, momentum=0.0 if langevin else 0.9, fused=True)

    def seconds(steps: int) -> float:
        torch.cuda.synchronize()
        start, records = time.perf_counter(), []
        for _ in range(steps):
            rows = torch.randint(EXAMPLES, (BATCH,), device="cuda")
            loss = nn.functional.cross_entropy(model(images[rows]), labels[rows])
            optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            with torch.no_grad():
                gradients = [each.grad for each in parameters if each.grad is not None]
                records.append((loss.detach(), torch._foreach_norm(gradients)))
                optimizer.step()
                if langevin:
                    torch._foreach_add_(parameters, [torch.randn_like(each) for each in parameters], alpha=NOISE)
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / steps

    seconds(20)
    return min(seconds(workload.steps // 10) for _ in range(3))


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
    rows.append(f"{'workload':<10} {'gengap':>8} {'PyTorch':>8} {'ratio':>6} {'target':>6}")
    for workload in WORKLOADS:
        ours, theirs = gengap_seconds(command, workload) * 1e6, pytorch_seconds(workload) * 1e6
        rows.append(f"{workload.name:<10} {ours:8.0f} {theirs:8.0f} {theirs / ours:6.2f} {workload.target:6.2f}")
        passed &= theirs / ours >= workload.target
    print(*rows, "passed" if passed else "FAILED", sep="\n")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
