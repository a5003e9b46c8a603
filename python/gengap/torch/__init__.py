"""Certificates for a PyTorch training loop of your own: by noise with `SGLD`, or by picking with `Picker`."""

from ._bound import Bound
from ._picker import Picker
from ._sgld import SGLD

__all__ = ["SGLD", "Bound", "Picker"]
