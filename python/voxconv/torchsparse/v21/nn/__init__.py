"""The layers of version 2.1."""

# ruff: noqa: F403
from typing import Any as _Any

from torch import nn as _nn

from ..._layers import *
from . import functional as functional
from . import utils as utils
from ._convolution import Conv3d as Conv3d


class SiLU(_nn.SiLU):
    def forward(self, input: _Any) -> _Any:
        return utils.fapply(input, super().forward)


class InstanceNorm(_nn.InstanceNorm1d):
    """As in TorchSparse, PyTorch's layer is given the matrix of features, and so normalises each row."""

    def forward(self, input: _Any) -> _Any:
        return utils.fapply(input, super().forward)
