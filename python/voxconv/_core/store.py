"""The sets of related tensors: how they are made, named and found again."""

from collections.abc import Callable, Sequence
from itertools import count
from math import gcd
from typing import Any, Generic, TypeVar
from weakref import ref

import torch

from .. import _native
from .building import building
from .caches import capture_on
from .context import context_for
from .deferred import current_tape
from .integers import INT32, as_int32
from .maps import Axes, DenseGrid, KernelShape, RowMap, VoxelGrid
from .observed import observed, refuse_tracing
from .ops.dense import as_planes
from .profiling import named
from .sets import Described, Name, PointSet, VoxelSet, ascending
from .weak import WeakValues

_Set = TypeVar("_Set", VoxelSet, PointSet)
_serials = count(1)  # for all stores, so that a name from one finds nothing in another


class Restored(str):
    """The string id of a set that is made again. It keeps its number, so that its name stays good."""


class Registry(Generic[_Set]):
    """Sets by name. One with the name that it asked for stays; a numbered one lives while in use."""

    def __init__(self) -> None:
        self.sets: WeakValues[Name, _Set] = WeakValues()
        self.named: list[_Set] = []

    def fresh_name(self, stride: Axes, string_id: str) -> Name:
        names = ((stride, f"{string_id.partition('#')[0]}#{serial}") for serial in _serials)
        return next(name for name in names if name not in self.sets)  # A pickle brings numbers of its own.

    def name_for(self, stride: Axes, string_id: str) -> Name:
        """A string id with "#" always gets a new number, so that a name is never used twice."""
        taken = ("#" in string_id and not isinstance(string_id, Restored)) or (stride, string_id) in self.sets
        return self.fresh_name(stride, string_id) if taken else (stride, str(string_id))

    def add(self, held: _Set) -> _Set:
        self.sets[held.name] = held
        if "#" not in held.name[1]:
            self.named.append(held)
        return held


def _batch_size(batch: torch.Tensor) -> int:
    if not len(batch):
        return 0
    largest = batch.max().item()
    if not largest < INT32.max:  # NaN too
        raise ValueError(f"a batch index is {largest}, but must be below {INT32.max}")
    return max(int(largest), 0) + 1  # The library names a negative one.


