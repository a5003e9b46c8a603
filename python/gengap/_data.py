"""Hands arrays and DataFrames to the library."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import Error, Examples


def is_frame(table: Any) -> bool:
    # Whoever has a DataFrame has imported pandas.
    return "pandas" in sys.modules and isinstance(table, sys.modules["pandas"].DataFrame)


def as_array(values: Any, name: str) -> NDArray[Any]:
    """`values` itself, if it is an array of numbers or of text."""
    if hasattr(values, "toarray"):
        raise Error(f"{name} is sparse; pass {name}.toarray()")
    if hasattr(values, "detach"):
        values = values.detach().cpu()
    try:
        array: NDArray[Any] = np.asarray(values)
        if np.ma.is_masked(values):
            return np.asarray(values.astype(float).filled(np.nan))
        if array.dtype.kind in "OT":
            is_text = [isinstance(value, str) for value in array.flat]
            if any(is_text) and not all(is_text):
                raise ValueError(f"{array.flat[is_text.index(False)]!r} stands among its texts")
            return np.array(array.tolist(), dtype=str if any(is_text) else float)
    except (TypeError, ValueError) as problem:
        raise Error(f"{name} is not an array of numbers or of text: {problem}") from None
    return array


def bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    """In C's order. They are copied only if they lie in another."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _lent(values: Any, name: str) -> tuple[str, tuple[int, ...], bool, NDArray[np.uint8]]:
    array = as_array(values, name)
    by_column = array.flags.f_contiguous and not array.flags.c_contiguous
    return array.dtype.str, array.shape, by_column, bytes_of(array.T if by_column else array)


def _column(name: Any, cells: Any) -> tuple[str, bool, NDArray[np.uint8], list[str] | None]:
    # A float holds every digit of such whole numbers.
    if cells.dtype.kind == "f" or (cells.dtype.kind in "iu" and cells.dropna().between(-1e15, 1e15).all()):
        return str(name), False, bytes_of(cells.to_numpy(dtype=float, na_value=np.nan)), None
    if cells.dtype.name in ("str", "string", "category", "bool"):
        # Each value is spelt once. Among other types, 1 and True would be taken for one value.
        places, values = cells.factorize()
    else:
        places, values = np.where(cells.isna(), -1, np.arange(len(cells))), cells
    texts = [*map(str, values.tolist())]
    return str(name), cells.dtype.name == "category", bytes_of(places.astype(np.uint32)), texts


def examples(inputs: Any, labels: Any = None) -> tuple[Examples, str | None]:
    """The examples, and the name of the label's column if they are a table and it is known."""
    if not is_frame(inputs):
        if isinstance(labels, str | int):
            raise Error(f"y names the column `{labels}`, but X is no DataFrame")
        return Examples.arrays(_lent(inputs, "X"), None if labels is None else _lent(labels, "y")), None
    columns = [_column(name, cells) for name, cells in inputs.items()]
    if labels is None or isinstance(labels, str | int):
        return Examples.frame(columns), None if labels is None else str(labels)
    pandas = sys.modules["pandas"]
    if is_frame(labels) and labels.shape[1] == 1:
        labels = labels.iloc[:, 0]
    if not isinstance(labels, pandas.Series):
        labels = as_array(labels, "y")
        if labels.size != len(labels):
            raise Error(f"y has the shape {labels.shape}, and a row needs one label")
        labels = pandas.Series(labels.reshape(-1))
    elif len(labels) == len(inputs) and not labels.index.equals(inputs.index):
        raise Error("X and y have different indexes; align them, or pass y.to_numpy() to go by position")
    name = "label" if labels.name is None else str(labels.name)
    if any(name == other for other, *_ in columns):
        raise Error(f"X has a column `{name}`, as the label is called; drop or rename it")
    return Examples.frame([*columns, _column(name, labels)]), name
