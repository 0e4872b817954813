"""What users can ask about the library's contexts."""

from typing import NamedTuple

import torch

from . import _native
from ._core.context import contexts_on


class Diagnostics(NamedTuple):
    """What the library has done on one device in this process."""

    launches: int
    """Kernels, fills, copies, sorts and scans; on the CPU, their loops."""
    zero_launches: int
    """Requests for no work that got as far as the launch gate. Should stay 0."""
    waits: int
    """Times that the host waited for the GPU."""
    pending_error: int
    """This thread's cudaError_t in the library's CUDA runtime; 0 for none."""


def diagnostics(device: torch.device | str = "cuda") -> Diagnostics:
    """Reads the counters. It neither waits nor clears a pending error."""
    counters = [_native.context_diagnostics(context) for context in contexts_on(torch.device(device))]
    launches, zero_launches, waits, errors = zip((0, 0, 0, 0), *counters, strict=True)
    return Diagnostics(sum(launches), sum(zero_launches), sum(waits), max(errors))
