"""What a key names: a set of voxels, or the points of a field."""

from functools import cached_property
from weakref import WeakKeyDictionary, WeakValueDictionary, ref

import torch

from .. import _native
from .._maps import Axes, KernelMap, RowMap, Shape
from .._observed import observed

Name = tuple[Axes, str]


class VoxelSet:
    """A coordinate set with its fetched count.

    A set holds the one that it came from, and nothing holds a later set but keys and the manager. So there is
    no cycle, and GPU memory goes back as soon as the last tensor does.
    """

    def __init__(
        self,
        handle: _native.Coords,
        name: Name,
        device: torch.device,
        source: "VoxelSet | None",
        strided: bool,
    ) -> None:
        self.handle = handle
        self.name = name
        self.stride = name[0]
        self.device = device
        self.count = _native.coords_count(handle)
        self.id, self.batch_size, self.non_finite = _native.coords_get_info(handle)
        self.source = source
        self.base: VoxelSet | None = (source.base or source) if source and strided else None
        # The strides of one base set, by tensor stride. Striding by 2 twice and by 4 once give the same rows.
        self.levels: dict[Axes, ref[VoxelSet]] = self.base.levels if self.base else {}
        self.levels[self.stride] = ref(self)
        self.reached: WeakValueDictionary[tuple[Shape, bool], VoxelSet] = WeakValueDictionary()
        self._kernel_maps: dict[tuple[int, int, Shape, bool], KernelMap] = {}

    @observed
    def coordinates(self) -> torch.Tensor:
        """A copy of the rows."""
        rows = torch.empty((self.count, 1 + len(self.stride)), dtype=torch.int32, device=self.device)
        _native.coords_read(self.handle, rows)
        return rows

    @cached_property
    def batch_map(self) -> RowMap:
        return RowMap(_native.rowmap_batch(self.handle), self.count, self.batch_size, self.device)

    @observed
    def kernel_map(self, target: "VoxelSet", shape: Shape, transposed: bool) -> KernelMap:
        # With the younger set, since a map keeps both alive in the library.
        cache = (self if self.id > target.id else target)._kernel_maps
        key = (self.id, target.id, shape, transposed)
        pairs = cache.get(key)
        if pairs is None:
            handle = _native.kmap_create(self.handle, target.handle, shape, transposed)
            pairs = cache[key] = KernelMap(handle, target.count, self.device)
        return pairs

    @observed
    def match(self, other: "VoxelSet") -> RowMap:
        """Sends each row to the row of `other` with the same coordinates."""
        return RowMap(_native.rowmap_match(self.handle, other.handle), self.count, other.count, self.device)

    def level(self, stride: Axes) -> "VoxelSet | None":
        return self.levels[stride]() if stride in self.levels else None

    def base_with_level(self, stride: Axes) -> "VoxelSet | None":
        """The nearest of this set's ancestors that has this tensor stride, or was ever strided to it."""
        voxels: VoxelSet | None = self
        while voxels is not None and stride not in voxels.levels:
            voxels = voxels.source
        return voxels and (voxels.base or voxels)


class PointSet:
    """The float coordinates [N, 1 + D] of a field."""

    def __init__(
        self, coordinates: torch.Tensor, name: Name, batch_size: int, context: _native.Context
    ) -> None:
        self.rows = coordinates
        self.name = name
        self.stride = name[0]
        self.device = coordinates.device
        self.count = len(coordinates)
        self.batch_size = batch_size
        self.positions = coordinates[:, 1:]
        self.batch = coordinates[:, 0].int()
        self._context = context
        # Where the points lie in each set that they were quantised to or looked up in.
        self.voxel_maps: WeakKeyDictionary[VoxelSet, RowMap] = WeakKeyDictionary()

    @observed
    def coordinates(self) -> torch.Tensor:
        return self.rows.clone()

    @cached_property
    def batch_map(self) -> RowMap:
        return RowMap.from_index(self._context, self.batch, self.batch_size)

    def locate(self, voxels: VoxelSet) -> RowMap:
        """Sends each point to the voxel that holds it, if any."""
        if voxels not in self.voxel_maps:
            handle = _native.rowmap_locate(voxels.handle, self.positions, self.batch)
            self.voxel_maps[voxels] = RowMap(handle, self.count, voxels.count, self.device)
        return self.voxel_maps[voxels]


def interpolation_map(voxels: VoxelSet, points: torch.Tensor) -> RowMap:
    """Sends each of the float `points` [N, 1 + D] to the corners around it, with their weights."""
    dims = len(voxels.stride)
    if points.shape[1:] != (1 + dims,):
        raise ValueError(f"the points must be [N, {1 + dims}], batch index first, not {list(points.shape)}")
    points = points.detach() if points.dtype == torch.float32 else points.detach().double()
    handle = _native.rowmap_interpolate(voxels.handle, points[:, 1:], points[:, 0].int())
    return RowMap(handle, len(points), voxels.count, voxels.device, 1 << dims)
