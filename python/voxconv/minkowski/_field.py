"""Features on points, and the ways between points and voxels."""

import warnings
from operator import attrgetter
from typing import TYPE_CHECKING

import torch

from .._core.front_ends import register_tensor_type
from .._core.maps import Reduction
from .._core.ops.interpolation import splatted
from .._core.ops.rows import reduce
from .._core.sets import PointSet, VoxelSet
from ._common import PerAxis, per_axis
from ._enums import GPUMemoryAllocatorType, MinkowskiAlgorithm, SparseTensorQuantizationMode
from ._key import CoordinateMapKey, key_of
from ._manager import CoordinateManager
from ._sparse_tensor import SparseTensor
from ._tensor import _REDUCTIONS, Tensor, checked_arguments, merge_rows

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["TensorField"]


def _merging_mode(given: SparseTensorQuantizationMode) -> SparseTensorQuantizationMode:
    mode = SparseTensorQuantizationMode(given)
    if mode not in _REDUCTIONS:
        names = ", ".join(known.name for known in _REDUCTIONS)
        raise ValueError(f"a field's quantization_mode is one of {names}, not {mode.name}; or call splat()")
    return mode


def _check_batch(batch: torch.Tensor) -> None:
    wrong = (batch < 0) | (batch != batch.floor()) if batch.is_floating_point() else batch < 0
    if wrong.any():
        raise ValueError(f"a batch index is {batch[wrong][0].item()}, but must be a whole number from 0")


def _report_dropped(voxels: VoxelSet) -> None:
    if voxels.non_finite:
        message = f"{voxels.non_finite} of the field's points are not finite, and lie in no voxel"
        warnings.warn(message, RuntimeWarning, stacklevel=3)


class TensorField(Tensor[PointSet]):
    """Features [N, C] at float coordinates [N, 1 + D], batch index first, or on a manager's field.

    A point with a NaN or infinite position keeps its row, but lies in no voxel: `sparse()` and `splat()`
    leave it out with a warning, and slicing and interpolation give it 0.
    """

    quantization_mode = SparseTensorQuantizationMode.UNWEIGHTED_AVERAGE

    def __init__(
        self,
        features: torch.Tensor,
        coordinates: torch.Tensor | None = None,
        tensor_stride: PerAxis = 1,
        coordinate_field_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: SparseTensorQuantizationMode = SparseTensorQuantizationMode.UNWEIGHTED_AVERAGE,
        allocator_type: GPUMemoryAllocatorType | None = None,
        minkowski_algorithm: MinkowskiAlgorithm | None = None,
        requires_grad: bool | None = None,
        device: torch.device | str | int | None = None,
    ) -> None:
        self.quantization_mode = _merging_mode(quantization_mode)
        key, settings = coordinate_field_map_key, (allocator_type, minkowski_algorithm, device)
        features, coordinates, manager = checked_arguments(
            features, coordinates, key, coordinate_manager, *settings
        )
        if key is not None:
            points = manager._store.points(key)
        else:
            assert coordinates is not None
            _check_batch(coordinates[:, :1])
            stride = per_axis(tensor_stride, manager.D, "tensor_stride")
            points = manager._store.insert_points(coordinates, stride)
        self._set(features, points, manager, requires_grad)

    def _with(self, features: torch.Tensor) -> "Self":
        made = self._on(features, self._rows, self._manager)
        made.quantization_mode = self.quantization_mode
        return made

    def _on_equal_rows(self, other: "Self") -> torch.Tensor | None:
        ours, theirs = self._rows.coordinates(), other._rows.coordinates()
        equal = ours.shape == theirs.shape and ((ours == theirs) | (ours.isnan() & theirs.isnan())).all()
        return other._F if equal else None

    @property
    def coordinate_field_map_key(self) -> CoordinateMapKey:
        return key_of(self._rows)

    def sparse(
        self,
        tensor_stride: PerAxis = 1,
        coordinate_map_key: CoordinateMapKey | None = None,
        quantization_mode: SparseTensorQuantizationMode | None = None,
    ) -> SparseTensor:
        """Merges the points of each voxel floor(p / t) * t. Voxels come in the order of their first point.

        On the map of a given key, a voxel with no point gets 0, and a point in no voxel is left out.
        """
        mode = _merging_mode(self.quantization_mode if quantization_mode is None else quantization_mode)
        store = self._manager._store
        if coordinate_map_key is None:
            stride = per_axis(tensor_stride, self.D, "tensor_stride")
            if min(stride) < 1:
                raise ValueError(f"tensor_stride must be positive, not {list(stride)}")
            voxels, along = store.quantize(self._rows, stride)
            voxels.reduction = _REDUCTIONS[mode]
            _report_dropped(voxels)
            features = merge_rows(self._F, along, mode)
        else:
            voxels = store.voxels(coordinate_map_key)
            if voxels.reduction != _REDUCTIONS[mode]:  # The set's tensors now differ in this.
                voxels.reduction = None
            features = reduce(self._F, self._rows.locate(voxels), _REDUCTIONS[mode])
        return SparseTensor._on(features, voxels, self._manager)

    def splat(self) -> SparseTensor:
        """Spreads each point over the 2^D corners around it: the adjoint of interpolation at stride 1."""
        voxels, along = self._manager._store.splat(self._rows)
        _report_dropped(voxels)
        return SparseTensor._on(splatted(self._F, along, self._rows.rows), voxels, self._manager)

    def inverse_mapping(self, sparse_tensor_map_key: CoordinateMapKey) -> torch.Tensor:
        """For each point, the row of the voxel that holds it, or -1."""
        return self._rows.locate(self._manager._store.voxels(sparse_tensor_map_key)).read()


SparseTensor._field_type = TensorField


def _rebuilt(
    example: TensorField, features: torch.Tensor, coordinates: torch.Tensor, reduction: Reduction | None
) -> TensorField:
    manager, mode = CoordinateManager(example.D), example.quantization_mode
    return TensorField(features, coordinates, coordinate_manager=manager, quantization_mode=mode)


register_tensor_type(TensorField, "voxconv.minkowski", attrgetter("_F", "_rows"), _rebuilt, Tensor._placing)
