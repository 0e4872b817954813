"""TorchSparse's interface, as `v14` and `v21`, since its versions disagree. See docs/torchsparse.md."""

from .._core.compiling import run_uncompiled as _run_uncompiled
from . import v14, v21
from ._alias import install_as_torchsparse

__all__ = ["install_as_torchsparse", "v14", "v21"]

_run_uncompiled(__name__)
