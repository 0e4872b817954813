"""The sparse tensor of version 1.4."""

from collections.abc import Hashable
from typing import Any

from torch import Tensor

from ..._core.maps import Axes
from ..._core.sites.coordinates import Spelling
from ..._core.sites.tensor import register
from .._sizes import Sizes
from .._tensor import SparseTensorBase


class SparseTensor(SparseTensorBase):
    """`cmaps` has the coordinates at each stride, and `kmaps` what transposed layers need."""

    _SPELLING = Spelling(batch_last=True, in_cells=False)
    _SHARED = ("cmaps", "kmaps")
    _OWN_ATTRIBUTES = frozenset(("_F", "_rows", "_steps", *_SHARED))

    def __init__(self, feats: Any, coords: Any, stride: Sizes = 1) -> None:
        self._F, self.coords, self.s = feats, coords, stride
        self._forget()

    def _plain_type(self) -> type[Any]:
        return SparseTensor

    def _forget(self) -> None:
        self.cmaps: dict[Axes, Tensor] = {}
        self.kmaps: dict[Hashable, Any] = {}

    def _stride(self) -> Axes:
        return self._steps

    def _links(self) -> dict[Hashable, Any]:
        return self.kmaps

    def _note_level(self) -> None:
        if self.stride not in self.cmaps:
            self.cmaps[self.stride] = self.coords

    def _settings(self) -> Hashable:
        return self.stride


register(SparseTensor, "voxconv.torchsparse")
