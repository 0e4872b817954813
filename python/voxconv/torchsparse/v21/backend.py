"""The hash table that point-voxel networks look their voxels up in."""

import torch
from torch import Tensor
from torch.nn import functional

from ..._core.sites.sites import Sites
from .._points import sphashquery
from .._sizes import get_kernel_offsets

_ROW_MULTIPLE = 128


def _padded(found: Tensor) -> Tensor:
    return functional.pad((found + 1).int(), (0, 0) * (found.ndim - 1) + (0, -len(found) % _ROW_MULTIPLE))


class GPUHashTable:
    """It works on any device, and has memory of its own.

    A lookup gives int32 rows plus 1, or 0, and then zeros up to a multiple of 128 rows. Of equal keys the
    first is found.
    """

    def __init__(self, *storage: Tensor | int) -> None:
        self._sites: Sites | None = None
        self._values: Tensor | None = None

    def _check_unused(self) -> None:
        if self._sites or self._values is not None:
            raise RuntimeError("a GPUHashTable takes one insertion, since its rows are numbered from 0")

    def insert_coords(self, coords: Tensor) -> None:
        """[N, 4], with the batch index last."""
        self._check_unused()
        self._sites = Sites.of(coords.roll(1, 1), (1, 1, 1))

    def insert_vals(self, keys: Tensor) -> None:
        self._check_unused()
        self._values = keys.clone()

    def lookup_coords(
        self, coords: Tensor, kernel_sizes: Tensor, strides: Tensor, kernel_volume: int
    ) -> Tensor:
        """For each of the kernel's offsets, the row at coords * strides + offset."""
        if not self._sites:
            raise RuntimeError("lookup_coords() needs insert_coords() on the same GPUHashTable first")
        offsets = functional.pad(get_kernel_offsets(kernel_sizes, device=coords.device), (1, 0))
        rows = torch.cat((coords[:, 3:], coords[:, :3] * strides), 1).int()
        found = self._sites.voxels.find((rows[:, None] + offsets).flatten(0, 1)).read()
        if copies := self._sites.copies:
            found = copies.first_items()[found].where(found >= 0, -1)
        return _padded(found.view(len(rows), len(offsets)))

    def lookup_vals(self, keys: Tensor) -> Tensor:
        if self._values is None:
            raise RuntimeError("lookup_vals() needs insert_vals() on the same GPUHashTable first")
        return _padded(sphashquery(keys, self._values))
