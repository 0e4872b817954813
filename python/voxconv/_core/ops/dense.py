"""Between rows and dense arrays [B, C, X1..XD]. `grid_around()` checks that every row lies on the grid."""

from collections.abc import Sequence
from functools import partial
from math import prod

import torch
from torch import Tensor

from ... import _native
from ..building import as_list
from ..maps import Axes, DenseGrid
from ..observed import observed
from ..profiling import named
from ..sets import VoxelSet
from .multilinear import linear_map


def as_planes(dense: Tensor) -> Tensor:
    """The array as the library takes it."""
    return dense.reshape(dense.shape[0] * dense.shape[1], prod(dense.shape[2:]))


def _write(name: str, coords: _native.Coords, grid: DenseGrid, features: Tensor) -> Tensor:
    dense = features.new_empty((grid.batch_size, features.shape[1], *grid.extent))
    named(name, _native.to_dense)(coords, grid, features, as_planes(dense))
    return dense


def _read(name: str, coords: _native.Coords, grid: DenseGrid, dense: Tensor) -> Tensor:
    out = dense.new_empty((_native.coords_count(coords), dense.shape[1]))
    named(name, _native.from_dense)(coords, grid, as_planes(dense), out)
    return out


def grid_around(
    rows: Tensor, batch_size: int, origin: Axes, step: Axes, extent: Sequence[int] | None
) -> DenseGrid:
    """A grid that holds all the rows: the given one, or the smallest."""
    needed = [0] * len(step)
    if len(rows):
        (_, *lowest), (last_item, *highest) = as_list(torch.stack(rows.aminmax(dim=0)))
        if any(map(int.__lt__, lowest, origin)):
            raise ValueError(
                f"the coordinates start at {lowest}, below the first cell {list(origin)}; pass a minimum"
            )
        needed = [(x - first) // size + 1 for x, first, size in zip(highest, origin, step, strict=True)]
        if last_item >= batch_size or (extent is not None and any(map(int.__gt__, needed, extent))):
            raise ValueError(
                f"the coordinates need {last_item + 1} items of {needed} cells, but there is room for "
                f"{batch_size} of {list(extent or needed)}"
            )
    return DenseGrid(batch_size, tuple(needed if extent is None else extent), origin, step)


def to_coo(features: Tensor, rows: Tensor, grid: DenseGrid) -> Tensor:
    """PyTorch's COO tensor [B, X1..XD, C]."""
    cells = (rows.long() - rows.new_tensor((0, *grid.origin))) // rows.new_tensor((1, *grid.step))
    size = (grid.batch_size, *grid.extent, features.shape[1])
    with torch.sparse.check_sparse_tensor_invariants(False):  # grid_around() has checked the cells
        return torch.sparse_coo_tensor(cells.T, features, size)


def to_dense(features: Tensor, voxels: VoxelSet, grid: DenseGrid) -> Tensor:
    if not features.is_floating_point():
        return to_coo(features, voxels.coordinates(), grid).to_dense().movedim(-1, 1).contiguous()
    where = voxels.handle, grid
    return linear_map(
        features, partial(_write, "to_dense", *where), partial(_read, "to_dense_backward", *where)
    )


@observed
def dense_array(
    features: Tensor,
    voxels: VoxelSet,
    batch_size: int,
    origin: Axes,
    step: Axes,
    extent: Sequence[int] | None,
) -> Tensor:
    """The array of `grid_around()`."""
    return to_dense(features, voxels, grid_around(voxels.coordinates(), batch_size, origin, step, extent))


def from_dense(dense: Tensor, voxels: VoxelSet, grid: DenseGrid) -> Tensor:
    where = voxels.handle, grid
    return linear_map(
        dense, partial(_read, "from_dense", *where), partial(_write, "from_dense_backward", *where)
    )
