"""Helpers for data loaders, and for layers of your own."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ...._core.sites.sites import Sites
from ..._data import quantize, ravel_hash, sparse_collate, sparse_collate_fn
from ..._sizes import make_ntuple
from . import tensor_cache as tensor_cache

__all__ = [
    "make_divisible",
    "make_ntuple",
    "make_tensor",
    "ravel_hash",
    "sparse_collate",
    "sparse_collate_fn",
    "sparse_quantize",
    "to_dense",
]


def sparse_quantize(
    coords: Any, voxel_size: Any = 1, *, return_index: bool = False, return_inverse: bool = False
) -> Any:
    """The sorted voxels of points [N, 3]."""
    return quantize(coords, voxel_size, False, return_index, return_inverse)


def make_tensor(x: Sequence[int], dtype: torch.dtype, device: torch.device | str) -> Tensor:
    return torch.tensor(x, dtype=dtype, device=device)


def make_divisible(x: int, divisor: int) -> int:
    return x + -x % divisor


def to_dense(feats: Tensor, coords: Tensor, spatial_range: Sequence[int]) -> Tensor:
    """[*spatial_range, C], where the range starts with the batch size."""
    sites = Sites.of(coords, (1,) * (len(spatial_range) - 1))
    return sites.dense(feats, spatial_range[0], spatial_range[1:]).movedim(1, -1).contiguous()
