"""Reductions over the caller's pairs of rows: products with a sparse matrix, and direct max pooling."""

from collections.abc import Sequence

import torch

from .. import _ops
from .._context import context_for
from .._maps import Reduction, RowMap


def _index_map(name: str, index: torch.Tensor, rows: int, device: torch.device) -> RowMap:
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


def _reduce_pairs(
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
    shapes = [list(vector.shape) for vector in (targets, sources, weights) if vector is not None]
    if targets.ndim != 1 or any(shape != shapes[0] for shape in shapes):
        raise ValueError(f"the indices and values must be vectors of one length, not {shapes}")
    outputs = _index_map("output", targets, size[0], features.device)
    terms = _ops.gather(features, _index_map("input", sources, size[1], features.device))
    return _ops.reduce(terms if weights is None else terms * weights[:, None], outputs, reduction)


def spmm(
    rows: torch.Tensor,
    cols: torch.Tensor,
    vals: torch.Tensor,
    size: Sequence[int],
    mat: torch.Tensor,
    is_sorted: bool = False,
    cuda_spmm_alg: int = 1,
) -> torch.Tensor:
    """The product of a COO matrix of `size` and `mat`. Repeated entries add up.

    `is_sorted` and `cuda_spmm_alg` have no effect.
    """
    return _reduce_pairs(rows, cols, size, mat, Reduction.SUM, vals)


class MinkowskiSPMMFunction:
    """The same as `spmm`."""

    @staticmethod
    def apply(
        rows: torch.Tensor,
        cols: torch.Tensor,
        vals: torch.Tensor,
        size: Sequence[int],
        mat: torch.Tensor,
        cuda_spmm_alg: int = 1,
    ) -> torch.Tensor:
        return spmm(rows, cols, vals, size, mat)


class MinkowskiSPMMAverageFunction:
    """Row r is the mean of mat[cols[i]] over the i with rows[i] = r, or 0 if there is none."""

    @staticmethod
    def apply(
        rows: torch.Tensor, cols: torch.Tensor, size: Sequence[int], mat: torch.Tensor, cuda_spmm_alg: int = 1
    ) -> torch.Tensor:
        return _reduce_pairs(rows, cols, size, mat, Reduction.MEAN)


class MinkowskiDirectMaxPoolingFunction:
    """Row r is the maximum of in_feat[in_map[i]] over the i with out_map[i] = r, or 0 if there is none."""

    @staticmethod
    def apply(
        in_map: torch.Tensor,
        out_map: torch.Tensor,
        in_feat: torch.Tensor,
        out_nrows: int,
        is_sorted: bool = False,
    ) -> torch.Tensor:
        return _reduce_pairs(out_map, in_map, (out_nrows, len(in_feat)), in_feat, Reduction.MAX)
