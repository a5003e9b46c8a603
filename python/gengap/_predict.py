"""Applying a finished run to new examples."""

import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._data import examples
from ._native import Error
from ._progress import Progress
from ._settings import StrPath


def _labels(names: list[str], dtype: DTypeLike | None) -> NDArray[Any]:
    """The classes in the type that the labels had. If that is unknown, names that are all numbers become numbers."""
    kind = None if dtype is None else np.dtype(dtype).kind
    if kind == "b":
        return np.array([name in ("1", "True") for name in names])
    if kind is None or kind in "iuf":
        for number in (int, float):
            try:
                return np.array([number(name) for name in names], dtype=dtype)
            except ValueError:
                continue
    return np.array(names)


class Predictor:
    """The final weights, feature maps and label names of the run in a folder, or of a search's certified run."""

    def __init__(self, run: StrPath, *, dtype: DTypeLike | None = None) -> None:
        self._predictor = _native.Predictor(run)
        self.classes = _labels(self._predictor.classes, dtype)
        """In the order of the columns of `predict_proba`. Regression has none."""

    def _apply(self, inputs: Any) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
        source = os.fspath(inputs) if isinstance(inputs, str | os.PathLike) else examples(inputs)[0]
        answers, probabilities = self._predictor.predict(source, Progress(False))
        return np.frombuffer(answers, np.float64).copy(), np.frombuffer(probabilities, np.float32).copy()

    def predict(self, X: Any) -> NDArray[Any]:
        """The class or the value of each row of an array, a DataFrame or a file."""
        answers, _ = self._apply(X)
        return self.classes[answers.astype(int)] if len(self.classes) else answers

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """The model's own probability of each class, for each row. No bound vouches for these."""
        answers, probabilities = self._apply(X)
        if not probabilities.size:
            raise Error("the run's loss defines no probabilities")
        return probabilities.reshape(len(answers), -1)