class Store(Described):
    """Its device is that of the first coordinates."""

    used_history = False
    """Whether a layer has chosen its output in a way that the sets of earlier layers could have changed."""

    def __init__(self, dims: int, threads: int, device_type: str | None, torch_memory: bool) -> None:
        self.dims = dims
        self.device: torch.device | None = None
        self._voxel_sets: Registry[VoxelSet] = Registry()
        self._promises: list[Callable[[Store], None]] = []
        self.point_sets: Registry[PointSet] = Registry()
        self.device_type = device_type
        self._settings = threads, torch_memory
        self._origins: dict[int, VoxelSet] = {}

    @property
    def voxel_sets(self) -> Registry[VoxelSet]:
        if self._promises:
            self._keep_promises()
        return self._voxel_sets

    def promise(self, make: Callable[["Store"], None]) -> None:
        """Puts off making some sets until one is looked for or added."""
        self._promises.append(make)

    def _keep_promises(self) -> None:
        promises, self._promises = self._promises, []
        for make in promises:
            make(self)

    def description(self) -> dict[str, Any]:
        return {"dims": self.dims, "threads": self._settings[0], "torch_memory": self._settings[1]}

    def open(self, device: torch.device) -> _native.Manager:
        refuse_tracing()
        if self.device is None and self.device_type in (None, device.type):
            self.context = context_for(device, *self._settings)
            self._handle = _native.manager_create(self.context, self.dims)
            self.device = device
        if device != self.device:
            raise ValueError(
                f"the coordinates are on {device}, but their manager is on {self.device or self.device_type}"
            )
        return self._handle

    def _check(self, coordinates: torch.Tensor) -> _native.Manager:
        if not isinstance(coordinates, torch.Tensor):
            raise TypeError(f"coordinates must be a torch.Tensor, not {type(coordinates).__name__}")
        if coordinates.shape[1:] != (1 + self.dims,):
            raise ValueError(
                f"coordinates must be [N, {1 + self.dims}], batch index first, for a manager of {self.dims} "
                f"axes, not {list(coordinates.shape)}"
            )
        return self.open(coordinates.device)

    def add(
        self,
        handle: _native.Coords,
        stride: Axes,
        string_id: str = "",
        source: VoxelSet | None = None,
        strided: bool = False,
        aligned: bool = True,
    ) -> VoxelSet:
        """Waits for the set's count, and so raises the faults in its data."""
        assert self.device is not None
        if capture_on(self.device):
            raise RuntimeError(
                "new coordinates cannot be made in a CUDA graph, since their number must reach the host; run "
                "the model once on the same input before the capture"
            )
        name = self.voxel_sets.name_for(stride, string_id)
        return self.voxel_sets.add(VoxelSet(handle, name, self.device, source, strided, aligned))

    @building("unique")
    def add_rows(
        self,
        rows: torch.Tensor,
        batch_size: int | None,
        stride: Axes,
        string_id: str,
        source: VoxelSet | None = None,
    ) -> tuple[VoxelSet, _native.RowMap]:
        """With no `batch_size`, it is the least that the rows need."""
        if min(stride) < 1 and any(stride):  # All 0 marks one row for each batch item.
            raise ValueError(f"tensor_stride must be positive, not {list(stride)}")
        aligned = max(stride) <= 1 or not (rows[:, 1:] % rows.new_tensor(stride)).any()
        lattice = stride if aligned and any(stride) else (1,) * self.dims
        most = INT32.max if batch_size is None else batch_size
        handle, merged = _native.coords_unique(self._handle, rows, most, lattice)
        if batch_size is None:
            _native.fit_batch_size(handle)
        return self.add(handle, stride, string_id, source, aligned=aligned), merged

    @observed
    def insert(
        self, coordinates: torch.Tensor, stride: Axes, string_id: str = "", batch_size: int | None = None
    ) -> tuple[VoxelSet, RowMap]:
        """The distinct rows, and where each row went."""
        self._check(coordinates)
        rows = as_int32(coordinates)
        voxels, merged = self.add_rows(rows, batch_size, stride, string_id)
        return voxels, RowMap(merged, len(rows), voxels.count, voxels.device)

    @observed
    def insert_points(
        self, coordinates: torch.Tensor, stride: Axes, string_id: str = "", batch_size: int = 0
    ) -> PointSet:
        self._check(coordinates)
        dtype = torch.float32 if coordinates.dtype == torch.float32 else torch.float64
        rows = coordinates.to(dtype, copy=True)
        name = self.point_sets.name_for(stride, string_id)
        return self.point_sets.add(PointSet(rows, name, batch_size or _batch_size(rows[:, 0]), self.context))

    @observed
    @building("voxelize")
    def quantize(self, points: PointSet, stride: Axes, string_id: str = "") -> tuple[VoxelSet, RowMap]:
        """The voxels that hold the points."""
        made = _native.voxelize(
            self._handle, points.positions, points.batch, VoxelGrid(), points.batch_size, stride
        )
        voxels, along = self._add_from_points(points, *made, stride, string_id, 1)
        points.voxel_maps[voxels] = along
        return voxels, along

    @building("voxelize")
    def voxelize(
        self, positions: torch.Tensor, batch: torch.Tensor | None, batch_size: int, grid: VoxelGrid
    ) -> tuple[VoxelSet, RowMap]:
        """The voxels of a grid that hold `positions` [N, D or more], and each point's voxel, if any."""
        stride = (1,) * self.dims
        handle, along = _native.voxelize(
            self.open(positions.device), positions, batch, grid, batch_size, stride
        )
        voxels = self.add(handle, stride)
        return voxels, RowMap(along, len(positions), voxels.count, voxels.device)

    @observed
    @building("splat")
    def splat(self, points: PointSet) -> tuple[VoxelSet, RowMap]:
        """The corners around the points."""
        stride = (1,) * self.dims
        made = _native.coords_splat(
            self._handle, points.positions, points.batch, VoxelGrid(), points.batch_size, stride
        )
        return self._add_from_points(points, *made, stride, "", 1 << self.dims)

    def _add_from_points(
        self,
        points: PointSet,
        handle: _native.Coords,
        along: _native.RowMap,
        stride: Axes,
        string_id: str,
        corners: int,
    ) -> tuple[VoxelSet, RowMap]:
        voxels = self.add(handle, stride, string_id)
        return voxels, RowMap(along, points.count, voxels.count, voxels.device, corners)

    @observed
    def as_points(self, voxels: VoxelSet, merged: RowMap) -> PointSet:
        """The rows that `insert()` made a set from, as points."""
        return self.insert_points(voxels.coordinates()[merged.read()], (1,) * self.dims, "sliced#")

    @building("occupied")
    def occupied(self, dense: torch.Tensor, grid: DenseGrid) -> VoxelSet:
        """The cells of an array [B, C, X1..XD] in which some channel is not 0."""
        return self.add(_native.coords_from_dense(self.open(dense.device), grid, as_planes(dense)), grid.step)

    def origin(self, batch_size: int) -> VoxelSet:
        """The rows (b, 0..0) of global pooling, at tensor stride 0."""
        if batch_size not in self._origins:
            rows = torch.zeros((batch_size, 1 + self.dims), dtype=torch.int32, device=self.device)
            rows[:, 0] = torch.arange(batch_size, device=self.device)
            self._origins[batch_size], _ = self.insert(rows, (0,) * self.dims)
        return self._origins[batch_size]

    def strided(self, voxels: VoxelSet, factors: Axes, string_id: str = "") -> VoxelSet:
        stride = output_stride(voxels, factors, False)
        if self._promises:
            self._keep_promises()
        if found := voxels.level(stride):
            return found
        tape = current_tape()
        handle = named("stride", tape.stride if tape else _native.coords_stride)(
            voxels.handle, factors if voxels.aligned else stride
        )
        return self.add(handle, stride, string_id or voxels.name[1], voxels, True)

    @observed
    def reached(self, voxels: VoxelSet, shape: KernelShape, transposed: bool) -> VoxelSet:
        """Every output that the kernel connects to some row."""
        found = voxels.reached.get((shape, transposed))
        if found is None:
            stride = output_stride(voxels, shape.stride, transposed)
            derive = _native.coords_generate if transposed else _native.coords_expand
            handle = named("generate" if transposed else "expand", derive)(
                voxels.handle, voxels.for_library(shape, transposed)
            )
            found = self.add(handle, stride, "", voxels, aligned=voxels.aligned or not transposed)
            _native.shrink_set(handle)  # It has room for all that the kernel could have reached.
            voxels.reached[shape, transposed] = found
        return found

    @observed
    @building("sort")
    def sorted(self, voxels: VoxelSet) -> VoxelSet:
        """The same rows in ascending order, by batch index and then axis by axis."""
        if voxels.ordered and (found := voxels.ordered()):
            return found
        rows = voxels.coordinates()
        made, _ = self.add_rows(rows[ascending(rows)], voxels.batch_size, voxels.stride, "sorted#")
        made.unordered, voxels.ordered = voxels, ref(made)
        return made

    @observed
    @building("prune")
    def pruned(self, voxels: VoxelSet, mask: torch.Tensor) -> tuple[VoxelSet, RowMap]:
        """The rows where the bool `mask` is set, and the map that gathers them."""
        refuse_tracing()
        handle, along = _native.coords_prune(voxels.handle, mask.view(torch.uint8))
        kept = self.add(handle, voxels.stride, "pruned#", voxels, aligned=voxels.aligned)
        return kept, RowMap(along, kept.count, voxels.count, voxels.device)

    @observed
    @building("union")
    def union(self, sets: Sequence[VoxelSet]) -> VoxelSet:
        """Its tensor stride is the largest that divides all of theirs."""
        stride = tuple(map(gcd, *(s.stride for s in sets)))
        if all(s.stride == stride and s.aligned for s in sets):
            return self.add(_native.coords_union([s.handle for s in sets]), stride, "merged#", sets[0])
        rows, batch_size = torch.cat([s.coordinates() for s in sets]), max(s.batch_size for s in sets)
        return self.add_rows(rows, batch_size, stride, "merged#", sets[0])[0]


def output_stride(voxels: VoxelSet, factors: Axes, transposed: bool) -> Axes:
    if not transposed:
        return tuple(map(int.__mul__, voxels.stride, factors))
    if any(map(int.__mod__, voxels.stride, factors)):
        raise ValueError(
            f"the transposed stride {list(factors)} does not divide the tensor stride {list(voxels.stride)}"
        )
    return tuple(map(int.__floordiv__, voxels.stride, factors))
