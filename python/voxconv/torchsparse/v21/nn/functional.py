"""The functions of version 2.1."""

from torch import Tensor
from torch.nn import functional

from ..._layers import global_avg_pool, global_max_pool, leaky_relu, relu, spcrop
from ..._points import corner_weights, hashes_of, spcount, spdevoxelize, sphashquery, spvoxelize
from ..._tensor import AnyTensor, fapply
from .._config import (
    ConvMode,
    Dataflow,
    get_conv_mode,
    get_downsample_mode,
    get_kmap_mode,
    set_conv_mode,
    set_downsample_mode,
    set_kmap_mode,
)
from . import _conv_config as conv_config
from ._convolution import conv3d

__all__ = [
    "ConvMode",
    "Dataflow",
    "calc_ti_weights",
    "conv3d",
    "conv_config",
    "get_conv_mode",
    "get_downsample_mode",
    "get_kmap_mode",
    "global_avg_pool",
    "global_max_pool",
    "leaky_relu",
    "relu",
    "set_conv_mode",
    "set_downsample_mode",
    "set_kmap_mode",
    "silu",
    "spcount",
    "spcrop",
    "spdevoxelize",
    "sphash",
    "sphashquery",
    "spvoxelize",
]


def silu(input: AnyTensor, inplace: bool = True) -> AnyTensor:
    return fapply(input, functional.silu, inplace)


def calc_ti_weights(coords: Tensor, idx_query: Tensor, scale: float = 1) -> Tensor:
    """Trilinear weights [N, 8] of the corners in `idx_query` [N, 8], over their sum plus 1e-8."""
    return corner_weights(coords, idx_query, scale)


def sphash(coords: Tensor, offsets: Tensor | None = None) -> Tensor:
    """int64 [N] for rows (batch, x, y, z), or [K, N] with the offsets [K, 3] added."""
    return hashes_of(coords, offsets, 1)
