"""Trains small models with SGD and SGLD, and puts generalization bounds beside the measured gap.

`run` trains an experiment, `load` opens stored runs, and `certify` gives a guarantee for your own data.
`gengap.torch` adds a certificate to a PyTorch training loop.
"""

import importlib
from typing import TYPE_CHECKING

from ._certify import Certificate, certify
from ._native import VERSION as __version__
from ._native import Error
from ._predict import Predictor
from ._runs import Runs, load, run

__all__ = ["Certificate", "Error", "Predictor", "Runs", "__version__", "certify", "load", "run"]

if TYPE_CHECKING:
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        # PyTorch is an extra, and is slow to import.
        if name == "torch":
            return importlib.import_module(".torch", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
