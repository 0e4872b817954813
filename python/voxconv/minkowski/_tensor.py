"""What sparse tensors and tensor fields share: features, coordinates, and arithmetic."""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

import torch

from .._core.caches import capture_on
from .._core.deferred import TAPES, Deferred
from .._core.front_ends import Placing
from .._core.maps import Reduction, RowMap
from .._core.ops.rows import merge
from .._core.sets import PointSet, VoxelSet, check_fit
from .._core.undo import outside_inference_mode
from .._core.weak import WeakValues
from ._enums import GPUMemoryAllocatorType, MinkowskiAlgorithm, SparseTensorQuantizationMode
from ._key import CoordinateMapKey, key_of
from ._manager import CoordinateManager, manager_for
from ._movable import Movable

if TYPE_CHECKING:
    from typing_extensions import Self

Rows = TypeVar("Rows", VoxelSet, PointSet)
Operand: TypeAlias = "Tensor[Rows] | torch.Tensor | int | float"
Arithmetic = Callable[[torch.Tensor, torch.Tensor | float], torch.Tensor]

_REDUCTIONS = {
    SparseTensorQuantizationMode.RANDOM_SUBSAMPLE: Reduction.FIRST,
    SparseTensorQuantizationMode.UNWEIGHTED_AVERAGE: Reduction.MEAN,
    SparseTensorQuantizationMode.UNWEIGHTED_SUM: Reduction.SUM,
    SparseTensorQuantizationMode.MAX_POOL: Reduction.MAX,
}


_OWNERS: "WeakValues[int, Tensor[Any]]" = WeakValues()


def owner_of(coordinates: torch.Tensor) -> "Tensor[Any] | None":
    """The tensor whose `C` this is."""
    owner = _OWNERS.get(id(coordinates))
    return owner if owner is not None and owner._coordinates is coordinates else None


class MismatchError(ValueError, AssertionError):
    """Tensors that do not go together. Code for MinkowskiEngine catches this as a failed assertion."""


def merge_rows(features: torch.Tensor, along: RowMap, mode: SparseTensorQuantizationMode) -> torch.Tensor:
    """Gives each row of the map one row of features, from those of its items."""
    if mode not in _REDUCTIONS:
        raise ValueError(f"{along.items} rows fall in {along.rows} voxels, and {mode.name} cannot merge them")
    return merge(features, along, _REDUCTIONS[mode])


def checked_arguments(
    features: torch.Tensor,
    coordinates: torch.Tensor | None,
    key: CoordinateMapKey | None,
    manager: CoordinateManager | None,
    allocator_type: GPUMemoryAllocatorType | None,
    algorithm: MinkowskiAlgorithm | None,
    device: torch.device | str | int | None,
) -> tuple[torch.Tensor, torch.Tensor | None, CoordinateManager]:
    """A constructor's features and coordinates on `device`, and its manager."""
    for name, tensor in (
        ("features", features),
        ("coordinates", features if coordinates is None else coordinates),
    ):
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"{name} must be a torch.Tensor, not {type(tensor).__name__}")
        if tensor.ndim != 2:
            raise ValueError(f"{name} must be a matrix, not of shape {list(tensor.shape)}")
    if (coordinates is None) == (key is None) or (key is not None and manager is None):
        raise ValueError("give either coordinates, or a coordinate map key with its coordinate_manager")
    if device is not None:
        features = features.to(device)
        coordinates = None if coordinates is None else coordinates.to(device)
    if coordinates is not None:
        check_fit(features, len(coordinates), coordinates.device)
        manager = manager or manager_for(coordinates.shape[1] - 1, allocator_type, algorithm)
    if not isinstance(manager, CoordinateManager):
        raise TypeError(f"coordinate_manager must be a CoordinateManager, not {type(manager).__name__}")
    return features, coordinates, manager


_OWN_ATTRIBUTES = {"_F", "_rows", "_manager", "_coordinates", "_batch_rows", "_merged", "quantization_mode"}


