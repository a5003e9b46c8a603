"""Applying a finished run to new examples."""

import contextlib
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._data import examples
from ._native import Error
from ._progress import Progress
from ._settings import StrPath


def _plain(label: object) -> object:
    """What the spellings of one class have in common."""
    text = str(label).strip()
    for read in (int, float, {"True": True, "False": False}.__getitem__):
        with contextlib.suppress(ValueError, KeyError):
            return read(text)
    return text


def _classes(names: list[str], labels: NDArray[Any] | None) -> NDArray[Any]:
    """Each class as it stood among `labels`. Without those, names that are all numbers or truths become such."""
    plain = [_plain(name) for name in names]
    if labels is not None:
        given = np.unique(labels)
        by_name = {str(label).strip(): label for label in given}
        by_value = {_plain(label): label for label in given}
        found = [by_name.get(name, by_value.get(value)) for name, value in zip(names, plain, strict=True)]
        if all(label is not None for label in found):
            return np.array(found)
    return np.array(names if any(isinstance(value, str) for value in plain) else plain)


class Predictor:
    """The final weights, feature maps and label names of the run in a folder, or of a search's certified run."""

    def __init__(self, run: StrPath, *, labels: NDArray[Any] | None = None) -> None:
        self._predictor = _native.Predictor(run)
        self.classes = _classes(self._predictor.classes, labels)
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
