"""Switches that clients of spconv set."""

import os

SAVED_WEIGHT_LAYOUT = os.environ.get("SPCONV_SAVED_WEIGHT_LAYOUT", "")
"""That of the checkpoints to be loaded, if it is "RSCK" or "RSKC". Layers read it when they are made."""

# These choose among spconv's kernels, and so have no effect here.
ALL_WEIGHT_IS_KRSC = True
FILTER_HWIO = False
SPCONV_ALLOW_TF32 = False
SPCONV_DO_SORT = True
SPCONV_USE_DIRECT_TABLE = True