class Tensor(Movable, Generic[Rows]):
    """Features with a row for each of a manager's voxels or points."""

    _F: torch.Tensor
    _rows: Rows
    _manager: CoordinateManager
    _coordinates: torch.Tensor | None = None
    _batch_rows: list[torch.Tensor] | None = None
    quantization_mode: SparseTensorQuantizationMode

    def _set(self, features: torch.Tensor, rows: Rows, manager: CoordinateManager, grad: bool | None) -> None:
        """The end of a constructor."""
        check_fit(features, rows.count, rows.device)
        if grad is not None and grad != features.requires_grad:
            features.requires_grad_(grad)
        self._F, self._rows, self._manager = features, rows, manager

    @classmethod
    def _on(cls, features: torch.Tensor | Deferred, rows: Rows, manager: CoordinateManager) -> "Self":
        """The result of a layer, unchecked."""
        made = cls.__new__(cls)
        if type(features) is Deferred:
            features.give_to(made)
        else:
            made._F = features  # type: ignore[assignment]
        made._rows, made._manager = rows, manager
        return made

    def _placing(self) -> Placing:
        kind, mode = type(self), vars(self).get("quantization_mode")

        def make(beside: Tensor[Any], features: torch.Tensor, rows: Any, _: object) -> Tensor[Any]:
            made = kind._on(features, rows, beside._manager)
            if mode is not None:
                made.quantization_mode = mode
            return made

        attributes = {
            name: value
            for name, value in vars(self).items()
            if name not in _OWN_ATTRIBUTES and not hasattr(getattr(kind, name, None), "__get__")  # a cache
        }
        return Placing(self._manager._store, self.quantization_mode, attributes, make)

    def _with(self, features: torch.Tensor) -> "Self":
        """Other features on the same rows, unchecked."""
        made = object.__new__(type(self))
        made._F, made._rows, made._manager = features, self._rows, self._manager
        return made

    @property
    def coordinate_manager(self) -> CoordinateManager:
        return self._manager

    @property
    def coordinate_key(self) -> CoordinateMapKey:
        return key_of(self._rows)

    @property
    def tensor_stride(self) -> list[int]:
        return list(self._rows.stride)

    @property
    def dimension(self) -> int:
        return self._manager.D

    @property
    def coordinates(self) -> torch.Tensor:
        """[N, 1 + D], batch index first. It is a copy: changing it moves no voxel."""
        rows = self._coordinates
        if rows is None:
            with outside_inference_mode():  # A later call may need it for a gradient.
                rows = self._rows.coordinates()
            if not capture_on(rows.device):
                self._coordinates = rows
                _OWNERS[id(rows)] = self
        return rows

    @property
    def features(self) -> torch.Tensor:
        return self._F

    C = coordinates
    _C = coordinates
    D = dimension
    F = features

    @property
    def decomposition_permutations(self) -> list[torch.Tensor]:
        """The rows of each batch item, ascending."""
        if self._batch_rows is None:
            with outside_inference_mode():
                self._batch_rows = self._rows.batch_map.split()
        return self._batch_rows

    # Private in MinkowskiEngine, but published models read them.
    _batchwise_row_indices = decomposition_permutations
    _sorted_batchwise_row_indices = decomposition_permutations

    def _rows_at(self, batch_index: int) -> torch.Tensor:
        items = self.decomposition_permutations
        return items[batch_index] if batch_index < len(items) else self._F.new_empty(0, dtype=torch.int64)

    def coordinates_at(self, batch_index: int) -> torch.Tensor:
        return self.coordinates[self._rows_at(batch_index), 1:]

    def features_at(self, batch_index: int) -> torch.Tensor:
        return self._F[self._rows_at(batch_index)]

    def coordinates_and_features_at(self, batch_index: int) -> tuple[torch.Tensor, torch.Tensor]:
        return self.coordinates_at(batch_index), self.features_at(batch_index)

    @property
    def decomposed_coordinates(self) -> list[torch.Tensor]:
        return [self.coordinates_at(item) for item in range(self._rows.batch_size)]

    @property
    def decomposed_features(self) -> list[torch.Tensor]:
        return [self.features_at(item) for item in range(self._rows.batch_size)]

    @property
    def decomposed_coordinates_and_features(self) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        return self.decomposed_coordinates, self.decomposed_features

    @property
    def requires_grad(self) -> bool:
        return self._F.requires_grad

    @property
    def shape(self) -> torch.Size:
        return self._F.shape

    @property
    def device(self) -> torch.device:
        return self._F.device

    @property
    def dtype(self) -> torch.dtype:
        return self._F.dtype

    def size(self) -> torch.Size:
        return self._F.shape

    def get_device(self) -> int:
        return self._F.get_device()

    def __len__(self) -> int:
        return len(self._F)

    def _replace(self, features: torch.Tensor) -> "Self":
        self._F = features
        return self

    def _check_same_manager(self, other: "Tensor[Rows]") -> None:
        if type(other._rows) is not type(self._rows):
            raise TypeError(f"cannot combine a {type(self).__name__} with a {type(other).__name__}")
        if other._manager is not self._manager:
            raise MismatchError(
                "the tensors have different coordinate managers; pass the first one's coordinate_manager to "
                "the second, or use SHARE_COORDINATE_MANAGER"
            )

    def _on_equal_rows(self, other: "Self") -> torch.Tensor | None:
        """The other's features in this tensor's order, if it has the same coordinates under another key."""
        raise NotImplementedError

    def _row_by_row(self, other: "Tensor[Rows]") -> torch.Tensor:
        """The other's features on this tensor's rows."""
        if other._rows is self._rows:
            return other._F
        self._check_same_manager(other)
        features = self._on_equal_rows(other)
        if features is None:
            raise MismatchError(
                "the tensors must share one map or have equal coordinates, but those of "
                f"{self.coordinate_key} ({len(self)} rows) and {other.coordinate_key} ({len(other)}) differ"
            )
        return features

    def _across(self, other: "Self", operation: Arithmetic) -> "Self":
        """Arithmetic between tensors under different keys."""
        return self._with(operation(self._F, self._row_by_row(other)))

    def _add_later(self, other: "Operand[Rows]", in_place: bool) -> Deferred | None:
        if not isinstance(other, Tensor) or other._rows is not self._rows:
            return None
        ours, theirs = self._operand(), other._operand()
        if not in_place and not isinstance(ours, Deferred):
            ours, theirs = theirs, ours
        return ours.tape.add(ours, theirs, in_place) if isinstance(ours, Deferred) else None

    def _apply(self, other: "Operand[Rows]", operation: Arithmetic) -> "Self":
        if not isinstance(other, Tensor):
            result = operation(self._F, other)
            if result.ndim != 2 or len(result) != len(self._F):
                raise ValueError(
                    f"the operand turns features {list(self._F.shape)} into {list(result.shape)}"
                )
            return self._with(result)
        if other._rows is self._rows:
            return self._with(operation(self._F, other._F))
        self._check_same_manager(other)
        return self._across(other, operation)  # type: ignore[arg-type]

    def _update(self, other: "Operand[Rows]", operation: Arithmetic) -> "Self":
        if isinstance(other, Tensor):
            other = self._row_by_row(other)
        return self._replace(operation(self._F, other))

    def __add__(self, other: "Operand[Rows]") -> "Self":
        if TAPES and (total := self._add_later(other, False)):
            return self._on(total, self._rows, self._manager)
        return self._apply(other, operator.add)

    def __sub__(self, other: "Operand[Rows]") -> "Self":
        return self._apply(other, operator.sub)

    def __mul__(self, other: "Operand[Rows]") -> "Self":
        return self._apply(other, operator.mul)

    def __truediv__(self, other: "Operand[Rows]") -> "Self":
        return self._apply(other, operator.truediv)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: "int | float") -> "Self":
        return self._with(other - self._F)

    def __rtruediv__(self, other: "int | float") -> "Self":
        return self._with(other / self._F)

    def __iadd__(self, other: "Operand[Rows]") -> "Self":
        return self if TAPES and self._add_later(other, True) else self._update(other, operator.iadd)

    def __isub__(self, other: "Operand[Rows]") -> "Self":
        return self._update(other, operator.isub)

    def __imul__(self, other: "Operand[Rows]") -> "Self":
        return self._update(other, operator.imul)

    def __pow__(self, power: "int | float") -> "Self":
        return self._with(self._F**power)

    def __neg__(self) -> "Self":
        return self._with(-self._F)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(\n  coordinates={self.coordinates}\n  features={self._F}\n"
            f"  {self.coordinate_key}\n  spatial dimension={self.dimension})"
        )

    # As in MinkowskiEngine, these change the tensor itself.

    def requires_grad_(self, requires_grad: bool = True) -> "Self":
        return self._replace(self._F.requires_grad_(requires_grad))

    def detach(self) -> "Self":
        return self._replace(self._F.detach())

    def double(self) -> "Self":
        return self._replace(self._F.double())

    def half(self) -> "Self":
        return self._replace(self._F.half())

    def bfloat16(self) -> "Self":
        return self._replace(self._F.bfloat16())

    def float(self) -> "Self":
        return self._replace(self._F.float())
