"""A guarantee for one's own data."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ._data import as_array, is_frame
from ._native import Error, Experiment
from ._predict import Predictor
from ._progress import Progress
from ._runs import Runs
from ._settings import StrPath, with_changes, with_data


class Certificate(Predictor):
    """The best run of a search and what it proves. It prints as that sentence."""

    def __init__(self, details: dict[str, Any], runs: Runs, labels: NDArray[Any] | None) -> None:
        super().__init__(details["folder"], labels=labels)
        self.error_at_most: float = details["error_at_most"]
        """The most that the true error of `predict` can be."""
        self.confidence: float = details["confidence"]
        self.sentence: str = details["sentence"]
        self.bound: str = details["bound"]
        """The id of the bound that proves it."""
        self.folder = Path(details["folder"])
        self.details: Mapping[str, Any] = details
        """All that `gengap certify --json` prints."""
        self.runs = runs
        """Every run of the search."""

    def __repr__(self) -> str:
        return self.sentence


def _given_labels(X: Any, y: Any, column: str | None) -> NDArray[Any] | None:
    if y is None or isinstance(y, str | int):
        y = next((cells for name, cells in X.items() if str(name).strip() == column), None)
    return None if y is None else as_array(y.dropna() if hasattr(y, "dropna") else y, "y")


def certify(
    X: Any,
    y: Any = None,
    *,
    out: StrPath | None = None,
    set: Mapping[str, Any] | None = None,
    test_set: bool = True,
    threads: int | None = None,
    progress: bool = True,
) -> Certificate:
    """Trains on the examples, and proves a limit on the true error of the best weights, as `gengap certify` does.

    `X` is an array with the labels `y`, or a DataFrame or a path, for which `y` may name the label's column. The rows
    must be independent draws. With `test_set=False`, only the bounds that need no test set are used.
    """
    is_path = isinstance(X, str | os.PathLike)
    if is_path:
        if not isinstance(y, str | None):
            raise Error("X is a path, so y can only name its label's column")
        experiment = with_changes(Experiment.of_config_or_data(X), {} if y is None else {"data.label": y})
    elif y is None and not is_frame(X):
        raise Error("pass the labels as y")
    else:
        experiment = with_data(Experiment.of_values('{"name": "certify"}'), (X, y), None)
    details, runs = with_changes(experiment, set).certify(out, threads, test_set, Progress(progress))
    fields = json.loads(details)
    return Certificate(fields, Runs(runs), None if is_path else _given_labels(X, y, fields["label"]))
