"""mmcv's voxelisation."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._core.capped_voxels import capped_voxels, cells_of, grid_size
from .._core.context import serial_after_fork


def voxelization(
    points: Tensor,
    voxel_size: Sequence[float],
    coors_range: Sequence[float],
    max_points: int = 35,
    max_voxels: int = 20000,
    deterministic: bool = True,
) -> Any:
    """The first points [V, max_points, C] of the first voxels, their int32 cells (z, y, x), and their counts.

    If either cap is -1, it is each point's cell instead, or three times -1 for a point outside the range. The
    result is the same whatever `deterministic` says.
    """
    size, bounds = list(map(float, voxel_size)), list(map(float, coors_range))
    with serial_after_fork():
        if -1 in (max_points, max_voxels):
            cells, inside = cells_of(points, size, bounds)
            return cells.where(inside[:, None], -1).int().flip(1)
        if max_points < 1 or max_voxels < 1:
            raise ValueError(
                f"the caps must be positive or -1, not {max_points} points and {max_voxels} voxels"
            )
        voxels, cells, counts, _ = capped_voxels(points, size, bounds, max_voxels, max_points)
        return voxels, cells.flip(1), counts


class Voxelization(nn.Module):
    """`voxelization()` as a module. `max_voxels` may be a pair, for training and for eval mode."""

    def __init__(
        self,
        voxel_size: Sequence[float],
        point_cloud_range: Sequence[float],
        max_num_points: int,
        max_voxels: Sequence[int] | int = 20000,
        deterministic: bool = True,
    ) -> None:
        super().__init__()
        self.voxel_size, self.point_cloud_range = voxel_size, point_cloud_range
        self.max_num_points, self.deterministic = max_num_points, deterministic
        training, testing = max_voxels if isinstance(max_voxels, Sequence) else (max_voxels, max_voxels)
        self.max_voxels = training, testing
        self.grid_size = torch.tensor(grid_size(voxel_size, point_cloud_range), device="cpu")
        self.pcd_shape = [1, *self.grid_size[:2].flip(0)]

    def forward(self, input: Tensor) -> Any:
        most = self.max_voxels[not self.training]
        return voxelization(input, self.voxel_size, self.point_cloud_range, self.max_num_points, most)

    def extra_repr(self) -> str:
        names = "voxel_size", "point_cloud_range", "max_num_points", "max_voxels", "deterministic"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)
