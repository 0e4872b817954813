"""The points of each voxel, as lidar detectors take them: so many for a voxel, in so many voxels."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .context import context_for, serial_after_fork
from .maps import RowMap
from .sets import distinct_rows


class CappedVoxels(NamedTuple):
    points: Tensor  # [voxels, most points, F], with zeros after each voxel's own
    cells: Tensor  # int32 [voxels, D]
    counts: Tensor  # int32 [voxels]
    voxel_of_point: Tensor  # int64 [N], or -1


def grid_size(size: Sequence[float], bounds: Sequence[float]) -> list[int]:
    """`bounds` has the lower ones, then the upper."""
    if not len(size) or len(bounds) != 2 * len(size) or not all(side > 0 for side in size):
        raise ValueError(
            f"a grid needs a positive size and two bounds on each axis, not {list(size)} and {list(bounds)}"
        )
    lower, upper = torch.tensor(list(bounds), dtype=torch.float32, device="cpu").view(2, -1)
    cells = ((upper - lower) / lower.new_tensor(list(size))).double()
    if not ((cells >= 0.5) & (cells < 2**31 - 1)).all():
        raise ValueError(f"voxels of {list(size)} cannot fill the bounds {list(bounds)}")
    return (cells + 0.5).floor().int().tolist()


def cells_of(points: Tensor, size: Sequence[float], bounds: Sequence[float]) -> tuple[Tensor, Tensor]:
    """Each point's floor((p - lower) / size) in float32, and whether that is on the grid."""
    extent, dims = grid_size(size, bounds), len(size)
    if points.ndim != 2 or points.shape[1] < dims:
        raise ValueError(f"the points must be [N, {dims} or more], not {list(points.shape)}")
    positions = points.detach()[:, :dims].float()
    cells = (
        (positions - positions.new_tensor(list(bounds[:dims]))) / positions.new_tensor(list(size))
    ).floor()
    return cells, ((cells >= 0) & (cells < cells.new_tensor(extent))).all(1)


def capped_voxels(
    points: Tensor, size: Sequence[float], bounds: Sequence[float], most_voxels: int, most_points: int
) -> CappedVoxels:
    """The earliest voxels, and the earliest points of each, are kept."""
    with serial_after_fork(), torch.no_grad():
        cells, on_grid = cells_of(points, size, bounds)
        inside = on_grid.nonzero()[:, 0]
        cells = cells[inside].int()
        firsts, voxels = distinct_rows(cells)
        count = min(len(firsts), most_voxels)
        order, starts = RowMap.from_index(context_for(points.device), voxels, count).grouped()
        order = order[: int(starts[-1])]
        ranks = torch.arange(len(order), device=points.device) - starts[voxels[order]]
        kept = ranks < most_points
        padded = points.new_zeros((count, most_points, points.shape[1]))
        padded[voxels[order[kept]], ranks[kept]] = points[inside[order[kept]]]
        voxel_of_point = voxels.new_full((len(points),), -1)
        voxel_of_point[inside] = voxels.where(voxels < count, -1)
        return CappedVoxels(
            padded, cells[firsts[:count]], starts.diff().clamp(max=most_points).int(), voxel_of_point
        )
