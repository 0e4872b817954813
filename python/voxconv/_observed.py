"""Lets `export()` watch the library's operators as it does PyTorch's."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from torch.overrides import handle_torch_function, has_torch_function_unary

_Function = TypeVar("_Function", bound=Callable[..., Any])


def observed(function: _Function) -> _Function:
    """A torch function mode sees a call of this function as one step, and nothing inside it."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if has_torch_function_unary(None):  # True only under a mode.
            return handle_torch_function(call, (), *args, **kwargs)
        return function(*args, **kwargs)

    return cast(_Function, call)
