"""Keys of coordinate maps."""

from collections.abc import Sequence
from typing import Any

from .._core.sets import Name, PointSet, VoxelSet
from ._common import per_axis

__all__ = ["CoordinateMapKey"]


class CoordinateMapKey:
    """Names a map of a manager by tensor stride and string id.

    `CoordinateMapKey(1 + D)` is not set yet, and `CoordinateMapKey(tensor_stride, string_id)` is.
    """

    __slots__ = ("_held", "_name", "_size")

    def __init__(self, size_or_stride: int | Sequence[int], string_id: str = "") -> None:
        self._name: Name | None = None
        # A key from a manager keeps its map alive.
        self._held: VoxelSet | PointSet | None = None
        if isinstance(size_or_stride, int):
            self._size = size_or_stride
        else:
            self._size = 1 + len(size_or_stride)
            self.set_key(size_or_stride, string_id)

    def _hold(self, held: VoxelSet | PointSet) -> "CoordinateMapKey":
        self._name, self._held, self._size = held.name, held, 1 + len(held.stride)
        return self

    def _required_name(self) -> Name:
        if self._name is None:
            raise ValueError("the coordinate map key is not set")
        return self._name

    def is_key_set(self) -> bool:
        return self._name is not None

    def get_coordinate_size(self) -> int:
        return self._size

    def get_key(self) -> tuple[list[int], str]:
        stride, string_id = self._required_name()
        return list(stride), string_id

    def set_key(self, tensor_stride: Sequence[Any], string_id: str | None = None) -> None:
        """Takes a tensor stride and a string id, or the pair that `get_key()` returns."""
        if string_id is None:
            tensor_stride, string_id = tensor_stride
        self._name, self._held = (per_axis(tensor_stride, self._size - 1, "tensor_stride"), string_id), None

    def get_tensor_stride(self) -> list[int]:
        return list(self._required_name()[0])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CoordinateMapKey) and self._name == other._name

    def __hash__(self) -> int:
        return hash(self._name)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return CoordinateMapKey, self._name or (self._size,)

    def __repr__(self) -> str:
        if self._name is None:
            return "coordinate map key: not set"
        stride, string_id = self._name
        return f"coordinate map key:{list(stride)}" + (f":{string_id}" if string_id else "")


def key_of(held: VoxelSet | PointSet) -> CoordinateMapKey:
    return CoordinateMapKey.__new__(CoordinateMapKey)._hold(held)
