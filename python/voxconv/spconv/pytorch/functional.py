"""Sums of tensors on different indices."""

from ..._core.sites.coordinates import Coordinates
from ..._core.sites.sites import sum_on_union
from .core import SparseConvTensor

__all__ = ["sparse_add", "sparse_add_hash_based"]


def sparse_add(*tens: SparseConvTensor) -> SparseConvTensor:
    """Adds all the rows that share indices. The result is sorted.

    If it has only as many rows as the largest tensor, it has that one's keys.
    """
    grids = {(tuple(map(int, x.spatial_shape)), x._batch_size, int(x._F.shape[1])) for x in tens}
    if len(grids) != 1:
        raise ValueError(
            f"the tensors must share one spatial_shape, batch_size and width, but have {sorted(grids)}"
        )
    total, sites = sum_on_union([(x._F, x._sites()) for x in tens])
    out = tens[0]._with(total)
    out._rows = Coordinates(out._SPELLING, sites)
    largest = max(tens, key=lambda x: x._sites().count)
    out.indice_dict = largest.indice_dict if largest._sites().count == sites.count else {}
    return out


sparse_add_hash_based = sparse_add
