"""Times gengap beside PyTorch and JAX in one sitting, and prints a Markdown table of microseconds per step.

pip install torch jax
python benches/compare.py [--tuned] [WORKLOAD]...
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from peers import PEERS, Runner, workloads

SECONDS = 1.0
TUNED = 7
"""The kernels were tuned on this many of the workloads, which come first."""


def time_peer(make: Callable[[], Runner]) -> float:
    run, steps = make()
    run(), run()
    times: list[float] = []
    end = time.perf_counter() + SECONDS
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append((time.perf_counter() - start) / steps)
    return statistics.median(times) * 1e6


def time_alone(make: Callable[[], Runner]) -> float:
    """In a process of its own, so that one library's idle threads cannot slow the next."""
    os.environ["JAX_PLATFORMS"] = "cpu"
    # Otherwise glibc hands each large temporary back to the kernel, which can double a peer's time in a fresh process.
    os.environ["MALLOC_MMAP_THRESHOLD_"], os.environ["MALLOC_TRIM_THRESHOLD_"] = str(2**25), str(2**32)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(time_peer, (make,))


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("workload", nargs="*", help="by default all")
    parser.add_argument("--ours", help="a built `steps` benchmark, in place of `cargo bench`")


def steps_benchmark(program: str | None) -> Callable[[str, str], float]:
    """A function from a workload's name and a figure's to its value. gengap gets no help from glibc."""
    command = [program] if program else ["cargo", "bench", "--quiet", "--bench", "steps", "--"]
    environment, folder = dict(os.environ), Path(__file__).parents[1]

    def ours(name: str, figure: str) -> float:
        return float(json.loads(subprocess.check_output([*command, name], cwd=folder, env=environment))[figure])

    return ours


def main() -> None:
    parser = argparse.ArgumentParser(description="Times gengap beside PyTorch and JAX.")
    add_options(parser)
    parser.add_argument("--tuned", action="store_true", help="only the workloads that the kernels were tuned on")
    arguments = parser.parse_args()
    ours = steps_benchmark(arguments.ours)
    peak = ours("peak", "gflops")
    print(f"Peak: {peak:.0f} GFLOP/s\n")
    print(
        f"| workload | {' | '.join(PEERS)} | gengap | times the best peer | share of peak |\n|---"
        + "|--:" * (len(PEERS) + 3)
        + "|"
    )
    for work in workloads()[: TUNED if arguments.tuned else None]:
        if work.name in arguments.workload or not arguments.workload:
            times = [*(time_alone(partial(make, work)) for make in PEERS.values()), ours(work.name, "us_per_step")]
            cells = " | ".join(f"{each:,.0f}" if each >= 100 else f"{each:.1f}" for each in times)
            ratio, share = min(times[:-1]) / times[-1], work.flops() / times[-1] / 1e3 / peak
            print(f"| `{work.name}` | {cells} | {ratio:.2f} | {share:.0%} |", flush=True)


if __name__ == "__main__":
    main()
