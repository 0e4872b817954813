"""What convolution and local pooling share: choosing the output's voxels, and the map to them."""

from typing import TypeAlias

import torch

from .._core.maps import KernelMap, KernelShape
from .._core.sets import VoxelSet
from .._core.store import output_stride
from ._common import PerAxis
from ._key import CoordinateMapKey
from ._manager import CoordinateManager
from ._sparse_tensor import SparseTensor

Target: TypeAlias = torch.Tensor | CoordinateMapKey | SparseTensor | None


def check_input(layer: object, input: object, dimension: int) -> None:
    if not isinstance(input, SparseTensor):
        raise TypeError(f"{type(layer).__name__} takes a SparseTensor, not a {type(input).__name__}")
    if dimension != input._manager.D:
        raise ValueError(
            f"{type(layer).__name__} has dimension {dimension}, but its input has {input._manager.D}"
        )


def _given(
    manager: CoordinateManager, source: VoxelSet, shape: KernelShape, transposed: bool, target: Target
) -> VoxelSet:
    if isinstance(target, CoordinateMapKey):
        return manager._store.voxels(target)
    if isinstance(target, SparseTensor):
        if target._manager is not manager:
            raise ValueError("the output coordinates belong to another coordinate manager than the input")
        return target._rows
    if not isinstance(target, torch.Tensor):
        raise TypeError(
            f"coordinates must be a tensor, a key or a SparseTensor, not a {type(target).__name__}"
        )
    stride = output_stride(source, shape.stride, transposed)
    return manager._store.insert(target.to(source.device), stride, "given#")[0]


def connect(
    manager: CoordinateManager,
    source: VoxelSet,
    shape: KernelShape,
    transposed: bool,
    expand: bool,
    target: Target,
) -> tuple[VoxelSet, KernelMap]:
    """A layer's output and its map. A key that is not set yet is set to the output."""
    if not all(source.stride):
        raise ValueError(
            "a globally pooled tensor has no neighbours; give it a tensor stride in a new SparseTensor"
        )
    if target is None:
        voxels = manager._store.output(source, shape, transposed, expand)
    elif isinstance(target, CoordinateMapKey) and not target.is_key_set():
        voxels = manager._store.output(source, shape, transposed, expand)
        target._hold(voxels)
    else:
        voxels = _given(manager, source, shape, transposed, target)
    return voxels, source.kernel_map(voxels, shape, transposed)


def _get_coordinate_map_key(
    input: SparseTensor,
    coordinates: Target = None,
    tensor_stride: PerAxis = 1,
    expand_coordinates: bool = False,
) -> CoordinateMapKey:
    """For layers built on the Function classes: the key of the given output, or one that is not set yet."""
    if coordinates is None or expand_coordinates:
        return CoordinateMapKey(1 + input.D)
    if isinstance(coordinates, torch.Tensor):
        return input._manager.insert_and_map(coordinates, tensor_stride, "given#")[0]
    return coordinates.coordinate_map_key if isinstance(coordinates, SparseTensor) else coordinates
