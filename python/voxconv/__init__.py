"""Sparse convolution for PyTorch. The layers are in `voxconv.minkowski`."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

# First, so that the extension finds the libgomp that PyTorch brings, and needs none from the system.
import torch  # noqa: F401

from . import _native
from ._context import Diagnostics, diagnostics
from ._export import export
from ._native import Error

__version__: str = _native.version()
__all__ = ["Diagnostics", "Error", "diagnostics", "export"]


def __getattr__(name: str) -> _ModuleType:
    """A front end is imported on first use."""
    if name == "minkowski":
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
