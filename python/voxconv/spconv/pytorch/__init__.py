"""spconv's tensor and layers."""

# Each module lists its public names in its `__all__`.
# ruff: noqa: F403
from ..core import ConvAlgo as ConvAlgo
from . import conv, modules, pool, tables
from . import functional as functional
from . import hash as hash
from . import ops as ops
from . import utils as utils
from .conv import *
from .core import SparseConvTensor as SparseConvTensor
from .modules import *
from .pool import *
from .tables import *

# Not `core` and `utils`: the parent package imports these names, and has modules of its own by those two.
__all__ = ["ConvAlgo", "SparseConvTensor", "conv", "functional", "modules", "ops", "pool", "tables"]
__all__ += conv.__all__
__all__ += modules.__all__
__all__ += pool.__all__
__all__ += tables.__all__
