"""Times each feature through the command, the library and Python, beside its obvious peer, and prints seconds.

pip install . torch pandas pyarrow openpyxl pillow scikit-learn matplotlib
cargo build --release && python benches/features.py [FEATURE]...

The command is timed from launch to exit, with its report. The peers' imports are not timed.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import feature_peers as peers
import gengap
import numpy as np
import pandas as pd
from PIL import Image

ONE_STEP = {"model": {"kind": "linear"}, "optimizer": {"kind": "sgd", "steps": 1, "step_size": 0.1, "batch_size": 32}}
"""All that follows the reading of a file."""
LITTLE_ELSE: dict[str, Any] = {"data": {"test_size": 0}, "log": {"evals": 1}, "bounds": {"draws": 0}}
"""The peers have no test set, and evaluate only at the end."""
PATIENCE = 2.0
"""Anything is timed up to five times, until so many seconds have gone on it."""
rng = np.random.default_rng(0)


class Task(NamedTuple):
    size: str
    arguments: list[str]
    """Of the command. Unless they begin with `report`, a new folder for the results follows."""
    in_python: Callable[[str], object]
    """Is given that folder."""
    peer: Callable[[], object]


def table(rows: int) -> pd.DataFrame:
    """Eight measurements, two counts, two categories and a label that depends on them."""
    columns: dict[str, Any] = {f"x{at}": rng.normal(10 * at, at + 1, rows).round(4) for at in range(8)}
    columns |= {"visits": rng.poisson(4, rows), "age": rng.integers(18, 90, rows)}
    columns |= {"region": rng.choice(["north", "south", "east", "west"], rows)}
    columns |= {"plan": rng.choice(["basic", "family", "premium"], rows)}
    score = columns["x0"] * (columns["x1"] - 10) + (columns["plan"] == "basic") + rng.normal(size=rows)
    return pd.DataFrame(columns | {"label": np.where(score > 0, "stays", "leaves")})


def write_examples(path: Path, count: int, shape: tuple[int, ...] = (20,)) -> Path:
    if path.suffix in ("", ".npz"):
        labels = rng.integers(10, size=count)
        centres = rng.normal(size=(10, *shape)) * 3 / np.prod(shape) ** 0.5
        inputs = (centres[labels] + rng.normal(size=(count, *shape))).astype(np.float32)
        if path.suffix:
            np.savez(path, x=inputs, y=labels)
        for at, image in enumerate([] if path.suffix else inputs):
            (path / str(labels[at])).mkdir(parents=True, exist_ok=True)
            Image.fromarray((128 + 30 * image).clip(0, 255).astype(np.uint8)).save(path / f"{labels[at]}/{at}.png")
        return path
    frame = table(count)
    if path.suffix == ".arff":
        kinds = ["numeric" if frame[name].dtype.kind in "if" else f"{{{','.join(set(frame[name]))}}}" for name in frame]
        header = [f"@attribute {name} {kind}" for name, kind in zip(frame, kinds, strict=True)]
        path.write_text("\n".join(["@relation r", *header, "@data", frame.to_csv(header=False, index=False)]))
    else:
        getattr(frame, "to_" + path.suffix[1:].replace("xlsx", "excel"))(path, index=False)
    return path


def write_config(config: dict[str, Any], source: Path) -> str:
    config = config | LITTLE_ELSE | {"data": LITTLE_ELSE["data"] | {"source": str(source)}}
    lines = [f"{section}.{key} = {json.dumps(value)}" for section in config for key, value in config[section].items()]
    path = source.with_name(source.name + ".toml")
    path.write_text("\n".join(lines))
    return str(path)


def run(config: str | dict[str, Any], frame: pd.DataFrame | None, out: str) -> None:
    gengap.run(config, data=frame, out=out, progress=False)


def training(size: str, config: dict[str, Any], source: Path) -> Task:
    path = write_config(config, source)
    return Task(size, ["run", path], partial(run, path, None), lambda: peers.train(config, peers.read(source)))


def way_of_training(extra: dict[str, Any], folder: Path) -> Iterator[Task]:
    for count, side, width, batch in [(1500, 12, 48, 24), (20_000, 24, 400, 96)]:
        optimizer = {"kind": "sgd", "steps": 2000, "step_size": 0.01, "batch_size": batch}
        config = {"model": {"kind": "mlp", "hidden": [width]}} | extra
        config["optimizer"] = optimizer | extra.get("optimizer", {})
        source = write_examples(folder / f"{count}.npz", count, (side, side))
        yield training(f"{count:,} of {side}×{side}", config, source)


def file_format(suffix: str, most: int, folder: Path) -> Iterator[Task]:
    for count in [2000, most]:
        source = write_examples(folder / f"{count}{suffix}", count, (20,) if suffix else (32, 32, 3))
        yield training(f"{count:,}", ONE_STEP, source)


def data_frame(folder: Path) -> Iterator[Task]:
    for frame in map(table, [2000, 500_000]):
        peer = partial(lambda frame: peers.train(ONE_STEP, peers.encode(frame)), frame)
        yield Task(f"{len(frame):,}", [], partial(run, ONE_STEP | LITTLE_ELSE, frame), peer)


def certify(folder: Path) -> Iterator[Task]:
    for count in [600, 12_000]:
        source = write_examples(folder / f"{count}.csv", count)
        in_python = partial(lambda path, out: gengap.certify(path, out=out, progress=False), source)
        yield Task(f"{count:,}", ["certify", str(source)], in_python, partial(peers.certify, source))


def report(folder: Path) -> Iterator[Task]:
    data = {"source": "gaussian-classes", "test_size": 1000}
    config = {"data": data, "model": {"kind": "linear"}, "optimizer": {"kind": "sgld", "steps": 1000}}
    for repeats in [1, 100]:
        runs = folder / str(repeats)
        gengap.run(config | {"repeats": repeats}, sweep={"data.label_noise": [0, 0.5, 1]}, out=runs, progress=False)
        in_python = partial(lambda runs, _: gengap.load(runs).report(), runs)
        yield Task(f"{3 * repeats} runs", ["report", str(runs)], in_python, partial(peers.report, runs))


FEATURES: dict[str, Callable[[Path], Iterator[Task]]] = {
    "picking": partial(way_of_training, {"pick": {"slices": 40, "rounds": 400}, "optimizer": {"momentum": 0.9}}),
    "Adam": partial(way_of_training, {"optimizer": {"kind": "adam", "step_size": 0.001}}),
    "augmentation": partial(way_of_training, {"augment": {"shift": 1, "warp": 0.1}}),
    "measures": partial(way_of_training, {"measure": {"names": "all"}, "optimizer": {"steps": 200, "step_size": 0.1}}),
    "CSV": partial(file_format, ".csv", 500_000),
    "Parquet": partial(file_format, ".parquet", 500_000),
    "xlsx": partial(file_format, ".xlsx", 30_000),
    "ARFF": partial(file_format, ".arff", 200_000),
    "npz": partial(file_format, ".npz", 1_000_000),
    "PNG": partial(file_format, "", 20_000),
    "DataFrame": data_frame,
    "certify": certify,
    "report": report,
}


def median_seconds(work: Callable[[str], object]) -> float:
    """`work` is given an empty folder. If it returns a number, that is its own time."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < PATIENCE:
        with tempfile.TemporaryDirectory() as out:
            start = time.perf_counter()
            result = work(out)
            times.append(result if isinstance(result, float) else time.perf_counter() - start)
    return statistics.median(times)


