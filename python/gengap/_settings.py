"""Turns the arguments of `run` and `certify` into an experiment."""

import json
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

from ._data import examples
from ._native import Error, Experiment

StrPath: TypeAlias = str | os.PathLike[str]


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be a setting")


def as_json(value: Any, name: str) -> str:
    try:
        return json.dumps(value, default=_plain, allow_nan=False)
    except (TypeError, ValueError) as problem:
        raise Error(f"{name}: {problem}") from None


def with_changes(experiment: Experiment, changes: Mapping[str, Any] | None) -> Experiment:
    for key, value in (changes or {}).items():
        if value is None:
            experiment = experiment.unset(key)
        elif isinstance(value, Mapping) and value and "." not in key:
            experiment = with_changes(experiment, {f"{key}.{name}": each for name, each in value.items()})
        else:
            experiment = experiment.set(key, as_json(value, key))
    return experiment


def with_data(experiment: Experiment, data: Any, test: Any) -> Experiment:
    """Each part is a pair of inputs and labels, or a DataFrame."""

    def pair(part: Any) -> tuple[Any, Any]:
        return tuple(part) if isinstance(part, tuple | list) and len(part) == 2 else (part, None)

    train, label = examples(*pair(data))
    experiment = experiment.with_data(train, None if test is None else examples(*pair(test))[0])
    return experiment if label is None else with_changes(experiment, {"data.label": label})
