"""tiny-cuda-nn's PyTorch modules, with its parameters and their initial values. See docs/fields.md."""

import sys as _sys
from pathlib import Path as _Path

from .._core.alias import install_as as _install_as
from .._core.compiling import run_uncompiled as _run_uncompiled
from .modules import Encoding, Network, NetworkWithInputEncoding, free_temporary_memory, supports_jit_fusion

__all__ = [
    "Encoding",
    "Network",
    "NetworkWithInputEncoding",
    "free_temporary_memory",
    "install_as_tinycudann",
    "supports_jit_fusion",
]


def install_as_tinycudann() -> None:
    """Makes `import tinycudann` give this package, in this process and the workers that it starts afterwards.

    Raises ImportError if another tinycudann is already imported.
    """
    stand_ins = _Path(__file__).parent / "_alias_path"
    _install_as(
        "tinycudann",
        _sys.modules[__name__],
        views={},
        synonyms={},
        stand_ins=stand_ins,
        installer="install_as_tinycudann",
    )


_run_uncompiled(__name__)
