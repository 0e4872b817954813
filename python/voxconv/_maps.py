"""The library's maps and shapes, with the sizes that allocating their results needs."""

from enum import IntEnum
from typing import NamedTuple

import torch

from . import _native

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


class Shape(NamedTuple):
    """A vxc_kernel_shape. `offsets` is for a list, row after row."""

    region: int
    size: Axes
    stride: Axes
    dilation: Axes
    offsets: Axes = ()

    def for_pooling(self) -> "Shape":
        region, dilation = _native.pool_window(self)
        return self._replace(region=region, dilation=dilation)


class Grid(NamedTuple):
    """A vxc_dense_grid."""

    batch_size: int
    extent: Axes
    origin: Axes
    step: Axes


class KernelMap(NamedTuple):
    """For each of `rows` output rows and each offset, the input row to read."""

    handle: _native.KernelMap
    rows: int
    device: torch.device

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
    def from_index(context: _native.Context, index: torch.Tensor, rows: int) -> "RowMap":
        return RowMap(_native.rowmap_create(context, index.int(), rows), len(index), rows, index.device)

    def read(self) -> torch.Tensor:
        """Each item's row or -1: int64 [items], or [items, corners] for a weighted map."""
        shape = (self.items,) if self.corners == 1 else (self.items, self.corners)
        index = torch.empty(shape, dtype=torch.int32, device=self.device)
        _native.rowmap_read(self.handle, index)
        return index.long()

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

    def split(self) -> list[torch.Tensor]:
        """The items of each row."""
        items, starts = self.grouped()
        bounds = starts.tolist()
        return [items[bounds[row] : bounds[row + 1]] for row in range(self.rows)]
