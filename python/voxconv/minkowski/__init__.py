"""MinkowskiEngine 0.5.4's interface: `import voxconv.minkowski as ME`. See docs/minkowski.md."""

# Each module lists its public names in its `__all__`.
# ruff: noqa: F403
from .._core.compiling import run_uncompiled as _run_uncompiled
from . import MinkowskiFunctional as MinkowskiFunctional
from . import MinkowskiOps as MinkowskiOps
from . import modules as modules
from . import utils as utils
from ._alias import *
from ._broadcast import *
from ._common import *
from ._conversion import *
from ._convolution import *
from ._diagnostics import *
from ._enums import *
from ._field import *
from ._helpers import *
from ._interpolation import *
from ._kernel import *
from ._key import *
from ._linear import *
from ._manager import *
from ._network import *
from ._nonlinearity import *
from ._normalization import *
from ._pooling import *
from ._pruning import *
from ._settings import *
from ._sparse_tensor import *
from ._spmm import *
from ._stack import *
from ._sync_batch_norm import *
from ._union import *

__version__ = "0.5.4"

_run_uncompiled(__name__)
