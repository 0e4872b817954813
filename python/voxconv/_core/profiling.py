"""Shows the library's work to PyTorch's profiler and to its counter of FLOPs."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import torch
from torch._C._autograd import _profiler_enabled as is_profiled
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

__all__ = ["count_product", "is_counting_flops", "is_profiled", "named"]

_Function = TypeVar("_Function", bound=Callable[..., Any])
# The first, from PyTorch 2.2, is listed as an operator rather than as an annotation.
_range: Any = getattr(torch._C._profiler, "_RecordFunctionFast", torch.profiler.record_function)


def _in_range(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with _range(f"voxconv::{name}"):
        return function(*args, **kwargs)


def named(name: str, function: _Function) -> _Function:
    """The function, to be called at once. A profiler that is running lists the call as voxconv::name."""
    return cast(_Function, partial(_in_range, name, function)) if is_profiled() else function


def is_counting_flops() -> bool:
    # By name, since importing that module imports Triton.
    kinds = (kind for mode in _get_current_dispatch_mode_stack() for kind in type(mode).__mro__)
    return any(kind.__module__ == "torch.utils.flop_counter" for kind in kinds)


def count_product(rows: int, inner: int, columns: int) -> None:
    """Shows the counter a matrix product of that size, which takes no memory and no work."""
    torch.mm(torch.empty((rows, inner), device="meta"), torch.empty((inner, columns), device="meta"))
