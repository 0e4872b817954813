"""The coordinate manager: MinkowskiEngine's interface to a store of sets."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._core.front_ends import counts_batch_items, counts_rows
from .._core.maps import Region, RowMap
from .._core.ops.interpolation import corner_weights
from .._core.sets import PointSet, VoxelSet, interpolation_map
from . import _settings
from ._common import PerAxis, per_axis
from ._enums import (
    CoordinateMapType,
    GPUMemoryAllocatorType,
    MinkowskiAlgorithm,
    RegionType,
    SparseTensorOperationMode,
)
from ._kernel import KernelGenerator, shape_of
from ._key import CoordinateMapKey, key_of
from ._store import KeyedStore

__all__ = ["CoordinateManager"]


def _pairs(index: Tensor) -> tuple[Tensor, Tensor]:
    """The places in `index` that are not -1, and their values."""
    places = (index >= 0).nonzero()[:, 0]
    return places, index[places]


def _unique_and_inverse(along: RowMap) -> tuple[Tensor, Tensor]:
    return along.first_items(), along.read()


def _by_batch(held: VoxelSet | PointSet) -> tuple[Tensor, list[Tensor]]:
    return torch.arange(held.batch_size, device=held.device), held.batch_map.split()


class CoordinateManager:
    """Holds the coordinates of related tensors, and caches the maps between them."""

    def __init__(
        self,
        D: int = 0,
        num_threads: int = -1,
        coordinate_map_type: CoordinateMapType | None = None,
        allocator_type: GPUMemoryAllocatorType | None = None,
        minkowski_algorithm: MinkowskiAlgorithm | None = None,
    ) -> None:
        if not 1 <= D <= 7:
            raise ValueError(f"D, the number of spatial axes, must be 1 to 7, not {D}")
        self.D = D
        self.minkowski_algorithm = MinkowskiAlgorithm(minkowski_algorithm or 0)
        kind = None if coordinate_map_type is None else CoordinateMapType(coordinate_map_type).name.lower()
        allocator = _settings.gpu_allocator() if allocator_type is None else allocator_type
        self._store = KeyedStore(D, max(num_threads, 0), kind, allocator == GPUMemoryAllocatorType.PYTORCH)

    def _get_coordinate_map_key(self, key: "CoordinateMapKey | PerAxis") -> CoordinateMapKey:
        """A tensor stride stands for the oldest map that has it."""
        if isinstance(key, CoordinateMapKey):
            return key
        stride = per_axis(key, self.D, "tensor_stride")
        names = (voxels.name for voxels in self._store.voxel_sets.sets.values() if voxels.stride == stride)
        return CoordinateMapKey(*next(names, (stride, "")))

    def insert_and_map(
        self, coordinates: Tensor, tensor_stride: PerAxis = 1, string_id: str = ""
    ) -> tuple[CoordinateMapKey, tuple[Tensor, Tensor]]:
        """Adds the distinct rows. Also gives the first occurrence of each, and where each row went."""
        voxels, along = self._store.insert(
            coordinates, per_axis(tensor_stride, self.D, "tensor_stride"), string_id
        )
        return key_of(voxels), _unique_and_inverse(along)

    def insert_field(
        self, coordinates: Tensor, tensor_stride: PerAxis, string_id: str = ""
    ) -> CoordinateMapKey:
        stride = per_axis(tensor_stride, self.D, "tensor_stride")
        return key_of(self._store.insert_points(coordinates, stride, string_id))

    def field_to_sparse_insert_and_map(
        self,
        field_map_key: CoordinateMapKey,
        sparse_tensor_stride: PerAxis,
        sparse_tensor_string_id: str = "",
    ) -> tuple[CoordinateMapKey, tuple[Tensor, Tensor]]:
        stride = per_axis(sparse_tensor_stride, self.D, "sparse_tensor_stride")
        voxels, along = self._store.quantize(
            self._store.points(field_map_key), stride, sparse_tensor_string_id
        )
        return key_of(voxels), _unique_and_inverse(along)

    def exists_field_to_sparse(
        self, field_map_key: CoordinateMapKey, sparse_map_key: CoordinateMapKey
    ) -> bool:
        return sparse_map_key in self.field_to_sparse_keys(field_map_key)

    def field_to_sparse_keys(self, field_map_key: CoordinateMapKey) -> list[CoordinateMapKey]:
        return [key_of(voxels) for voxels, _ in self._store.points(field_map_key).voxel_maps.items()]

    def get_field_to_sparse_map(
        self, field_map_key: CoordinateMapKey, sparse_map_key: CoordinateMapKey
    ) -> tuple[Tensor, Tensor]:
        """The first point of each voxel that has one, and each point's voxel or -1."""
        along = self._store.points(field_map_key).locate(self._store.voxels(sparse_map_key))
        items, starts = along.grouped()
        return items[starts[:-1][starts[:-1] < starts[1:]]], along.read()

    def field_to_sparse_map(
        self, field_map_key: CoordinateMapKey, sparse_map_key: CoordinateMapKey
    ) -> tuple[Tensor, Tensor]:
        """For the points that lie in a voxel: that voxel, and the point."""
        along = self._store.points(field_map_key).locate(self._store.voxels(sparse_map_key))
        points, voxels = _pairs(along.read())
        return voxels, points

    def stride(
        self, coordinate_map_key: CoordinateMapKey, stride: PerAxis, string_id: str = ""
    ) -> CoordinateMapKey:
        voxels = self._store.voxels(coordinate_map_key)
        return key_of(self._store.strided(voxels, per_axis(stride, self.D, "stride"), string_id))

    @counts_batch_items
    def number_of_unique_batch_indices(self) -> int:
        """One more than the largest batch index: an item may have no rows."""
        store = self._store
        sizes = [voxels.batch_size for voxels in store.voxel_sets.sets.values()]
        sizes += [points.batch_size for points in store.point_sets.sets.values()]
        if not sizes:
            raise ValueError("the coordinate manager has no coordinates yet")
        return max(sizes)

    def origin(self) -> CoordinateMapKey:
        """The key of a globally pooled tensor."""
        return key_of(self._store.origin(self.number_of_unique_batch_indices()))

    def origin_field(self) -> CoordinateMapKey:
        return self.origin()

    @counts_rows
    def size(self, coordinate_map_key: CoordinateMapKey) -> int:
        store = self._store
        return (store.find(coordinate_map_key) or store.points(coordinate_map_key)).count

    def get_coordinates(self, coords_key_or_tensor_strides: "CoordinateMapKey | PerAxis") -> Tensor:
        return self._store.voxels(self._get_coordinate_map_key(coords_key_or_tensor_strides)).coordinates()

    def get_coordinate_field(self, coords_key_or_tensor_strides: "CoordinateMapKey | PerAxis") -> Tensor:
        return self._store.points(self._get_coordinate_map_key(coords_key_or_tensor_strides)).coordinates()

    def get_unique_coordinate_map_key(self, tensor_stride: PerAxis) -> CoordinateMapKey:
        stride = per_axis(tensor_stride, self.D, "tensor_stride")
        _, numbered = self._store.voxel_sets.fresh_name(stride, "")
        return CoordinateMapKey(stride, numbered.replace("#", "unique-"))

    def kernel_map(
        self,
        in_key: "CoordinateMapKey | PerAxis",
        out_key: "CoordinateMapKey | PerAxis",
        stride: PerAxis = 1,
        kernel_size: PerAxis = 3,
        dilation: PerAxis = 1,
        region_type: RegionType = RegionType.HYPER_CUBE,
        region_offset: Tensor | None = None,
        is_transpose: bool = False,
        is_pool: bool = False,
    ) -> dict[int, Tensor]:
        """For each offset that has pairs, int32 [2, pairs]: the input rows, then the output rows."""
        source, target = (self._store.voxels(self._get_coordinate_map_key(key)) for key in (in_key, out_key))
        kernel = KernelGenerator(
            kernel_size, stride, dilation, False, region_type, region_offset, dimension=self.D
        )
        shape = shape_of(kernel)
        table = source.kernel_map(target, shape.for_pooling() if is_pool else shape, is_transpose).read()
        maps = [torch.stack(_pairs(column)[::-1]).int() for column in table.long().unbind(1)]
        if is_pool and shape.region != Region.LIST and shape.size == shape.stride:
            maps = [torch.cat(maps, 1)]  # A cell has no offsets.
        return {offset: pairs for offset, pairs in enumerate(maps) if pairs.numel()}

    def get_kernel_map(self, *args: Any, **kwargs: Any) -> dict[int, Tensor]:
        warnings.warn("get_kernel_map is the old name of kernel_map", stacklevel=2)
        return self.kernel_map(*args, **kwargs)

    def origin_map(self, key: CoordinateMapKey) -> tuple[Tensor, list[Tensor]]:
        """The batch indices, and the rows of each."""
        return _by_batch(self._store.voxels(key))

    def origin_field_map(self, key: CoordinateMapKey) -> tuple[Tensor, list[Tensor]]:
        return _by_batch(self._store.points(key))

    def stride_map(self, in_key: CoordinateMapKey, stride_key: CoordinateMapKey) -> tuple[Tensor, Tensor]:
        """The rows of the first map that lie in a voxel of the second, and those voxels."""
        fine, coarse = self._store.voxels(in_key), self._store.voxels(stride_key)
        points = PointSet(fine.coordinates().double(), fine.name, fine.batch_size, self._store.context)
        return _pairs(points.locate(coarse).read())

    def union_map(self, in_keys: Sequence[CoordinateMapKey], out_key: CoordinateMapKey) -> list[Tensor]:
        """Sets `out_key` to the union. For each input, int64 [2, N]: its rows, then theirs in the union."""
        sets = [self._store.voxels(key) for key in in_keys]
        merged = self._store.union(sets)
        out_key._hold(merged)
        return [torch.stack(_pairs(voxels.match(merged).read())) for voxels in sets]

    def interpolation_map_weight(
        self, key: CoordinateMapKey, samples: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For each corner that is present: its row, its sample and its weight."""
        voxels = self._store.voxels(key)
        along = interpolation_map(voxels, samples)
        places, rows = _pairs(along.read().flatten())
        weights = corner_weights(samples, voxels.stride).flatten()[places]
        return rows.int(), (places // along.corners).int(), weights.to(samples.dtype)

    def __copy__(self) -> "CoordinateManager":
        """Coordinates never change, so copies of tensors, and of what holds them, share their manager."""
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "CoordinateManager":
        return self

    def __repr__(self) -> str:
        sets = self._store.voxel_sets.sets.values()
        lines = "".join(f"  {key_of(voxels)}: {voxels.count} rows\n" for voxels in sets)
        return f"{type(self).__name__}(D={self.D}, device={self._store.device}\n{lines})"


def manager_for(
    dimension: int, allocator_type: GPUMemoryAllocatorType | None, algorithm: MinkowskiAlgorithm | None
) -> CoordinateManager:
    """The manager of a tensor that was given none."""
    shared = _settings.sparse_tensor_operation_mode() == SparseTensorOperationMode.SHARE_COORDINATE_MANAGER
    manager = _settings.global_coordinate_manager() if shared else None
    if manager is None:
        manager = CoordinateManager(dimension, allocator_type=allocator_type, minkowski_algorithm=algorithm)
        if shared:
            _settings.set_global_coordinate_manager(manager)
    return manager
