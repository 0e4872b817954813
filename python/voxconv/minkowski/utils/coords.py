"""Matching the rows of two tensors."""

import torch

from .._sparse_tensor import SparseTensor

__all__ = ["get_coords_map"]


def get_coords_map(x: SparseTensor, y: SparseTensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The rows of `x` that lie in a voxel of `y`, which is at least as coarse, and those voxels."""
    for tensor in (x, y):
        if not isinstance(tensor, SparseTensor):
            raise TypeError(f"get_coords_map takes two SparseTensors, not a {type(tensor).__name__}")
    x._check_same_manager(y)
    if any(map(int.__gt__, x.tensor_stride, y.tensor_stride)):
        raise ValueError(
            f"x has tensor stride {x.tensor_stride}, which is coarser than y's {y.tensor_stride}"
        )
    return x._manager.stride_map(x.coordinate_map_key, y.coordinate_map_key)
