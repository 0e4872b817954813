"""Features on voxels."""

import operator
import warnings
from functools import cached_property
from typing import TYPE_CHECKING

import torch

from .. import _ops
from .._maps import Combination, RowMap
from ._common import PerAxis, per_axis
from ._dense import as_dense, as_torch_sparse
from ._enums import GPUMemoryAllocatorType, MinkowskiAlgorithm, SparseTensorQuantizationMode
from ._key import CoordinateMapKey, key_of
from ._manager import CoordinateManager
from ._sets import VoxelSet, interpolation_map
from ._tensor import Operator, Tensor, checked_arguments, merge_rows

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._field import TensorField

_COMBINATIONS: dict[Operator, Combination] = {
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
                    "float coordinates are rounded down; pass int32 ones, or use TensorField", stacklevel=2
                )
            voxels, self._merged = manager._store.insert(
                coordinates, per_axis(tensor_stride, manager.D, "tensor_stride")
            )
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

    @cached_property
    def unique_index(self) -> torch.Tensor:
        """For each voxel, the first of the constructor's rows in it."""
        return self._input_map().first_items()

    @cached_property
    def inverse_mapping(self) -> torch.Tensor:
        """For each of the constructor's rows, its voxel."""
        return self._input_map().read()

    def _across(self, other: "Self", operation: Operator) -> "Self":
        store = self._manager._store
        merged = store.union((self._rows, other._rows))
        ours, theirs = merged.match(self._rows), merged.match(other._rows)
        if operation in _COMBINATIONS:
            result = _ops.combine(store.context, _COMBINATIONS[operation], self._F, ours, other._F, theirs)
        else:  # An absent divisor counts as 1.
            result = operation(
                _ops.gather(self._F, ours), _ops.gather(other._F, theirs) + (theirs.read() < 0)[:, None]
            )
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
        return _ops.gather(self._F, interpolation_map(self._rows, query_coordinates))

    def interpolate(self, X: "TensorField") -> "TensorField":
        """The features interpolated at the points of a field."""
        return X._with(self.features_at_coordinates(X._rows.rows))

    def slice(self, X: "TensorField | SparseTensor") -> "TensorField":
        """Copies each voxel's features to its points: those of a field, or the rows that made `X`."""
        from ._field import sliced

        return sliced(self, X, False)

    def cat_slice(self, X: "TensorField | SparseTensor") -> "TensorField":
        """`slice(X)`, followed by the channels of `X`."""
        from ._field import sliced

        return sliced(self, X, True)
