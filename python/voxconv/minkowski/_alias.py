"""Answers to MinkowskiEngine's module names, for code that cannot be edited."""

import importlib.machinery
import importlib.util
import pkgutil
import sys
from pathlib import Path
from types import ModuleType

from ._broadcast import MinkowskiBroadcastBase
from ._common import convert_to_int_list
from ._convolution import MinkowskiConvolutionBase
from ._nonlinearity import MinkowskiNonlinearityBase
from ._pooling import MinkowskiPoolingBase
from ._tensor import Tensor
from ._window import _get_coordinate_map_key

_ENGINE = "MinkowskiEngine"
_BACKEND = "MinkowskiEngineBackend"
_STAND_INS = Path(__file__).parent / "_alias_path"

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
)


def install_as_minkowski_engine() -> None:
    """Makes `import MinkowskiEngine`, and imports of its submodules, give this package.

    It lasts for the life of the process, and reaches the workers that `multiprocessing` starts afterwards.
    Calling it again does nothing. Raises ImportError if another MinkowskiEngine is already imported.
    """
    package = sys.modules[__name__.rpartition(".")[0]]
    if sys.modules.get(_ENGINE) is package:
        return
    _refuse_another_engine()
    modules = _submodules(package)
    names = {name: getattr(package, name) for name in package.__all__}
    names.update({inner.__name__: inner for inner in _INNER})

    # With every name in sys.modules, an import neither runs a file a second time nor overwrites a class, such
    # as MinkowskiConvolution, with the module of the same name.
    for file in (*_FILES, "diagnostics"):
        if file not in modules:
            modules[file] = sys.modules[f"{package.__name__}.{file}"] = _view(f"{_ENGINE}.{file}", names)
            vars(package).setdefault(file, modules[file])
    sys.modules.update({f"{_ENGINE}.{name}": module for name, module in modules.items()})
    sys.modules.update({file: modules[file] for file in _FILES})
    compiled = sys.modules[f"{_BACKEND}._C"] = _view(f"{_BACKEND}._C", names)
    sys.modules[_BACKEND] = _view(_BACKEND, {"_C": compiled, "__path__": []})
    sys.modules[_ENGINE] = package

    # A spawned worker inherits sys.path, but not sys.modules.
    if str(_STAND_INS) not in sys.path:
        sys.path.insert(0, str(_STAND_INS))


def _refuse_another_engine() -> None:
    for name in (_ENGINE, _BACKEND):
        if (module := sys.modules.get(name)) is None:
            continue
        file = getattr(module, "__file__", None)
        if file is None or Path(file).parent.resolve() != _STAND_INS.resolve():
            raise ImportError(
                f"{name} is already imported ({module!r}), and its tensors do not mix with voxconv's. "
                "Call install_as_minkowski_engine() before anything imports it."
            )


def _submodules(package: ModuleType) -> dict[str, ModuleType]:
    prefix = f"{package.__name__}."
    found = pkgutil.walk_packages(package.__path__, prefix)
    return {entry.name.removeprefix(prefix): importlib.import_module(entry.name) for entry in found}


def _view(name: str, names: dict[str, object]) -> ModuleType:
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None))
    vars(module).update(names)
    return module
