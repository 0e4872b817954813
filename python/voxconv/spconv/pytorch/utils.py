"""The voxel generator that takes tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._generator import Generator

__all__ = ["PointToVoxel", "gather_features_by_pc_voxel_id"]


class PointToVoxel(Generator):
    """On any device, voxels and their points come in the order of the input."""

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: torch.device | str = "cpu",
    ) -> None:
        super().__init__(
            vsize_xyz, coors_range_xyz, num_point_features, max_num_voxels, max_num_points_per_voxel
        )
        self.device = torch.device(device)

    def __call__(self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False) -> tuple[Tensor, ...]:
        """The zero-padded points [M, P, F], the int32 indices [M, D] and the counts [M]."""
        return self._generate(pc, empty_mean)[:3]

    def generate_voxel_with_id(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Also gives each point's voxel, or -1."""
        return self._generate(pc, empty_mean)


def gather_features_by_pc_voxel_id(
    seg_res_features: Tensor, pc_voxel_id: Tensor, invalid_value: float = 0
) -> Tensor:
    """Each point gets the row of its voxel."""
    filler = seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value)
    return torch.cat((seg_res_features, filler))[pc_voxel_id.to(filler.device)]
