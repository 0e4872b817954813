"""Combining each row with its batch item's row of a global tensor."""

import torch

from .._core.maps import Combination, RowMap
from .._core.ops.rows import combine, gather
from .._core.sets import VoxelSet, batch_item_map
from ._common import MinkowskiModuleBase
from ._enums import BroadcastMode
from ._key import CoordinateMapKey
from ._manager import CoordinateManager
from ._sparse_tensor import SparseTensor

__all__ = [
    "MinkowskiBroadcast",
    "MinkowskiBroadcastAddition",
    "MinkowskiBroadcastConcatenation",
    "MinkowskiBroadcastFunction",
    "MinkowskiBroadcastMultiplication",
]


_COMBINATIONS = {
    BroadcastMode.ELEMENTWISE_ADDITON: Combination.ADD,
    BroadcastMode.ELEMENTWISE_MULTIPLICATION: Combination.MULTIPLY,
}


def _global_rows(manager: CoordinateManager, local: VoxelSet, pooled: VoxelSet) -> RowMap:
    if pooled is manager._store.origin(local.batch_size):
        return local.batch_map
    return batch_item_map(manager._store.context, local, pooled)


def _checked_rows(layer: object, input: SparseTensor, input_glob: SparseTensor) -> RowMap:
    for tensor in (input, input_glob):
        if not isinstance(tensor, SparseTensor):
            raise TypeError(f"{type(layer).__name__} takes two SparseTensors, not a {type(tensor).__name__}")
    return _global_rows(input._manager, input._rows, input_glob._rows)


def _elementwise(
    manager: CoordinateManager, mode: BroadcastMode, local: torch.Tensor, pooled: torch.Tensor, along: RowMap
) -> torch.Tensor:
    if local.shape[1] != pooled.shape[1]:
        raise ValueError(f"the input has {local.shape[1]} channels, but the global tensor {pooled.shape[1]}")
    return combine(manager._store.context, _COMBINATIONS[mode], local, None, pooled, along)


class MinkowskiBroadcastBase(MinkowskiModuleBase):
    def __init__(self, operation_type: BroadcastMode) -> None:
        super().__init__()
        self.operation_type = BroadcastMode(operation_type)

    def forward(self, input: SparseTensor, input_glob: SparseTensor) -> SparseTensor:
        along = _checked_rows(self, input, input_glob)
        return input._with(_elementwise(input._manager, self.operation_type, input._F, input_glob._F, along))


class MinkowskiBroadcastAddition(MinkowskiBroadcastBase):
    """Adds to each row its batch item's row of `input_glob`."""

    def __init__(self) -> None:
        super().__init__(BroadcastMode.ELEMENTWISE_ADDITON)


class MinkowskiBroadcastMultiplication(MinkowskiBroadcastBase):
    """Multiplies each row by its batch item's row of `input_glob`."""

    def __init__(self) -> None:
        super().__init__(BroadcastMode.ELEMENTWISE_MULTIPLICATION)


class MinkowskiBroadcast(MinkowskiModuleBase):
    """Replaces each row by its batch item's row of `input_glob`."""

    def forward(self, input: SparseTensor, input_glob: SparseTensor) -> SparseTensor:
        along = _checked_rows(self, input, input_glob)
        return input._with(gather(input_glob._F, along))


class MinkowskiBroadcastConcatenation(MinkowskiBroadcast):
    """Appends to each row its batch item's row of `input_glob`."""

    def forward(self, input: SparseTensor, input_glob: SparseTensor) -> SparseTensor:
        along, context = _checked_rows(self, input, input_glob), input._manager._store.context
        joined = combine(context, Combination.CONCATENATE, input._F, None, input_glob._F, along)
        return input._with(joined)


class MinkowskiBroadcastFunction:
    """Broadcast addition or multiplication of bare features."""

    @staticmethod
    def apply(
        input_features: torch.Tensor,
        input_features_global: torch.Tensor,
        operation_type: BroadcastMode,
        in_coords_key: CoordinateMapKey,
        glob_coords_key: CoordinateMapKey,
        coords_manager: CoordinateManager,
    ) -> torch.Tensor:
        store, mode = coords_manager._store, BroadcastMode(operation_type)
        along = _global_rows(coords_manager, store.voxels(in_coords_key), store.voxels(glob_coords_key))
        return _elementwise(coords_manager, mode, input_features, input_features_global, along)
