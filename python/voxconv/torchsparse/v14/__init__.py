"""TorchSparse 1.4: coordinates are (x, y, z, batch), and are not divided by the stride."""

from .._tensor import PointTensor, cat
from . import nn as nn
from . import utils as utils
from ._tensor import SparseTensor

__all__ = ["PointTensor", "SparseTensor", "cat"]
__version__ = "1.4.0"
