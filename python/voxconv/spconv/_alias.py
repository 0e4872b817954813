"""Answers to spconv's module names, for code that cannot be edited."""

import sys
from pathlib import Path
from types import SimpleNamespace

from .._core.alias import install_as
from ._tensorview import Activation, Tensor, from_numpy


def install_as_spconv() -> None:
    """Makes `import spconv`, imports of its submodules, and `cumm.tensorview` give this package.

    It lasts for the life of the process, and reaches the workers that `multiprocessing` starts afterwards.
    Calling it again does nothing. Raises ImportError if another spconv or cumm is already imported.
    """
    views: dict[str, dict[str, object]] = {
        "spconv.tools": {"CUDAKernelTimer": SimpleNamespace},  # which a pickled tensor names
        "cumm": {},
        "cumm.tensorview": {"Tensor": Tensor, "from_numpy": from_numpy},
        "cumm.tensorview.gemm": {"Activation": Activation},
        "cumm.core_cc": {},
        "cumm.core_cc.tensorview_bind": {"Activation": Activation},
    }
    of_version_1 = ("conv", "functional", "modules", "ops", "pool", "tables")
    install_as(
        "spconv",
        sys.modules[__name__.rpartition(".")[0]],
        views=views,
        synonyms={
            "spconv.pytorch.identity": "spconv.pytorch.modules",
            **{f"spconv.{name}": f"spconv.pytorch.{name}" for name in of_version_1},
        },
        stand_ins=Path(__file__).parent / "_alias_path",
        installer=install_as_spconv.__name__,
    )
