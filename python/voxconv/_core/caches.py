"""Caches of data on a device.

Work that a CUDA graph captures has not run, so its results exist for the rest of that capture only. They must
not be kept for later calls.
"""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar, overload

import torch

from .. import _native
from .context import context_for

_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")


def stream_of(device: torch.device) -> int:
    """PyTorch's current cudaStream_t; 0 for the default one, and on the CPU."""
    return torch._C._cuda_getCurrentRawStream(device.index) if device.type == "cuda" else 0


def capture_on(device: torch.device) -> int:
    """Names the graph capture that the device's current stream is in; 0 outside of any."""
    return _native.context_capture(context_for(device)) if stream_of(device) else 0


class DeviceCache(dict[_Key, _Value]):
    """A dictionary that sets aside what is made during a capture."""

    _capture = 0
    _captured: dict[_Key, _Value]

    def for_now(self, device: torch.device) -> dict[_Key, _Value]:
        """Where to look after a miss, and where to put what is then made."""
        capture = capture_on(device)
        if capture != self._capture:
            self._captured, self._capture = {}, capture
        return self._captured if capture else self


class cached_on_device(Generic[_Value]):
    """A `cached_property`, of an object with a `device`, that keeps nothing made during a capture."""

    def __init__(self, make: Callable[[Any], _Value]) -> None:
        self._make = make
        self.__doc__ = make.__doc__

    @overload
    def __get__(self, owner: None, kind: type | None = None) -> "cached_on_device[_Value]": ...

    @overload
    def __get__(self, owner: object, kind: type | None = None) -> _Value: ...

    def __get__(self, owner: Any, kind: type | None = None) -> "_Value | cached_on_device[_Value]":
        if owner is None:
            return self
        value = self._make(owner)
        if not capture_on(owner.device):
            owner.__dict__[self._make.__name__] = value
        return value
