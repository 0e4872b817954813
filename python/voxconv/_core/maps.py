"""The library's maps and shapes, with the sizes that allocating their results needs."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import torch

from .. import _native
from .building import building
from .observed import observed

Axes = tuple[int, ...]


class Region(IntEnum):
    CUBE = 0
    CROSS = 1
    LIST = 2
    PADDED = 3


class Reduction(IntEnum):
    FIRST = 0
    SUM = 1
    MEAN = 2
    MAX = 3


class Combination(IntEnum):
    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    CONCATENATE = 3


class KernelShape(NamedTuple):
    """A vxc_kernel_shape. `offsets` is for a list, row after row. `padding` and `extent` are for PADDED."""

    region: int
    size: Axes
    stride: Axes
    dilation: Axes
    offsets: Axes = ()
    padding: Axes = ()
    extent: Axes = ()

    def output_extent(self) -> Axes:
        """The size of a padded layer's output grid, which is the next layer's `extent`."""
        return _native.kernel_output_extent(self)

    def for_pooling(self) -> "KernelShape":
        region, dilation = _native.pool_window(self)
        return self._replace(region=region, dilation=dilation)


class Precision(IntEnum):
    FLOAT64 = 0
    FLOAT32 = 1
    FLOAT64_THEN_FLOAT32 = 2
    POINTS = 3
    POINTS_THEN_FLOAT32 = 4


class Scaling(IntEnum):
    DIVIDE = 0
    MULTIPLY = 1
    MULTIPLY_FLOAT32 = 2


class VoxelGrid(NamedTuple):
    """A vxc_voxel_grid. Axes that a list leaves out have a size of 1, an origin of 0 and no bounds."""

    size: Sequence[float] = ()
    origin: Sequence[float] = ()
    lower: Sequence[float] = ()
    upper: Sequence[float] = ()
    precision: Precision = Precision.FLOAT64
    scaling: Scaling = Scaling.DIVIDE


class DenseGrid(NamedTuple):
    """A vxc_dense_grid."""

    batch_size: int
    extent: Axes
    origin: Axes
    step: Axes


class KernelMap(NamedTuple):
    """For each of `rows` output rows and each offset, the input row to read.

    For a convolution of rows that repeat coordinates, the last two send each side's rows to their voxels.
    """

    handle: _native.KernelMap
    rows: int
    device: torch.device
    in_rows: _native.RowMap | None = None
    out_rows: _native.RowMap | None = None

    @observed
    def pair_count(self) -> int:
        """How many (output row, offset) have an input. Waits the first time."""
        return _native.kmap_count(self.handle)

    @observed
    @building("read_map")
    def read(self) -> torch.Tensor:
        """int32 [rows, K], with -1 where there is no input."""
        table = torch.empty(
            (self.rows, _native.kmap_volume(self.handle)), dtype=torch.int32, device=self.device
        )
        _native.kmap_read(self.handle, table)
        return table


class RowMap(NamedTuple):
    """Sends each of `items` to one of `rows` or to none; a weighted map, to `corners` of them."""

    handle: _native.RowMap
    items: int
    rows: int
    device: torch.device
    corners: int = 1

    @staticmethod
    @building("index_map")
    def from_index(context: _native.Context, index: torch.Tensor, rows: int) -> "RowMap":
        return RowMap(_native.rowmap_create(context, index.int(), rows), len(index), rows, index.device)

    @staticmethod
    @building("index_map")
    def weighted(context: _native.Context, index: torch.Tensor, weights: torch.Tensor, rows: int) -> "RowMap":
        """Both are [items, corners], with a power of 2 of corners."""
        handle = _native.weighted_rowmap(context, index.int().flatten(), weights, rows)
        return RowMap(handle, len(index), rows, index.device, index.shape[1])

    @observed
    @building("read_map")
    def read(self) -> torch.Tensor:
        """Each item's row or -1: int64 [items], or [items, corners] for a weighted map."""
        shape = (self.items,) if self.corners == 1 else (self.items, self.corners)
        index = torch.empty(shape, dtype=torch.int32, device=self.device)
        _native.rowmap_read(self.handle, index)
        return index.long()

    @observed
    @building("group_rows")
    def grouped(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The items row by row, ascending, and where each row's start: int64 [items] and [rows + 1]."""
        items = torch.empty(self.items, dtype=torch.int32, device=self.device)
        starts = torch.empty(self.rows + 1, dtype=torch.int32, device=self.device)
        _native.rowmap_group(self.handle, items, starts)
        return items.long(), starts.long()

    def first_items(self) -> torch.Tensor:
        """int64 [rows]. Every row must have an item."""
        items, starts = self.grouped()
        return items[starts[:-1]]

    @observed
    @building("split_rows")
    def split(self) -> list[torch.Tensor]:
        """The items of each row."""
        items, starts = self.grouped()
        bounds = starts.tolist()
        return [items[bounds[row] : bounds[row + 1]] for row in range(self.rows)]
