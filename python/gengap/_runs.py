"""Training an experiment, and reading its runs."""

import html
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from . import _native
from ._native import Error
from ._progress import Progress
from ._settings import StrPath, as_json, with_changes, with_data

if TYPE_CHECKING:
    from pandas import DataFrame


def _pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise Error("tables need pandas: pip install 'gengap[pandas]'") from None
    return pandas


def _table(source: Path | io.BytesIO) -> "DataFrame":
    """Only an empty cell is missing, and a name stays text."""
    names = dict.fromkeys(["name", "case", "setting"], str)
    pandas = _pandas()
    # From 3.1 on, pandas reads numbers exactly by itself.
    is_exact = tuple(map(int, pandas.__version__.split(".")[:2])) >= (3, 1)
    exactly = {} if is_exact else {"float_precision": "round_trip"}
    table: DataFrame = pandas.read_csv(source, keep_default_na=False, na_values=[""], dtype=names, **exactly)
    return table


class Runs(Sequence[Mapping[str, Any]]):
    """Each run's summary, as in its `summary.json`. It prints as the command's table."""

    def __init__(self, runs: _native.Runs) -> None:
        self._runs = runs
        self._summaries: list[dict[str, Any]] = json.loads(runs.summaries())

    @property
    def folder(self) -> Path:
        """Where the runs' folders and the report are."""
        return self._runs.folder

    def __len__(self) -> int:
        return len(self._summaries)

    @overload
    def __getitem__(self, index: int) -> Mapping[str, Any]: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Mapping[str, Any]]: ...
    def __getitem__(self, index: int | slice) -> Mapping[str, Any] | Sequence[Mapping[str, Any]]:
        return self._summaries[index]

    def results(self) -> "DataFrame":
        """A row for each run, as in `results.csv`."""
        return _table(io.BytesIO(self._runs.tables()[0]))

    def bounds(self) -> "DataFrame":
        """A row for each run and bound, as in `bounds.csv`."""
        return _table(io.BytesIO(self._runs.tables()[1]))

    def trace(self) -> "DataFrame":
        """A row for each run and logged step: its `name`, and the columns of `trace.csv`."""
        return self._logs("trace.csv")

    def evals(self) -> "DataFrame":
        """A row for each run and evaluation: its `name`, and the columns of `evals.csv`."""
        return self._logs("evals.csv")

    def _logs(self, file: str) -> "DataFrame":
        paths = {run["name"]: self._runs.log(run["name"], file) for run in self}
        tables = {name: _table(path) for name, path in paths.items() if path.is_file() and path.stat().st_size}
        if not tables:
            raise Error(f"none of the runs in {self.folder} has a {file}")
        joined: DataFrame = _pandas().concat(tables, names=["name"]).reset_index("name").reset_index(drop=True)
        return joined

    def report(self) -> Path:
        """The path of the report's page. For runs that were loaded, it is written anew."""
        return self._runs.page()

    def __repr__(self) -> str:
        return self._runs.text().rstrip()

    def _repr_html_(self) -> str:
        page = html.escape(self.report().read_text(encoding="utf-8"))
        return f'<iframe srcdoc="{page}" sandbox style="width: 100%; height: 40em; border: 0"></iframe>'


def run(
    config: StrPath | Mapping[str, Any],
    *,
    out: StrPath | None = None,
    set: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Any] | None = None,
    cases: Sequence[str] = (),
    data: Any = None,
    test: Any = None,
    threads: int | None = None,
    progress: bool = True,
) -> Runs:
    """Trains every run of `config`, which is a preset's name, a TOML file or a dict, as `gengap run` does.

    `set` gives dotted keys their values, and None takes one out. `sweep` gives them lists of values. `data` takes the
    place of `data.source`: a pair `(X, y)`, a DataFrame, or a DataFrame and the name of its label's column. `test` is
    a test set in the same form. A run that fails or diverges says so in its `status`.
    """
    if isinstance(config, Mapping):
        experiment = _native.Experiment.of_values(as_json(config, "config"))
    else:
        experiment = _native.Experiment.load(config)
    for case in [cases] if isinstance(cases, str) else cases:
        experiment = experiment.case(case)
    for key, values in (sweep or {}).items():
        experiment = experiment.sweep(key, as_json(values, key))
    if data is not None:
        experiment = with_data(experiment, data, test)
    elif test is not None:
        raise Error("test goes with data; for a file, set data.test")
    return Runs(with_changes(experiment, set).run(out, threads, Progress(progress)))


def load(folder: StrPath) -> Runs:
    """Opens the runs that are stored at or under `folder`."""
    return Runs(_native.Runs.load(folder))
