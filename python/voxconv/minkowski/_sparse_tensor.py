"""Features on voxels."""

import operator
import warnings
from typing import TYPE_CHECKING, Any, ClassVar

import torch

from .._core.caches import cached_on_device
from .._core.front_ends import register_tensor_type
from .._core.maps import Combination, Reduction, RowMap
from .._core.ops.interpolation import interpolated
from .._core.ops.rows import combine, gather
from .._core.sets import VoxelSet
from ._common import PerAxis, per_axis
from ._dense import as_dense, as_torch_sparse
from ._enums import GPUMemoryAllocatorType, MinkowskiAlgorithm, SparseTensorQuantizationMode
from ._key import CoordinateMapKey, key_of
from ._manager import CoordinateManager
from ._tensor import _REDUCTIONS, Arithmetic, Tensor, checked_arguments, merge_rows, owner_of

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._field import TensorField

__all__ = ["SparseTensor"]


_COMBINATIONS: dict[Arithmetic, Combination] = {
    operator.add: Combination.ADD,
    operator.sub: Combination.SUBTRACT,
    operator.mul: Combination.MULTIPLY,
}


class SparseTensor(Tensor[VoxelSet]):
    """Features [N, C] at integer coordinates [N, 1 + D], batch index first, or on a manager's map.

    Rows keep their order. Those with equal coordinates are merged by `quantization_mode`, in the place of the
    first; RANDOM_SUBSAMPLE always keeps the first. With no such rows the features are not copied.
    """

    quantization_mode = SparseTensorQuantizationMode.RANDOM_SUBSAMPLE
    _merged: RowMap | None = None
    _field_type: ClassVar[type["TensorField"]]  # set by its module, which imports this one

    def __init__(
        self,
        features: torch.Tensor,
        coordinates: torch.Tensor | None = None,
        tensor_stride: PerAxis = 1,
        coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: SparseTensorQuantizationMode = SparseTensorQuantizationMode.RANDOM_SUBSAMPLE,
        allocator_type: GPUMemoryAllocatorType | None = None,
        minkowski_algorithm: MinkowskiAlgorithm | None = None,
        requires_grad: bool | None = None,
        device: torch.device | str | int | None = None,
    ) -> None:
        self.quantization_mode = SparseTensorQuantizationMode(quantization_mode)
        features, coordinates, manager = checked_arguments(
            features,
            coordinates,
            coordinate_map_key,
            coordinate_manager,
            allocator_type,
            minkowski_algorithm,
            device,
        )
        if coordinate_map_key is not None:
            voxels = manager._store.voxels(coordinate_map_key)
        else:
            assert coordinates is not None
            if coordinates.is_floating_point():
                warnings.warn(
                    "float coordinates are rounded down; pass int32 ones, or use TensorField", stacklevel=3
                )
            voxels, self._merged = manager._store.insert(
                coordinates, per_axis(tensor_stride, manager.D, "tensor_stride")
            )
            voxels.reduction = _REDUCTIONS.get(self.quantization_mode)
            if voxels.reduction == Reduction.FIRST and isinstance(
                owner := owner_of(coordinates), SparseTensor
            ):
                voxels.reduction = owner._rows.reduction  # Its rows were merged before.
            if voxels.count < len(features):
                features = merge_rows(features, self._merged, self.quantization_mode)
        self._set(features, voxels, manager, requires_grad)

    @property
    def coordinate_map_key(self) -> CoordinateMapKey:
        return key_of(self._rows)

    @coordinate_map_key.setter
    def coordinate_map_key(self, key: CoordinateMapKey) -> None:
        self._set(self._F, self._manager._store.voxels(key), self._manager, None)
        self._coordinates = self._batch_rows = None

    def _input_map(self) -> RowMap:
        """Where the rows given to the constructor went."""
        if self._merged is None:
            raise AttributeError("only a tensor that was made from coordinates knows where their rows went")
        return self._merged

    @cached_on_device
    def unique_index(self) -> torch.Tensor:
        """For each voxel, the first of the constructor's rows in it."""
        return self._input_map().first_items()

    @cached_on_device
    def inverse_mapping(self) -> torch.Tensor:
        """For each of the constructor's rows, its voxel."""
        return self._input_map().read()

    def _portable_state(self) -> dict[str, Any]:
        state = super()._portable_state()
        if self._merged is not None:
            state["_merged"] = self._merged.read().int()
        return state

    def _settle(self, state: dict[str, Any], manager: CoordinateManager) -> None:
        super()._settle(state, manager)
        if state.get("_merged") is not None:
            index = state["_merged"].to(self.device)
            self._merged = RowMap.from_index(manager._store.context, index, self._rows.count)
        for name in ("unique_index", "inverse_mapping"):
            if torch.is_tensor(state.get(name)):
                setattr(self, name, state[name].to(self.device))

    def _on_equal_rows(self, other: "Self") -> torch.Tensor | None:
        ours, theirs = self._rows, other._rows
        along = ours.match_equal(theirs)
        if along is None:
            return None
        if theirs.reduction not in (None, ours.reduction):  # The set's tensors now differ in this.
            ours.reduction = None
        return gather(other._F, along)

    def _across(self, other: "Self", operation: Arithmetic) -> "Self":
        store = self._manager._store
        merged = store.union((self._rows, other._rows))
        ours, theirs = merged.match(self._rows), merged.match(other._rows)
        if operation in _COMBINATIONS:
            result = combine(store.context, _COMBINATIONS[operation], self._F, ours, other._F, theirs)
        else:  # An absent divisor counts as 1.
            result = operation(gather(self._F, ours), gather(other._F, theirs) + (theirs.read() < 0)[:, None])
        return self._on(result, merged, self._manager)

    def dense(
        self,
        shape: torch.Size | None = None,
        min_coordinate: "PerAxis | None" = None,
        contract_stride: bool = True,
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The array [B, C, X1..XD], the coordinates [1, D] of its first cell, and the tensor stride."""
        return as_dense(self._F, self._rows, shape, min_coordinate, contract_stride)

    def sparse(
        self,
        min_coords: "PerAxis | None" = None,
        max_coords: "PerAxis | None" = None,
        contract_coords: bool = True,
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """PyTorch's COO tensor [B, X1..XD, C], the place [1, D] of its first cell, and the tensor stride."""
        return as_torch_sparse(self._F, self._rows, min_coords, max_coords, contract_coords)

    def features_at_coordinates(self, query_coordinates: torch.Tensor) -> torch.Tensor:
        """Interpolates at the float coordinates [N, 1 + D]. Absent voxels count as 0."""
        return interpolated(self._F, self._rows, query_coordinates)

    def interpolate(self, X: "TensorField") -> "TensorField":
        """The features interpolated at the points of a field."""
        return X._with(self.features_at_coordinates(X._rows.rows))

    def slice(self, X: "TensorField | SparseTensor") -> "TensorField":
        """Copies each voxel's features to its points: those of a field, or the rows that made `X`."""
        field = self._points_of(X)
        return field._with(gather(self._F, field._rows.locate(self._rows)))

    def cat_slice(self, X: "TensorField | SparseTensor") -> "TensorField":
        """`slice(X)`, followed by the channels of `X`."""
        field, context = self._points_of(X), self._manager._store.context
        along = field._rows.locate(self._rows)
        return field._with(combine(context, Combination.CONCATENATE, self._F, along, field._F, None))

    def _points_of(self, X: "TensorField | SparseTensor") -> "TensorField":
        """A field itself, or as points the rows that a sparse tensor was made from."""
        if not isinstance(X, Tensor):
            raise TypeError(f"slicing needs a TensorField or a SparseTensor, not a {type(X).__name__}")
        if X._manager is not self._manager:
            raise ValueError("the tensor and the points to slice it at have different coordinate managers")
        if not all(self._rows.stride):
            raise ValueError("a globally pooled tensor has no voxels to slice; use MinkowskiBroadcast")
        if not isinstance(X, SparseTensor):
            return X
        if X._merged is None:
            raise ValueError("slicing needs a TensorField, or a SparseTensor that was made from coordinates")
        points = X._manager._store.as_points(X._rows, X._merged)
        field = self._field_type._on(gather(X._F, X._merged), points, X._manager)
        field.quantization_mode = SparseTensorQuantizationMode.RANDOM_SUBSAMPLE
        return field


def _rebuilt(
    example: SparseTensor, features: torch.Tensor, coordinates: torch.Tensor, reduction: Reduction | None
) -> SparseTensor:
    mode = next((m for m, its in _REDUCTIONS.items() if its == reduction), example.quantization_mode)
    return SparseTensor(
        features,
        coordinates,
        example.tensor_stride,
        coordinate_manager=CoordinateManager(example.D),
        quantization_mode=mode,
    )


register_tensor_type(
    SparseTensor, "voxconv.minkowski", operator.attrgetter("_F", "_rows"), _rebuilt, Tensor._placing
)
