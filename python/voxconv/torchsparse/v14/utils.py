"""Helpers for data loaders."""

from typing import Any

from .._data import quantize, ravel_hash, sparse_collate, sparse_collate_fn
from .._sizes import make_ntuple

__all__ = ["make_ntuple", "ravel_hash", "sparse_collate", "sparse_collate_fn", "sparse_quantize"]


def sparse_quantize(
    coords: Any, voxel_size: Any = 1, *, return_index: bool = False, return_inverse: bool = False
) -> Any:
    """The sorted voxels of points [N, 3], moved so that their least corner is 0, as 1.4.0 does."""
    return quantize(coords, voxel_size, True, return_index, return_inverse)
