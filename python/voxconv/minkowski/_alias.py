"""Answers to MinkowskiEngine's module names, for code that cannot be edited."""

import sys
from pathlib import Path

from .._core.alias import install_as
from . import _helpers
from ._broadcast import MinkowskiBroadcastBase
from ._common import convert_to_int_list
from ._convolution import MinkowskiConvolutionBase
from ._nonlinearity import MinkowskiNonlinearityBase
from ._pooling import MinkowskiPoolingBase
from ._spmm import spmm_average
from ._tensor import Tensor
from ._window import _get_coordinate_map_key

__all__ = ["install_as_minkowski_engine"]


_ENGINE = "MinkowskiEngine"
_BACKEND = "MinkowskiEngineBackend"

# MinkowskiEngine puts its own folder on sys.path, so these are top-level modules as well as submodules.
_FILES = (
    "MinkowskiBroadcast",
    "MinkowskiChannelwiseConvolution",
    "MinkowskiCommon",
    "MinkowskiConvolution",
    "MinkowskiCoordinateManager",
    "MinkowskiFunctional",
    "MinkowskiInterpolation",
    "MinkowskiKernelGenerator",
    "MinkowskiNetwork",
    "MinkowskiNonlinearity",
    "MinkowskiNormalization",
    "MinkowskiOps",
    "MinkowskiPooling",
    "MinkowskiPruning",
    "MinkowskiSparseTensor",
    "MinkowskiTensor",
    "MinkowskiTensorField",
    "MinkowskiUnion",
    "sparse_matrix_functions",
)
# What those files define and the package does not export.
_INNER = (
    MinkowskiBroadcastBase,
    MinkowskiConvolutionBase,
    MinkowskiNonlinearityBase,
    MinkowskiPoolingBase,
    Tensor,
    _get_coordinate_map_key,
    convert_to_int_list,
    spmm_average,
)
_HELPERS = (
    "COORDINATE_KEY_DIFFERENT_ERROR",
    "COORDINATE_MANAGER_DIFFERENT_ERROR",
    "CPU_COUNT",
    "EPS",
    "StrideType",
    "create_splat_coordinates",
    "get_minkowski_function",
    "get_postfix",
    "prep_args",
    "save_ctx",
    "set_coordinate_map_type",
)


def install_as_minkowski_engine() -> None:
    """Makes `import MinkowskiEngine`, and imports of its submodules, give this package.

    It lasts for the life of the process, and reaches the workers that `multiprocessing` starts afterwards.
    Calling it again does nothing. Raises ImportError if another MinkowskiEngine is already imported.
    """
    package = sys.modules[__name__.rpartition(".")[0]]
    names = {name: value for name, value in vars(package).items() if not name.startswith("_")}
    names.update({inner.__name__: inner for inner in _INNER})
    names.update({name: getattr(_helpers, name) for name in _HELPERS})
    views = {f"{_ENGINE}.{file}": names for file in (*_FILES, "diagnostics")}
    install_as(
        _ENGINE,
        package,
        views={**views, _BACKEND: {}, f"{_BACKEND}._C": names},
        synonyms={file: f"{_ENGINE}.{file}" for file in _FILES},
        stand_ins=Path(__file__).parent / "_alias_path",
        installer=install_as_minkowski_engine.__name__,
    )
