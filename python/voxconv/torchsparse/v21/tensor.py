"""The sparse tensor of version 2.1."""

from collections.abc import Hashable, Sequence
from typing import Any

from torch import Tensor

from ..._core.sites.coordinates import Coordinates, Spelling
from ..._core.sites.sites import sum_on_union
from ..._core.sites.tensor import register
from .._sizes import Sizes
from .._tensor import PointTensor, SparseTensorBase
from ._config import choices, get_allow_negative_coordinates, set_allow_negative_coordinates
from .utils.tensor_cache import TensorCache, _cache_for_a_new_tensor

__all__ = ["PointTensor", "SparseTensor", "get_allow_negative_coordinates", "set_allow_negative_coordinates"]


class SparseTensor(SparseTensorBase):
    """`spatial_range`, if given, is the batch size and then the size of the grid."""

    _SPELLING = Spelling(batch_last=False, in_cells=True)
    _SHARED = ("spatial_range", "_caches")
    _OF_THE_GRID = ("_steps", "spatial_range")
    _OWN_ATTRIBUTES = frozenset(("_F", "_rows", "_steps", *_SHARED))

    def __init__(
        self, feats: Any, coords: Any, stride: Sizes = 1, spatial_range: Sequence[int] | None = None
    ) -> None:
        self._F, self.coords, self.s = feats, coords, stride
        self.spatial_range = None if spatial_range is None else tuple(map(int, spatial_range))
        self._caches = _cache_for_a_new_tensor()

    def dense(self) -> Tensor:
        """[*spatial_range, C]. A cell with several rows has the first. A row outside it is an error."""
        if self.spatial_range is None:
            raise ValueError("dense() needs a tensor with a spatial_range")
        batch_size, *extent = self.spatial_range
        return self._sites().dense(self._F, batch_size, extent).movedim(1, -1).contiguous()

    def _plain_type(self) -> type[Any]:
        return SparseTensor

    def _forget(self) -> None:
        self._caches = TensorCache()

    def _links(self) -> dict[Hashable, Any]:
        return self._caches.kmaps

    def _note_level(self) -> None:
        if self.stride not in self._caches.cmaps:
            self._caches.cmaps[self.stride] = self.coords, self.spatial_range

    def _settings(self) -> Hashable:
        return self.stride, self.spatial_range and tuple(self.spatial_range), choices(None)


def generative_add(a: SparseTensor, b: SparseTensor) -> SparseTensor:
    """The sum on the union of the coordinates, sorted. All else is as in the one with more rows."""
    terms = sorted((a, b), key=lambda term: -term._sites().count)
    total, sites = sum_on_union([(term._F, term._sites()) for term in (a, b)])
    out = terms[0]._with(total)
    out._rows = Coordinates(out._SPELLING, sites)
    return out


register(SparseTensor, "voxconv.torchsparse")
