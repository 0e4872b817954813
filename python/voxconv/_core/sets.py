"""What features have a row for: a set of voxels, or of points. Each caches the maps that start at it."""

from collections import OrderedDict
from collections.abc import Iterable
from operator import floordiv, le, mul
from typing import Any
from weakref import ref

import torch

from .. import _native
from .building import building, unwrapped
from .caches import DeviceCache, cached_on_device, capture_on
from .context import context_for
from .maps import Axes, KernelMap, KernelShape, Reduction, Region, RowMap
from .observed import observed, refuse_tracing
from .profiling import named
from .weak import WeakKeys, WeakValues

Name = tuple[Axes, str]
_GONE: Any = ref(set())  # a level that nothing holds, and that is made again when it is needed
_MAX_DIMS = 7


class Described:
    """Is pickled as its description, from which transfer.py makes it again."""

    def description(self) -> dict[str, Any]:
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        items = [(k, v.detach() if torch.is_tensor(v) else v) for k, v in self.description().items()]
        return OrderedDict, (), None, None, iter(items)


class VoxelSet(Described):
    """A coordinate set with its fetched count.

    A set holds the one that it was strided from, and those that a transposed layer may return to.
    Nothing holds a later set but its users and the store. So there is no cycle and no growing chain, and GPU
    memory goes back as soon as the last tensor does.

    Coordinates may miss the multiples of their tensor stride. The library holds such a set,
    which is not `aligned`, at stride 1, and kernels are stretched to match.
    """

    reduction: Reduction | None = None
    """How the features of each voxel's rows or points were merged, if the set was made from such."""
    ordered: "ref[VoxelSet] | None" = None
    """Its sorted twin, which holds it as `unordered`."""
    unordered: "VoxelSet | None" = None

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
        self.homes: dict[Axes, VoxelSet] = {}
        if source is not None:
            strides = [*source.homes, *source.levels]
            homes = {s: source.base_with_level(s) for s in strides if all(map(le, s, self.stride))}
            self.homes = {s: base for s, base in homes.items() if base and not (strided and s == self.stride)}
        self.base: VoxelSet | None = (source.base or source) if source and strided else None
        # The strides of one base set, by tensor stride. Striding by 2 twice and by 4 once give the same rows.
        self.levels: dict[Axes, ref[VoxelSet]] = self.base.levels if self.base else {}
        self.levels[self.stride] = ref(self)
        self.reached: WeakValues[tuple[KernelShape, bool], VoxelSet] = WeakValues()
        self._kernel_maps: DeviceCache[tuple[int, int, KernelShape, bool], KernelMap] = DeviceCache()

    @observed
    @building("read_coordinates")
    def coordinates(self) -> torch.Tensor:
        """A copy of the rows."""
        rows = torch.empty((self.count, 1 + len(self.stride)), dtype=torch.int32, device=self.device)
        _native.coords_read(self.handle, rows)
        return rows

    def description(self) -> dict[str, Any]:
        return {
            "stride": self.stride,
            "id": self.name[1],
            "batch_size": self.batch_size,
            "coordinates": None if self._strided_from else self.coordinates(),
            "strided_from": self._strided_from,
            "homes": self.homes,
            "levels": list(self.levels),
            "reduction": None if self.reduction is None else int(self.reduction),
        }

    @cached_on_device
    def batch_map(self) -> RowMap:
        handle = named("batch_map", _native.rowmap_batch)(self.handle)
        return RowMap(handle, self.count, self.batch_size, self.device)

    @observed
    def kernel_map(self, target: "VoxelSet", shape: KernelShape, transposed: bool) -> KernelMap:
        # With the younger set, since a map keeps both alive in the library.
        cache = (self if self.id > target.id else target)._kernel_maps
        key = (self.id, target.id, shape, transposed)
        pairs = cache.get(key)
        if pairs is not None:
            return pairs
        made = cache.for_now(self.device)
        if key not in made:
            window = self.for_library(shape, transposed, target.aligned)
            handle = named("kernel_map", _native.kmap_create)(self.handle, target.handle, window, transposed)
            made[key] = KernelMap(handle, target.count, self.device)
        return made[key]

    @observed
    @building("match")
    def match(self, other: "VoxelSet") -> RowMap:
        """Sends each row to the row of `other` with the same coordinates."""
        return RowMap(_native.rowmap_match(self.handle, other.handle), self.count, other.count, self.device)

    @observed
    def match_equal(self, other: "VoxelSet") -> RowMap | None:
        """`match()`, if the two have the same coordinates."""
        if (self.count, self.stride) != (other.count, other.stride):
            return None
        along = self.match(other)
        return None if (along.read() < 0).any() else along

    @building("find")
    def find(self, rows: torch.Tensor) -> RowMap:
        """Sends each of the int32 `rows` [N, 1 + D] to the row that equals it, if any."""
        refuse_tracing()
        return RowMap(_native.rowmap_find(self.handle, rows), len(rows), self.count, self.device)

    def as_shown(self) -> "VoxelSet":
        """A set that has been sorted reaches the user only so."""
        return (self.ordered and self.ordered()) or self

    def level(self, stride: Axes) -> "VoxelSet | None":
        return self.levels[stride]() if stride in self.levels else None

    def note_levels(self, strides: Iterable[Axes]) -> None:
        """For a set that is made again: a transposed layer may return to these, as it could before."""
        for stride in strides:
            self.levels.setdefault(stride, _GONE)

    def base_with_level(self, stride: Axes) -> "VoxelSet | None":
        """The ancestor whose level at this tensor stride a transposed layer writes to."""
        own = (self.base or self) if stride in self.levels else None
        home = self.homes.get(stride)
        return (home or own) if stride == self.stride else (own or home)

    def for_library(self, shape: KernelShape, transposed: bool, target_aligned: bool = True) -> KernelShape:
        """`shape`, as it must be for the stride at which the library holds this set."""
        cell = shape.region == Region.PADDED  # of a pooling, which takes all that lies in it
        if self.aligned and (target_aligned or not (cell and transposed)):
            return shape
        if cell and any((*shape.padding, *shape.extent, max(shape.dilation) - 1)):
            raise ValueError("a padded kernel needs coordinates that are multiples of their tensor stride")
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


