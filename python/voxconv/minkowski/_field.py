"""Features on points, and the ways between points and voxels."""

import warnings
from typing import TYPE_CHECKING

import torch

from .. import _ops
from .._maps import Combination, Reduction
from .._observed import observed
from ._common import PerAxis, per_axis
from ._enums import GPUMemoryAllocatorType, MinkowskiAlgorithm, SparseTensorQuantizationMode
from ._key import CoordinateMapKey, key_of
from ._manager import CoordinateManager
from ._sets import PointSet, VoxelSet
from ._sparse_tensor import SparseTensor
from ._tensor import _REDUCTIONS, Tensor, checked_arguments, merge_rows

if TYPE_CHECKING:
    from typing_extensions import Self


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
            _report_dropped(voxels)
            features = merge_rows(self._F, along, mode)
        else:
            voxels = store.voxels(coordinate_map_key)
            features = _ops.reduce(self._F, self._rows.locate(voxels), _REDUCTIONS[mode])
        return SparseTensor._on(features, voxels, self._manager)

    def splat(self) -> SparseTensor:
        """Spreads each point over the 2^D corners around it: the adjoint of interpolation at stride 1."""
        voxels, along = self._manager._store.splat(self._rows)
        _report_dropped(voxels)
        return SparseTensor._on(_ops.reduce(self._F, along, Reduction.SUM), voxels, self._manager)

    def inverse_mapping(self, sparse_tensor_map_key: CoordinateMapKey) -> torch.Tensor:
        """For each point, the row of the voxel that holds it, or -1."""
        return self._rows.locate(self._manager._store.voxels(sparse_tensor_map_key)).read()


@observed
def _constructor_rows(tensor: SparseTensor) -> TensorField:
    """The rows that a tensor was made from, as points with their voxel's features."""
    if tensor._merged is None:
        raise ValueError("slicing needs a TensorField, or a SparseTensor that was made from coordinates")
    manager, rows = tensor._manager, tensor._rows.coordinates()[tensor.inverse_mapping]
    points = manager._store.insert_points(rows, (1,) * manager.D, "sliced#")
    field = TensorField._on(_ops.gather(tensor._F, tensor._merged), points, manager)
    field.quantization_mode = SparseTensorQuantizationMode.RANDOM_SUBSAMPLE
    return field


def sliced(tensor: SparseTensor, X: TensorField | SparseTensor, concatenate: bool) -> TensorField:
    """The features of the voxel that holds each of X's points, or 0; then, if asked, X's own."""
    if not isinstance(X, TensorField | SparseTensor):
        raise TypeError(f"slicing needs a TensorField or a SparseTensor, not a {type(X).__name__}")
    if X._manager is not tensor._manager:
        raise ValueError("the tensor and the points to slice it at have different coordinate managers")
    if not all(tensor._rows.stride):
        raise ValueError("a globally pooled tensor has no voxels to slice; use MinkowskiBroadcast")
    field = X if isinstance(X, TensorField) else _constructor_rows(X)
    along = field._rows.locate(tensor._rows)
    if not concatenate:
        return field._with(_ops.gather(tensor._F, along))
    context = tensor._manager._store.context
    return field._with(_ops.combine(context, Combination.CONCATENATE, tensor._F, along, field._F, None))
