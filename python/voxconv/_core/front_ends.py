"""What a front end tells the core about itself, so that export and `compile` work through it."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from torch import Tensor

from .checkpoint import wrap_checkpoint
from .maps import Axes, Reduction
from .observed import observed
from .sets import PointSet, VoxelSet
from .store import Store

_Function = TypeVar("_Function", bound=Callable[..., int])
_Open = Callable[[Any], tuple[Tensor, VoxelSet | PointSet]]
_Rebuild = Callable[[Any, Tensor, Tensor, Reduction | None], Any]


class Placing(NamedTuple):
    """What else there is to know of a tensor."""

    store: Store | None  # None if a tensor can do with its coordinates alone
    settings: Hashable  # those of it that layers act on
    attributes: dict[str, Any]  # that the user has given it
    # Makes one of the same kind, in the store of its first argument. It does not hold this tensor. With no
    # store it is given the input's set, or else a view of the coordinates, which it must not keep. Last comes
    # the input's extent, if that is not the traced one.
    make: Callable[[Any, Tensor, Any, Axes], Any]
    objection: str = ""  # why no plan can take it, if it is an input
    extent: Axes = ()  # of its grid, if that bounds strided layers' outputs; see `uses_extent`


class TensorType(NamedTuple):
    package: str
    open: _Open
    rebuild: _Rebuild
    placing: Callable[[Any], Placing] | None


TENSOR_TYPES: dict[type, TensorType] = {}
ROW_COUNTERS: set[object] = set()
BATCH_ITEM_COUNTERS: set[object] = set()


def register_tensor_type(
    kind: type, package: str, open: _Open, rebuild: _Rebuild, placing: Callable[[Any], Placing] | None = None
) -> None:
    """Makes instances of `kind` inputs and outputs that export understands.

    `package` names the front end's modules. Export takes their checks of sizes for no branch of the user's.
    `open(tensor)` gives its features, and the set that they have a row for.
    `rebuild(example, features, coordinates, reduction)` makes a tensor like `example` in a new store. The
    coordinates are [N, 1 + D], batch index first: floats for points, and int32 for voxels. Equal rows of
    those are merged by `reduction`, which is None if there are none.
    `placing(tensor)` is for `compile`, which without it runs no plans on this type.
    """
    TENSOR_TYPES[kind] = TensorType(package, open, rebuild, placing)
    wrap_checkpoint()


def tensor_type_of(value: object) -> TensorType | None:
    return next((TENSOR_TYPES[kind] for kind in type(value).__mro__ if kind in TENSOR_TYPES), None)


def _counter(function: _Function, counters: set[object]) -> _Function:
    watched = observed(function)
    counters.add(watched)
    return watched


def counts_rows(function: _Function) -> _Function:
    """Marks a function that gives the user a number of rows, so that export sees a branch on it."""
    return _counter(function, ROW_COUNTERS)


def counts_batch_items(function: _Function) -> _Function:
    """The same for the number of batch items."""
    return _counter(function, BATCH_ITEM_COUNTERS)


@observed
def uses_extent() -> None:
    """Tells a trace that the size of a grid matters for more than the bounds of strided layers."""


@observed
def depends_on_coordinates(what: str) -> None:
    """Tells a trace of a step that no model file has. The text goes on from "a model file cannot express"."""
