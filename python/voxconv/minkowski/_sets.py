"""What a key names: a set of voxels, or the points of a field."""

from functools import cached_property
from operator import floordiv, le, mul
from weakref import WeakKeyDictionary, WeakValueDictionary, ref

import torch

from .. import _native
from .._maps import Axes, KernelMap, Region, RowMap, Shape
from .._observed import observed

Name = tuple[Axes, str]


class VoxelSet:
    """A coordinate set with its fetched count.

    A set holds the one that it was strided from, and those that a transposed layer may return to.
    Nothing holds a later set but keys and the manager. So there is no cycle and no growing chain, and GPU
    memory goes back as soon as the last tensor does.

    MinkowskiEngine lets coordinates miss the multiples of their tensor stride. The library holds such a set,
    which is not `aligned`, at stride 1, and kernels are stretched to match.
    """

    def __init__(
        self,
        handle: _native.Coords,
        name: Name,
        device: torch.device,
        source: "VoxelSet | None",
        strided: bool,
        aligned: bool,
    ) -> None:
        self.handle = handle
        self.aligned = aligned or max(name[0]) == 1
        self.name = name
        self.stride = name[0]
        self.device = device
        self.count = _native.coords_count(handle)
        self.id, self.batch_size, self.non_finite = _native.coords_get_info(handle)
        self._strided_from = source if strided else None
        # For each tensor stride up to its own, the base set that a transposed layer returns to a level of.
        self._homes: dict[Axes, VoxelSet] = {}
        if source is not None:
            strides = [*source._homes, *source.levels]
            homes = {s: source.base_with_level(s) for s in strides if all(map(le, s, self.stride))}
            self._homes = {
                s: base for s, base in homes.items() if base and not (strided and s == self.stride)
            }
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
            window = self.for_library(shape, transposed, target.aligned)
            handle = _native.kmap_create(self.handle, target.handle, window, transposed)
            pairs = cache[key] = KernelMap(handle, target.count, self.device)
        return pairs

    @observed
    def match(self, other: "VoxelSet") -> RowMap:
        """Sends each row to the row of `other` with the same coordinates."""
        return RowMap(_native.rowmap_match(self.handle, other.handle), self.count, other.count, self.device)

    def level(self, stride: Axes) -> "VoxelSet | None":
        return self.levels[stride]() if stride in self.levels else None

    def base_with_level(self, stride: Axes) -> "VoxelSet | None":
        """The ancestor whose level at this tensor stride a transposed layer writes to."""
        own = (self.base or self) if stride in self.levels else None
        home = self._homes.get(stride)
        return (home or own) if stride == self.stride else (own or home)

    def for_library(self, shape: Shape, transposed: bool, target_aligned: bool = True) -> Shape:
        """`shape`, as it must be for the stride at which the library holds this set."""
        cell = shape.region == Region.PADDED  # of a pooling, which takes all that lies in it
        if self.aligned and (target_aligned or not (cell and transposed)):
            return shape
        ones = (1,) * len(self.stride)
        unit = tuple(map(floordiv, self.stride, shape.stride)) if transposed else self.stride
        stride = (
            (self.stride if self.aligned else ones) if transposed else tuple(map(mul, unit, shape.stride))
        )
        if cell:
            return shape._replace(size=tuple(map(mul, unit, shape.size)), stride=stride)
        return shape._replace(dilation=tuple(map(mul, unit, shape.dilation)), stride=stride)

    def lattice(self) -> _native.Coords:
        """The handle, for work that has no meaning unless each voxel is a cell of the tensor stride."""
        if not self.aligned:
            raise ValueError(
                f"this needs coordinates that are multiples of their tensor stride {list(self.stride)}"
            )
        return self.handle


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
            handle = _native.rowmap_locate(voxels.lattice(), self.positions, self.batch)
            self.voxel_maps[voxels] = RowMap(handle, self.count, voxels.count, self.device)
        return self.voxel_maps[voxels]


def interpolation_map(voxels: VoxelSet, points: torch.Tensor) -> RowMap:
    """Sends each of the float `points` [N, 1 + D] to the corners around it, with their weights."""
    dims = len(voxels.stride)
    if points.shape[1:] != (1 + dims,):
        raise ValueError(f"the points must be [N, {1 + dims}], batch index first, not {list(points.shape)}")
    points = points.detach() if points.dtype == torch.float32 else points.detach().double()
    handle = _native.rowmap_interpolate(voxels.lattice(), points[:, 1:], points[:, 0].int())
    return RowMap(handle, len(points), voxels.count, voxels.device, 1 << dims)
