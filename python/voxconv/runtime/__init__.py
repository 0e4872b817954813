"""Runs model files on NumPy arrays, or on anything with DLPack, without PyTorch. See docs/runtime.md."""

from .._native import Error
from ._model import Model, Output, load

__all__ = ["Error", "Model", "Output", "load"]
