"""Reductions over the caller's pairs of rows: products with a sparse matrix, and direct max pooling."""

from collections.abc import Sequence

import torch

from .._core.maps import Reduction
from .._core.ops.pairs import as_vector, reduce_pairs

__all__ = [
    "MinkowskiDirectMaxPoolingFunction",
    "MinkowskiSPMMAverageFunction",
    "MinkowskiSPMMFunction",
    "spmm",
]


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

    `vals` is [N] or [N, 1]. `is_sorted` and `cuda_spmm_alg` have no effect.
    """
    return reduce_pairs(rows, cols, size, mat, Reduction.SUM, vals)


def spmm_average(
    rows: torch.Tensor, cols: torch.Tensor, size: Sequence[int], mat: torch.Tensor, cuda_spmm_alg: int = 1
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """`MinkowskiSPMMAverageFunction`, then the averaging matrix by rows: its indices [2, N] and values."""
    result = reduce_pairs(rows, cols, size, mat, Reduction.MEAN)
    rows, order = as_vector(rows).long().sort(stable=True)
    shares = 1 / rows.bincount()[rows].double()
    return result, torch.stack((rows, as_vector(cols).long()[order])), shares.to(mat.dtype)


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
        return reduce_pairs(rows, cols, size, mat, Reduction.MEAN)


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
        return reduce_pairs(out_map, in_map, (out_nrows, len(in_feat)), in_feat, Reduction.MAX)
