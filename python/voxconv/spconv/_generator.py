"""What the two voxel generators share."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._core.capped_voxels import capped_voxels, grid_size
from .._core.context import serial_after_fork


class Generator:
    """`grid_size`, `vsize` and `coors_range` have the last axis first, as the indices do."""

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
    ) -> None:
        if max_num_voxels < 1 or max_num_points_per_voxel < 1:
            raise ValueError(
                f"max_num_voxels and max_num_points_per_voxel must be positive, not {max_num_voxels} and "
                f"{max_num_points_per_voxel}"
            )
        self._size, self._bounds = list(map(float, vsize_xyz)), list(map(float, coors_range_xyz))
        self.ndim = ndim = len(self._size)
        self.grid_size = grid_size(self._size, self._bounds)[::-1]
        self.vsize = self._size[::-1]
        self.coors_range = self._bounds[:ndim][::-1] + self._bounds[ndim:][::-1]
        self.num_point_features = num_point_features
        self.max_num_voxels = max_num_voxels
        self.max_num_points_per_voxel = max_num_points_per_voxel

    def _generate(self, points: Tensor, empty_mean: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        if points.shape[1:] != (self.num_point_features,):
            raise ValueError(f"the points must be [N, {self.num_point_features}], not {list(points.shape)}")
        with serial_after_fork():
            voxels, cells, counts, ids = capped_voxels(
                points.float(), self._size, self._bounds, self.max_num_voxels, self.max_num_points_per_voxel
            )
            if empty_mean:
                own = counts[:, None, None]
                is_empty = torch.arange(voxels.shape[1], device=voxels.device)[:, None] >= own
                voxels = torch.where(is_empty, voxels.sum(1, keepdim=True) / own, voxels)
            return voxels, cells.flip(1), counts, ids
