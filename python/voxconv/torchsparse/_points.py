"""Between points and voxels. An index of -1 stands for no voxel."""

import torch
from torch import Tensor

from .._core.building import building
from .._core.context import context_for
from .._core.maps import Reduction, RowMap
from .._core.observed import refuse_tracing
from .._core.ops.modes import widened
from .._core.ops.rows import gather, reduce

_FNV_BASIS = 14695981039346656037 - 2**64
_FNV_PRIME = 1099511628211


def hashes_of(coords: Tensor, offsets: Tensor | None, first_axis: int) -> Tensor:
    """64-bit FNV-1a over the columns as 32-bit words. The offsets go to the columns from `first_axis` on."""
    for name, given, width in (("coords", coords, 4), ("offsets", offsets, 3)):
        if given is not None and (given.dtype != torch.int32 or given.shape[1:] != (width,)):
            raise ValueError(f"{name} must be int32 [N, {width}], not {given.dtype} {list(given.shape)}")
    words = list(coords.long().unbind(1))
    if offsets is not None:
        for axis in range(3):
            words[first_axis + axis] = words[first_axis + axis] + offsets[:, axis, None]
    state = torch.full_like(words[first_axis], _FNV_BASIS)
    for word in words:
        state.bitwise_xor_(word & 0xFFFFFFFF).mul_(_FNV_PRIME)
    return state


def sphashquery(queries: Tensor, references: Tensor) -> Tensor:
    """For each query, the first of the references that equals it, or -1."""
    if not len(references):
        return torch.full_like(queries, -1, dtype=torch.int64)
    ordered, order = references.sort(stable=True)
    places = torch.searchsorted(ordered, queries.contiguous()).clamp_(max=len(order) - 1)
    return order[places].where(ordered[places] == queries, -1)


def _check_indices(index: Tensor, rows: int) -> None:
    refuse_tracing()
    if index.numel() and (highest := int(index.max())) >= rows:
        raise ValueError(f"an index is {highest}, but there are {rows} voxels")


def spcount(coords: Tensor, num: int) -> Tensor:
    """int32 [num]: how often each index occurs."""
    _check_indices(coords, num)
    counts = torch.zeros(num + 1, dtype=torch.int32, device=coords.device)
    return counts.index_add_(0, coords.clamp(min=-1) + 1, counts.new_ones(len(coords)))[1:]


@building("index_map")
def _index_map(index: Tensor, rows: int, weights: Tensor | None = None) -> RowMap:
    _check_indices(index, rows)
    context = context_for(index.device)
    if weights is None:
        return RowMap.from_index(context, index, rows)
    if index.shape != weights.shape or index.shape[1:] != (8,):
        raise ValueError(
            f"the indices and weights must be [N, 8], not {list(index.shape)} and {list(weights.shape)}"
        )
    return RowMap.weighted(context, index, weights.detach(), rows)


def spvoxelize(feats: Tensor, coords: Tensor, counts: Tensor) -> Tensor:
    """The sum of each voxel's points over its count. A count of 0 gives 0."""
    sums = reduce(widened(feats), _index_map(coords, len(counts)), Reduction.SUM)
    return (sums / counts.clamp(min=1)[:, None]).where(counts[:, None] != 0, 0).to(feats.dtype)


def spdevoxelize(feats: Tensor, coords: Tensor, weights: Tensor) -> Tensor:
    """For each point, the weighted sum of 8 rows. The weights get no gradient."""
    return gather(feats, _index_map(coords, len(feats), weights))


def corner_weights(coords: Tensor, idx_query: Tensor, scale: float) -> Tensor:
    """Trilinear weights [N, 8], with z fastest, over the sum of those whose corners exist plus 1e-8."""
    points = widened(coords.detach()[:, :3])
    lower = (points / scale).floor() * scale
    x, y, z = torch.stack((lower + scale - points, points - lower), 2).unbind(1)
    weights = (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]).flatten(1) / scale**3
    weights = weights.where(idx_query != -1, 0)
    return weights / (weights.sum(1, keepdim=True) + 1e-8)
