"""MinkowskiEngine's rules for a store: the set that a key names, and the one that a layer writes to."""

from .._core.maps import KernelShape
from .._core.sets import PointSet, VoxelSet
from .._core.store import Store, output_stride
from ._key import CoordinateMapKey


class KeyedStore(Store):
    def find(self, key: CoordinateMapKey) -> VoxelSet | None:
        return self.voxel_sets.sets.get(key._required_name())

    def voxels(self, key: CoordinateMapKey) -> VoxelSet:
        found = self.find(key)
        if found is None:
            raise ValueError(f"the coordinate manager has no map for {key}")
        return found

    def points(self, key: CoordinateMapKey) -> PointSet:
        found = self.point_sets.sets.get(key._required_name())
        if found is None:
            raise ValueError(f"the coordinate manager has no field for {key}")
        return found

    def output(self, voxels: VoxelSet, shape: KernelShape, transposed: bool, expand: bool) -> VoxelSet:
        """Where a layer writes when it is given no coordinates."""
        if not expand:
            if not transposed:
                return voxels if max(shape.stride) == 1 else self.strided(voxels, shape.stride)
            stride = output_stride(voxels, shape.stride, True)
            base = voxels.base_with_level(stride)
            self.used_history |= base is None or stride == voxels.stride
            if base:
                return base.level(stride) or self.strided(
                    base, tuple(map(int.__floordiv__, stride, base.stride))
                )
            if unnamed := self.voxel_sets.sets.get((stride, "")):
                return unnamed
        return self.reached(voxels, shape, transposed)
