"""Weights in the layouts of other libraries."""

from enum import IntEnum
from math import prod

from torch import Tensor

from .. import _native
from .context import context_for
from .maps import KernelShape


class WeightLayout(IntEnum):
    """A vxc_weight_layout."""

    SPCONV_KRSC = 0
    SPCONV_RSKC = 1
    SPCONV_RSCK = 2
    TORCHSPARSE = 3
    TORCH = 4


def import_weights(saved: Tensor, layout: WeightLayout, shape: KernelShape, out_channels: int) -> Tensor:
    """A copy as [K, Cin, Cout], which `convolve()` takes. It has no gradient."""
    out = saved.new_empty(saved.shape).view(prod(shape.size), -1, out_channels)
    _native.weights_import(context_for(saved.device), layout, shape, saved, out)
    return out
