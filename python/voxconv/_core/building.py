"""Lets sets and maps be made and read inside the transforms of `torch.func`."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import torch
from torch._C import _are_functorch_transforms_active, _functorch

from .profiling import is_profiled, named

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Value = TypeVar("_Value")


def unwrapped(value: _Value) -> _Value:
    """A tensor's values with no derivative. A transform's wrapper has no memory for the library to read."""
    tensor: Any = value
    while isinstance(tensor, torch.Tensor) and _functorch.is_functorch_wrapped_tensor(tensor):
        if not _functorch.is_gradtrackingtensor(tensor):
            raise RuntimeError(
                "voxconv cannot make coordinates or maps from a tensor that vmap or functionalize has "
                "transformed; make them outside, and put several clouds in one batch"
            )
        tensor = _functorch.get_unwrapped(tensor)
    return cast(_Value, tensor)


def as_list(tensor: torch.Tensor) -> Any:
    """`tolist()`, which older versions of PyTorch refuse inside a transform."""
    if not _are_functorch_transforms_active():
        return tensor.tolist()
    with torch._C._DisableFuncTorch():
        return unwrapped(tensor).tolist()


def building(name: str) -> Callable[[_Function], _Function]:
    """Marks a function that makes or reads a set or a map, and gives it a name in the profiler.

    No transform sees inside it, so the tensors that it makes can be cached for later calls.
    """

    def mark(function: _Function) -> _Function:
        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if not _are_functorch_transforms_active():
                return (named(name, function) if is_profiled() else function)(*args, **kwargs)
            with torch._C._DisableFuncTorch():
                given = {key: unwrapped(value) for key, value in kwargs.items()}
                return named(name, function)(*map(unwrapped, args), **given)

        return cast(_Function, call)

    return mark
