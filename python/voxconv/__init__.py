"""Sparse convolution.

PyTorch's layers are in `voxconv.minkowski`, `.spconv` and `.torchsparse`, and NMS and its kin are in
`voxconv.boxes`. Neural fields are in `voxconv.nerfacc`, `.tinycudann` and `.encoders`. `voxconv.runtime`
needs only NumPy.
"""

import sys as _sys
from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _TYPE_CHECKING:
    from . import boxes as boxes
    from . import encoders as encoders
    from . import minkowski as minkowski
    from . import nerfacc as nerfacc
    from . import runtime as runtime
    from . import spconv as spconv
    from . import tinycudann as tinycudann
    from . import torchsparse as torchsparse
    from ._compile import compile, explain
    from ._context import Diagnostics, diagnostics
    from ._export import export
    from ._native import Error

    __version__: str

__all__ = ["Diagnostics", "Error", "compile", "diagnostics", "explain", "export"]
_PACKAGES = ("boxes", "encoders", "minkowski", "nerfacc", "runtime", "spconv", "tinycudann", "torchsparse")
_HOMES = {
    "Diagnostics": "_context",
    "diagnostics": "_context",
    "compile": "_compile",
    "explain": "_compile",
    "export": "_export",
}


def _find(name: str) -> object:
    if name in _PACKAGES:
        return _import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name not in ("Error", "__version__"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if f"{__name__}._native" not in _sys.modules:
        _import_module(f"{__name__}._core")  # which sees to the order of the imports
    native = _import_module(f"{__name__}._native")
    return native.Error if name == "Error" else native.version()


if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Each name is imported on first use, so that `voxconv.runtime` does not import PyTorch."""
        return globals().setdefault(name, _find(name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_PACKAGES, "__version__"})
