"""What some tensors are known to be, although no node of a file holds them.

Models prune to the k best voxels of each cloud in one way, with small variations:

    mask = torch.zeros(len(x), dtype=torch.bool)            NoneMarked
    for rows in x.decomposition_permutations:               ItemRows
        scores = x.F[rows].squeeze()                        ItemValues
        best = scores.topk(min(len(scores), k)).indices     Best
        mask[rows[best]] = True                             Best, then Marked
"""

from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from .._core.graph import Graph, Node, Points, Rows
from .._core.maps import RowMap
from .._core.sets import VoxelSet
from ._arrays import DenseArray


class Coordinates(NamedTuple):
    """Those of a set, or of the input's points."""

    rows: VoxelSet | Points


class Decoded(NamedTuple):
    """The values of a detector's boxes. It keeps the two maps that they came from, each with its values."""

    node: Node
    maps: tuple[tuple[DenseArray, Tensor], ...]


class NoneMarked(NamedTuple):
    """A mask that is false everywhere."""


class ItemRows(NamedTuple):
    """The rows of one batch item, ascending."""

    along: RowMap
    item: int


class ItemValues(NamedTuple):
    node: Node
    item: int
    items: int  # in the batch


class Best(NamedTuple):
    """Picks the k greatest: of the item's rows, or if `in_set` of all rows."""

    values: ItemValues
    k: int
    in_set: bool = False


class Marked(NamedTuple):
    """A mask of the best rows of some batch items."""

    scores: Node
    ks: dict[int, int]
    items: int


Meaning: TypeAlias = (
    Coordinates | DenseArray | Decoded | NoneMarked | ItemRows | ItemValues | Best | Marked | None
)

_COPIES = {
    "to",
    "cpu",
    "cuda",
    "detach",
    "clone",
    "contiguous",
    "float",
    "double",
    "long",
    "int",
    "bool",
    "type",
}
_RESHAPES = {"squeeze", "view", "reshape", "flatten", "atleast_1d"}
_ZEROS = {"zeros", "new_zeros", "zeros_like"}


def _survives(meaning: Meaning, name: str, before: Tensor, after: Tensor) -> bool:
    if name in _RESHAPES:
        return before.dtype == after.dtype and after.ndim <= 1 and before.numel() == before.shape[:1].numel()
    if name not in _COPIES:
        return False
    if isinstance(meaning, Coordinates):  # A voxel's are whole numbers.
        exact = (torch.int32, torch.int64, torch.float32) if isinstance(meaning.rows, VoxelSet) else ()
        return after.dtype in (before.dtype, torch.float64, *exact)
    return after.dtype == before.dtype or (
        before.is_floating_point() and after.dtype.itemsize >= 4 and after.is_floating_point()
    )


def _indexed(graph: Graph, whole: Any, index: Any) -> Meaning:
    if (
        isinstance(whole, Node)
        and isinstance(index, ItemRows)
        and graph.splits_by_batch(index.along, whole.rows)
    ):
        return ItemValues(whole, index.item, index.along.rows)
    if isinstance(whole, ItemRows) and isinstance(index, Best) and not index.in_set:
        rows: Rows = index.values.node.rows
        if whole.item == index.values.item and graph.splits_by_batch(whole.along, rows):
            return index._replace(in_set=True)
    return None


def _marked(mask: Any, index: Any) -> Meaning:
    if not isinstance(index, Best):
        return None
    node, item, items = index.values
    if isinstance(mask, NoneMarked):
        return Marked(node, {item: index.k}, items) if index.in_set else index
    if isinstance(mask, Marked) and index.in_set and mask.scores is node and item not in mask.ks:
        return Marked(node, {**mask.ks, item: index.k}, items)
    return None


def meaning_of(graph: Graph, name: str, args: Any, known: Any, result: Any) -> Meaning:
    """Of the result, or of the tensor that an assignment changes.

    `known` is `args`, with its node or its meaning in the place of each tensor that has one.
    """
    if name == "__setitem__":
        marks = args[0].dtype == torch.bool and type(args[2]) in (bool, int, float) and args[2]
        return _marked(known[0], known[1]) if marks else None
    if not isinstance(result, Tensor):
        return None
    if name in _ZEROS:
        return NoneMarked() if result.dtype == torch.bool and result.ndim == 1 else None
    if name == "__getitem__":
        index = known[1][0] if type(known[1]) is tuple and known[1][1:] in ((), (slice(None),)) else known[1]
        return _indexed(graph, known[0], index)
    own = known[0] if known else None
    return (
        own
        if isinstance(own, Meaning) and own is not None and _survives(own, name, args[0], result)
        else None
    )
