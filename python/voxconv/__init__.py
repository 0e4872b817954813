"""Sparse convolution for PyTorch. The layers are in `voxconv.minkowski`."""

# First, so that the extension finds the libgomp that PyTorch brings, and needs none from the system.
import torch  # noqa: F401

from . import _native
from ._context import Diagnostics, diagnostics
from ._export import export
from ._native import Error

__version__: str = _native.version()
__all__ = ["Diagnostics", "Error", "diagnostics", "export"]
