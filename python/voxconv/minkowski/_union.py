"""Adding tensors that lie on different voxels."""

from collections.abc import Sequence

import torch

from .._core.ops.rows import add_on_union
from .._core.sets import VoxelSet
from ._common import MinkowskiModuleBase
from ._key import CoordinateMapKey
from ._manager import CoordinateManager
from ._sparse_tensor import SparseTensor

__all__ = ["MinkowskiUnion", "MinkowskiUnionFunction"]


def _unite(
    features: Sequence[torch.Tensor], sets: Sequence[VoxelSet], manager: CoordinateManager
) -> tuple[torch.Tensor, VoxelSet]:
    if len(sets) != len(features):
        raise ValueError(f"there are {len(sets)} keys, but {len(features)} matrices of features")
    if len({matrix.shape[1] for matrix in features}) > 1:
        raise ValueError(f"the tensors must have equal channels, but have {[m.shape[1] for m in features]}")
    store = manager._store
    merged = store.union(sets)
    return add_on_union(store.context, features, sets, merged), merged


def _check_count(count: int) -> None:
    if count < 2:
        raise ValueError(f"a union takes two or more tensors, each as an argument, not {count}")


class MinkowskiUnion(MinkowskiModuleBase):
    """The voxels of all inputs, in order of first occurrence. Features are added where voxels coincide."""

    def forward(self, *inputs: SparseTensor) -> SparseTensor:
        _check_count(len(inputs))
        for tensor in inputs:
            if not isinstance(tensor, SparseTensor):
                raise TypeError(f"{type(self).__name__} takes SparseTensors, not a {type(tensor).__name__}")
            inputs[0]._check_same_manager(tensor)
        manager = inputs[0]._manager
        features, voxels = _unite([x._F for x in inputs], [x._rows for x in inputs], manager)
        return SparseTensor._on(features, voxels, manager)


class MinkowskiUnionFunction:
    """Unites bare features, and sets `out_coords_key` to the union."""

    @staticmethod
    def apply(
        in_coords_keys: Sequence[CoordinateMapKey],
        out_coords_key: CoordinateMapKey,
        coordinate_manager: CoordinateManager,
        *in_feats: torch.Tensor,
    ) -> torch.Tensor:
        _check_count(len(in_feats))
        sets = [coordinate_manager._store.voxels(key) for key in in_coords_keys]
        features, merged = _unite(in_feats, sets, coordinate_manager)
        out_coords_key._hold(merged)
        return features