class PointSet(Described):
    """Float coordinates [N, 1 + D]. `rows` keeps their place in autograd's graph."""

    def __init__(
        self, coordinates: torch.Tensor, name: Name, batch_size: int, context: _native.Context
    ) -> None:
        self.rows = coordinates
        self.name = name
        self.stride = name[0]
        self.device = coordinates.device
        self.count = len(coordinates)
        self.batch_size = batch_size
        self.positions = unwrapped(coordinates.detach()[:, 1:])
        self.batch = unwrapped(coordinates[:, 0].int())
        self._context = context
        # Where the points lie in each set that they were quantised to or looked up in.
        self.voxel_maps: WeakKeys[VoxelSet, RowMap] = WeakKeys()

    @observed
    def coordinates(self) -> torch.Tensor:
        return self.rows.clone()

    def description(self) -> dict[str, Any]:
        return {
            "stride": self.stride,
            "id": self.name[1],
            "batch_size": self.batch_size,
            "coordinates": self.rows,
        }

    @cached_on_device
    def batch_map(self) -> RowMap:
        return RowMap.from_index(self._context, self.batch, self.batch_size)

    def locate(self, voxels: VoxelSet) -> RowMap:
        """Sends each point to the voxel that holds it, if any."""
        along = self.voxel_maps.get(voxels)
        if along is None:
            handle = named("locate", _native.rowmap_locate)(voxels.lattice(), self.positions, self.batch)
            along = RowMap(handle, self.count, voxels.count, self.device)
            if not capture_on(self.device):
                self.voxel_maps[voxels] = along
        return along


@observed
@building("interpolation_map")
def interpolation_map(voxels: VoxelSet, points: torch.Tensor) -> RowMap:
    """Sends each of the float `points` [N, 1 + D] to the corners around it, with their weights."""
    refuse_tracing()
    dims = len(voxels.stride)
    if points.shape[1:] != (1 + dims,):
        raise ValueError(f"the points must be [N, {1 + dims}], batch index first, not {list(points.shape)}")
    points = points.detach() if points.dtype == torch.float32 else points.detach().double()
    handle = _native.rowmap_interpolate(voxels.lattice(), points[:, 1:], points[:, 0].int())
    return RowMap(handle, len(points), voxels.count, voxels.device, 1 << dims)


def batch_item_map(context: _native.Context, local: VoxelSet, pooled: VoxelSet) -> RowMap:
    """Sends each local row to the pooled row with its batch index."""
    if pooled.device != local.device:
        raise ValueError(f"the input is on {local.device}, but the global tensor on {pooled.device}")
    items, batch = pooled.batch_map.read(), local.batch_map.read()
    if len(items.unique()) != len(items):
        raise ValueError("the global tensor must have one row for each batch item, but has more for some")
    row_of = items.new_full((max(local.batch_size, pooled.batch_size),), -1)
    row_of[items] = torch.arange(len(items), device=items.device)
    index = row_of[batch]
    if len(lacking := batch[index < 0]):
        raise ValueError(f"the global tensor has no row for batch item {lacking[0].item()}")
    return RowMap.from_index(context, index, pooled.count)


@building("unique")
def distinct_rows(cells: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """int64: the first row of each distinct one, ascending, and which of those each row equals."""
    refuse_tracing()
    count, dims = cells.shape
    if dims > _MAX_DIMS:  # One column of numbers stands for as many columns as a set can have.
        numbers = distinct_rows(cells[:, :_MAX_DIMS])[1].int()
        return distinct_rows(torch.cat((numbers[:, None], cells[:, _MAX_DIMS:]), 1))
    manager = _native.manager_create(context_for(cells.device), dims)
    rows = torch.cat((cells.new_zeros((count, 1)), cells), 1)
    voxels, merged = _native.coords_unique(manager, rows, 1, (1,) * dims)
    along = RowMap(merged, count, _native.coords_count(voxels), cells.device)
    return along.first_items(), along.read()


def ascending(rows: torch.Tensor) -> torch.Tensor:
    """The stable order of int32 rows by their first column, then their second, and so on."""
    wide = rows.long()
    order = None
    for end in range(rows.shape[1], 0, -2):
        keys = wide[:, end - 1] + (wide[:, end - 2] << 32) if end > 1 else wide[:, 0]
        order = keys.argsort(stable=True) if order is None else order[keys[order].argsort(stable=True)]
    assert order is not None
    return order


def check_fit(features: torch.Tensor, rows: int, device: torch.device) -> None:
    if features.shape[0] != rows:
        raise ValueError(f"there are {features.shape[0]} rows of features, but {rows} of coordinates")
    if features.device != device:
        raise ValueError(f"the features are on {features.device}, but the coordinates on {device}")
