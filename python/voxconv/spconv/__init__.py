"""spconv 2.3's interface: `import voxconv.spconv as spconv`. See docs/spconv.md.

The layers are in `pytorch`, as in spconv 2, and here too, as in spconv 1.
"""

# ruff: noqa: F403
from .._core.compiling import run_uncompiled as _run_uncompiled
from . import constants as constants
from . import core as core
from . import pytorch as pytorch
from . import utils as utils
from ._alias import install_as_spconv as install_as_spconv
from .core import AlgoHint as AlgoHint
from .pytorch import *

__version__ = "2.3.8"
SPCONV_VERSION_NUMBERS = [2, 3, 8]

_run_uncompiled(__name__)
