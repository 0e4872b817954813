"""Lets `export()` watch the library's operators as it does PyTorch's."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from torch._C import (
    DisableTorchFunction,
    _get_function_stack_at,
    _is_tracing,
    _len_torch_dispatch_stack,
    _len_torch_function_stack,
    _pop_torch_function_stack,
    _push_on_torch_function_stack,
)
from torch.overrides import has_torch_function_unary
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _refuse_make_fx() -> None:
    """It would record only the allocation of a result, and replay that uninitialised."""
    if any(type(mode).__name__ == "ProxyTorchDispatchMode" for mode in _get_current_dispatch_mode_stack()):
        raise RuntimeError("make_fx cannot record voxconv's operators; use voxconv.export()")


def refuse_tracing() -> None:
    """For each call that makes a map from a tensor's values, which a trace would hold as a constant."""
    if _is_tracing():
        raise RuntimeError(
            "torch.jit.trace would freeze this input's coordinates into the model; use voxconv.export"
        )


def observed(function: _Function) -> _Function:
    """A torch function mode sees a call of this function as one step, and nothing inside it."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if _len_torch_dispatch_stack():
            _refuse_make_fx()
        if not has_torch_function_unary(None):  # True only under a mode.
            return function(*args, **kwargs)
        depth = _len_torch_function_stack()
        mode = _get_function_stack_at(depth - 1)
        try:
            _pop_torch_function_stack()  # as handle_torch_function() does, in less time
            result = mode.__torch_function__(call, (), args, kwargs)
            _push_on_torch_function_stack(mode)
        except BaseException:  # Ctrl-C may fall on either side of those calls.
            if _len_torch_function_stack() < depth:
                _push_on_torch_function_stack(mode)
            raise
        return result

    return cast(_Function, call)


def unobserved(function: _Function) -> _Function:
    """No torch function mode or tensor subclass sees the calls inside this function."""

    @wraps(function)
    def call(*args: Any) -> Any:
        # In Python 3.14 a signal can fall between a `with` statement's entry and its body, and skip its exit.
        disabled = DisableTorchFunction()
        try:
            disabled.__enter__()
            result = function(*args)
            disabled.__exit__(None, None, None)  # Under a profile function, one can fall before this call.
        except BaseException:
            disabled.__exit__(None, None, None)
            raise
        return result

    return cast(_Function, call)
