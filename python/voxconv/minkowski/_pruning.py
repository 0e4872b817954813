"""Removing voxels."""

import torch

from .._core.ops.rows import gather
from .._core.sets import VoxelSet
from ._common import MinkowskiModuleBase
from ._key import CoordinateMapKey
from ._manager import CoordinateManager
from ._sparse_tensor import SparseTensor

__all__ = ["MinkowskiPruning", "MinkowskiPruningFunction"]


def _prune(
    features: torch.Tensor, mask: torch.Tensor, voxels: VoxelSet, manager: CoordinateManager
) -> tuple[torch.Tensor, VoxelSet]:
    if not isinstance(mask, torch.Tensor) or mask.dtype not in (torch.bool, torch.uint8):
        kind = mask.dtype if isinstance(mask, torch.Tensor) else type(mask).__name__
        raise TypeError(f"the mask must be a tensor of torch.bool or torch.uint8, not {kind}")
    # squeeze() leaves the mask of a single voxel with no axis.
    if torch.atleast_1d(mask).shape not in ((voxels.count,), (voxels.count, 1)):
        raise ValueError(f"the mask must be [{voxels.count}], one value for each row, not {list(mask.shape)}")
    kept, along = manager._store.pruned(voxels, mask.reshape(-1).to(voxels.device))
    return gather(features, along), kept


class MinkowskiPruning(MinkowskiModuleBase):
    """Keeps, in order, the rows where `mask` is true."""

    def forward(self, input: SparseTensor, mask: torch.Tensor) -> SparseTensor:
        if not isinstance(input, SparseTensor):
            raise TypeError(f"{type(self).__name__} takes a SparseTensor, not a {type(input).__name__}")
        return SparseTensor._on(*_prune(input._F, mask, input._rows, input._manager), input._manager)


class MinkowskiPruningFunction:
    """Prunes bare features, and sets `out_coords_key` to the rows that are left."""

    @staticmethod
    def apply(
        in_feat: torch.Tensor,
        mask: torch.Tensor,
        in_coords_key: CoordinateMapKey,
        out_coords_key: CoordinateMapKey | None,
        coords_manager: CoordinateManager,
    ) -> torch.Tensor:
        features, kept = _prune(in_feat, mask, coords_manager._store.voxels(in_coords_key), coords_manager)
        if out_coords_key is not None:
            out_coords_key._hold(kept)
        return features
