"""The layers of version 1.4."""

# ruff: noqa: F403
from ..._layers import *
from . import functional as functional
from . import utils as utils
from ._convolution import Conv3d as Conv3d
