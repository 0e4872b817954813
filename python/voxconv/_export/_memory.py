"""What a trace knows of each tensor that depends on the input."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._core.graph import Node, Points, Rows, Sliced
from .._core.sets import PointSet
from ._arrays import DenseArray
from ._counts import BATCH_ITEMS, POINTS, Selection
from ._meanings import Meaning

_SHARED = "only a part of its result is used, or is changed in place"


class Refused(NamedTuple):
    """Why a tensor has no node.

    It is raised only if the output depends on that tensor, so a model may compute what it likes on the side.
    """

    error: ValueError
    rows: object  # what the length of its first axis is a count of
    of_counts: bool = False  # It follows from counts of rows alone, and from no value.
    meaning: Meaning = None


Known = Node | Refused


def counted(rows: Rows | PointSet) -> object:
    """What the number of these rows is a count of."""
    return POINTS if isinstance(rows, Sliced | Points | PointSet) else rows or BATCH_ITEMS


def rows_of(known: Known) -> object:
    return counted(known.rows) if isinstance(known, Node) else known.rows


def storage_of(tensor: Tensor) -> int:
    """Equal for tensors that share memory."""
    has_memory = tensor.layout == torch.strided and tensor.numel()
    return tensor.untyped_storage().data_ptr() if has_memory else id(tensor)


class Memory:
    """What tensors hold, by their storage, so that a change in place reaches every alias."""

    def __init__(self) -> None:
        self._storages: dict[int, dict[object, Known]] = {}
        self._alive: list[object] = []  # so that no address is used twice
        self._parts: dict[int, Refused] = {}
        self.rows_by_id: dict[int, object] = {}  # for use under the tracer, which would see read()'s calls

    @staticmethod
    def _locate(tensor: Tensor) -> tuple[int, object]:
        if tensor.layout != torch.strided or not tensor.numel():
            return id(tensor), None
        view = tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype
        return storage_of(tensor), view

    def read(self, tensor: Tensor) -> Known | None:
        """None for a constant."""
        if id(tensor) in self._parts:
            return self._parts[id(tensor)]
        address, view = self._locate(tensor)
        views = self._storages.get(address)
        if views is None or view in views:
            return views[view] if views else None
        whole = next(iter(views.values()))
        return Refused(whole.place.refusal(_SHARED) if isinstance(whole, Node) else whole.error, Selection())

    def write(self, tensor: Tensor, known: Known, changed: bool = True) -> None:
        address, view = self._locate(tensor)
        self._alive += [tensor, tensor.detach()]
        self.rows_by_id[id(tensor)] = rows_of(known)
        if changed:
            self._storages.pop(address, None)
            self._parts.pop(id(tensor), None)
        self._storages.setdefault(address, {}).setdefault(view, known)

    def write_part(self, tensor: Tensor, refused: Refused) -> None:
        """For a slice of the rows that has all of them only because the input is small."""
        known = self.read(tensor)
        if isinstance(known, Node) or (known and isinstance(known.meaning, DenseArray)):
            self._parts[id(tensor)] = refused

    def is_part(self, args: Sequence[object]) -> bool:
        return any(id(arg) in self._parts for arg in args)
