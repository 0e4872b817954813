"""The functions of version 1.4."""

from torch import Tensor

from ..._layers import global_avg_pool, global_max_pool, leaky_relu, relu, spcrop
from ..._points import corner_weights, spcount, spdevoxelize, sphash, sphashquery, spvoxelize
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
