"""Helpers for layers of your own."""

from ..._sizes import get_kernel_offsets
from ..._tensor import fapply

__all__ = ["fapply", "get_kernel_offsets"]
