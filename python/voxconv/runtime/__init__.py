"""Runs model files on NumPy arrays, or on anything with DLPack, without PyTorch. See docs/runtime.md."""

from .._native import Error
from ._ground import heights_above_ground
from ._model import Dropped, Model, Output, Results, load

__all__ = ["Dropped", "Error", "Model", "Output", "Results", "heights_above_ground", "load"]