def time_task(task: Task, command: str, library: list[str]) -> list[float | None]:
    """Of the command, the library, Python and the peer."""

    def call(program: list[str], *out: str) -> bytes:
        words = [*program, *task.arguments, *(() if task.arguments[0] == "report" else out)]
        return subprocess.run(words, check=True, capture_output=True).stdout

    programs = [lambda out: call([command], "--out", out), lambda out: float(call(library, out))]
    times = [median_seconds(program) if task.arguments else None for program in programs]
    return [*times, median_seconds(task.in_python), median_seconds(lambda _: task.peer())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("feature", nargs="*", help="by default all")
    parser.add_argument("--gengap", default="target/release/gengap", help="the command")
    parser.add_argument("--library", help="a built `library` benchmark, in place of `cargo bench`")
    arguments = parser.parse_args()
    library = [arguments.library] if arguments.library else ["cargo", "bench", "--quiet", "--bench", "library", "--"]
    peers.train(ONE_STEP, peers.encode(table(100)))  # PyTorch loads much of itself at its first step.
    print("| feature | input | command | library | Python | peer | least ratio |\n|---|---|--:|--:|--:|--:|--:|")
    for name in arguments.feature or FEATURES:
        with tempfile.TemporaryDirectory() as folder:
            for task in FEATURES[name](Path(folder)):
                *ours, peer = times = time_task(task, arguments.gengap, library)
                cells = " | ".join("" if each is None else f"{each:.3g}" for each in times)
                print(f"| {name} | {task.size} | {cells} | {(peer or 0) / max(filter(None, ours)):.1f} |", flush=True)


if __name__ == "__main__":
    main()
