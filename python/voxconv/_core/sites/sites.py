"""The active sites of a tensor: a set of voxels, and the voxel of each row."""

from collections.abc import Callable, Sequence
from functools import reduce as fold
from typing import Any, TypeAlias

import torch
from torch import Tensor

from ... import _native
from ..building import building
from ..maps import Axes, KernelMap, KernelShape, Reduction, Region, RowMap
from ..ops.dense import dense_array
from ..ops.rows import add_on_union, gather, merge, reduce
from ..sets import VoxelSet
from ..store import Store

Route: TypeAlias = tuple[tuple[Callable[..., "Sites"], tuple[Any, ...]], ...]
"""The calls that lead to some sites from the first of their store."""


class _UnnamedStore(Store):
    """No layer asks it for a set by name, so it keeps none alive."""

    def add(
        self, handle: _native.Coords, stride: Axes, string_id: str = "", *args: Any, **kwargs: Any
    ) -> VoxelSet:
        return super().add(handle, stride, "#", *args, **kwargs)


def padded(size: Axes, stride: Axes, padding: Axes, dilation: Axes = (), extent: Axes = ()) -> KernelShape:
    return KernelShape(Region.PADDED, size, stride, dilation or (1,) * len(size), (), padding, extent)


class Sites:
    """It never changes. `copies` sends each row to its voxel, and is None if the rows are the voxels."""

    __slots__ = ("copies", "count", "route", "store", "voxels")

    def __init__(self, store: Store, voxels: VoxelSet, copies: RowMap | None, route: Route | None) -> None:
        self.store, self.voxels, self.copies, self.route = store, voxels, copies, route
        self.count = copies.items if copies else voxels.count

    @staticmethod
    def of(rows: Tensor, stride: Axes, store: Store | None = None) -> "Sites":
        """`rows` are as a set has them: batch index first, and not divided by the tensor stride."""
        home = store or _UnnamedStore(len(stride), 0, None, True)
        voxels, along = home.insert(rows, stride)
        return Sites(home, voxels, along if voxels.count < along.items else None, None if store else ())

    def _then(self, voxels: VoxelSet, step: Callable[..., "Sites"], *args: Any) -> "Sites":
        return Sites(self.store, voxels, None, None if self.route is None else (*self.route, (step, args)))

    def follow(self, route: Route) -> "Sites":
        return fold(lambda sites, step: step[0](sites, *step[1]), route, self)

    def rows(self) -> Tensor:
        rows = self.voxels.coordinates()
        return rows[self.copies.read()] if self.copies else rows

    @building("read_coordinates")
    def cells(self) -> Tensor:
        return in_cells(self.rows(), self.voxels.stride)

    def seated(self, store: Store, stride: Axes) -> "Sites":
        """The same cells, at a tensor stride in a store."""
        if store is self.store and stride == self.voxels.stride:
            return self
        cells = self.cells()
        return Sites.of(cells * cells.new_tensor((1, *stride), dtype=torch.int64), stride, store)

    def divisible(self, factors: Axes) -> "Sites":
        """The same cells, at a tensor stride that leaves room for a transposed layer."""
        fits = not any(map(int.__mod__, self.voxels.stride, factors))
        return self if fits else self.seated(self.store, factors)

    def strided(self, factors: Axes) -> "Sites":
        return self._then(self.store.strided(self.voxels, factors), Sites.strided, factors)

    def reached(self, shape: KernelShape, transposed: bool = False) -> "Sites":
        return self._then(
            self.store.reached(self.voxels, shape, transposed), Sites.reached, shape, transposed
        )

    def within(self, extent: Axes) -> "Sites":
        """The voxels in that many cells from 0."""
        ones = (1,) * len(extent)
        return self.reached(padded(ones, ones, (0,) * len(extent), extent=extent))

    def where(self, keep: Callable[[Tensor], Tensor]) -> "Sites":
        """The voxels whose coordinates [N, D] pass a test on every axis."""
        mask = keep(self.voxels.coordinates()[:, 1:]).all(1)
        return Sites(self.store, self.store.pruned(self.voxels, mask)[0], None, None)

    def sorted(self) -> "Sites":
        return self._then(self.store.sorted(self.voxels), Sites.sorted)

    def pairs_to(self, target: "Sites", shape: KernelShape, transposed: bool = False) -> KernelMap:
        """For a convolution. A row reads each voxel's first row, but at the centre of one set itself."""
        pairs = self.voxels.kernel_map(target.voxels, shape, transposed)
        if not (self.copies or target.copies):
            return pairs
        handles = (copies.handle if copies else None for copies in (self.copies, target.copies))
        return KernelMap(pairs.handle, target.count, pairs.device, *handles)

    def merged(self, features: Tensor, reduction: Reduction = Reduction.FIRST) -> Tensor:
        """A row for each voxel."""
        return merge(features, self.copies, reduction) if self.copies else features

    def pool(self, features: Tensor, target: "Sites", shape: KernelShape, reduction: Reduction) -> Tensor:
        pooled = reduce(self.merged(features), self.voxels.kernel_map(target.voxels, shape, False), reduction)
        return gather(pooled, target.copies) if target.copies else pooled

    def batch_map(self) -> RowMap:
        """Sends every row to its batch item."""
        items = self.voxels.batch_map
        if not self.copies:
            return items
        return RowMap.from_index(self.store.context, items.read()[self.copies.read()], items.rows)

    def dense(self, features: Tensor, batch_size: int, extent: Sequence[int]) -> Tensor:
        """[B, C, *extent]."""
        stride = self.voxels.stride
        return dense_array(self.merged(features), self.voxels, batch_size, (0,) * len(stride), stride, extent)


def in_cells(rows: Tensor, stride: Axes) -> Tensor:
    """A set's rows, divided in place by its tensor stride."""
    if len(set(stride)) > 1:
        rows[:, 1:].div_(rows.new_tensor(stride), rounding_mode="floor")
    elif stride[0] > 1:  # A number needs no copy to the device.
        rows[:, 1:].div_(stride[0], rounding_mode="floor")
    return rows


def sum_on_union(terms: Sequence[tuple[Tensor, Sites]]) -> tuple[Tensor, Sites]:
    """Adds all the rows that share a cell. The result is sorted."""
    store, stride = terms[0][1].store, terms[0][1].voxels.stride
    seated = [sites.seated(store, stride) for _, sites in terms]
    sums = [sites.merged(term[0], Reduction.SUM) for term, sites in zip(terms, seated, strict=True)]
    sets = [sites.voxels for sites in seated]
    union = store.sorted(store.union(sets))
    total = (
        add_on_union(store.context, sums, sets, union) if sets[1:] else gather(sums[0], union.match(sets[0]))
    )
    return total, Sites(store, union, None, None)
