"""TorchSparse 2.1: coordinates are (batch, x, y, z), and are divided by the stride."""

from .._tensor import PointTensor, cat
from . import backbones as backbones
from . import backend as backend
from . import backends as backends
from . import nn as nn
from . import tensor as tensor
from . import utils as utils
from .tensor import SparseTensor, generative_add

__all__ = ["PointTensor", "SparseTensor", "cat", "generative_add"]
__version__ = "2.1.0"
