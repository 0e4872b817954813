"""The functions of version 1.4."""

from torch import Tensor

from ..._layers import global_avg_pool, global_max_pool, leaky_relu, relu, spcrop
from ..._points import corner_weights, hashes_of, spcount, spdevoxelize, sphashquery, spvoxelize
from ._convolution import conv3d, spdownsample

__all__ = [
    "calc_ti_weights",
    "conv3d",
    "global_avg_pool",
    "global_max_pool",
    "leaky_relu",
    "relu",
    "spcount",
    "spcrop",
    "spdevoxelize",
    "spdownsample",
    "sphash",
    "sphashquery",
    "spvoxelize",
]


def calc_ti_weights(coords: Tensor, idx_query: Tensor, scale: float = 1) -> Tensor:
    """Trilinear weights [8, N] of the corners in `idx_query` [8, N], over their sum plus 1e-8."""
    return corner_weights(coords, idx_query.T, scale).T.contiguous()


def sphash(coords: Tensor, offsets: Tensor | None = None) -> Tensor:
    """int64 [N] for rows (x, y, z, batch), or [K, N] with the offsets [K, 3] added. It has 60 bits."""
    hashes = hashes_of(coords, offsets, 0)
    return (hashes >> 60 & 15) ^ (hashes & (1 << 60) - 1)
