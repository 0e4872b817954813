"""Reductions over the caller's pairs of rows, such as a product with a sparse matrix."""

from collections.abc import Sequence

import torch

from ..building import building
from ..context import context_for
from ..maps import Reduction, RowMap
from ..observed import refuse_tracing
from .modes import widened_under_autocast
from .rows import gather, reduce


@building("index_map")
def index_map(name: str, index: torch.Tensor, rows: int, device: torch.device) -> RowMap:
    refuse_tracing()
    if index.dtype == torch.bool:
        raise TypeError(f"the {name} indices must be integers, not {index.dtype}")
    if index.is_floating_point():
        if index.frac().any():
            raise ValueError(f"the {name} indices must be whole numbers")
        index = index.long()
    if index.device != device:
        raise ValueError(f"the {name} indices are on {index.device}, but the features on {device}")
    if len(index):
        lowest, highest = torch.stack(index.aminmax()).tolist()
        if lowest < 0 or highest >= rows:
            raise ValueError(f"the {name} indices must lie in [0, {rows}), but span {lowest} to {highest}")
    return RowMap.from_index(context_for(device), index, rows)


def as_vector(given: torch.Tensor) -> torch.Tensor:
    """Also takes a column, and the single value that squeeze() leaves of one row."""
    return given.reshape(given.numel()) if given.shape[1:] == (1,) or not given.ndim else given


def reduce_pairs(
    targets: torch.Tensor,
    sources: torch.Tensor,
    size: Sequence[int],
    features: torch.Tensor,
    reduction: Reduction,
    weights: torch.Tensor | None = None,
) -> torch.Tensor:
    """Row r is the reduction of features[sources[i]] * weights[i] where targets[i] is r, or 0 if nowhere."""
    if features.ndim != 2 or len(size) != 2 or size[1] != len(features):
        raise ValueError(f"a sparse matrix {list(size)} cannot multiply features {list(features.shape)}")
    targets, sources = as_vector(targets), as_vector(sources)
    weights = None if weights is None else as_vector(weights)
    shapes = [list(vector.shape) for vector in (targets, sources, weights) if vector is not None]
    if targets.ndim != 1 or any(shape != shapes[0] for shape in shapes):
        raise ValueError(f"the indices and values must be vectors of one length, not {shapes}")
    outputs = index_map("output", targets, size[0], features.device)
    if reduction == Reduction.SUM:
        features = widened_under_autocast(features)
    terms = gather(features, index_map("input", sources, size[1], features.device))
    return reduce(terms if weights is None else terms * weights[:, None], outputs, reduction)
