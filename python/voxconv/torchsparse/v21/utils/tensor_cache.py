"""What related tensors share."""

from collections.abc import Hashable
from enum import Enum
from typing import Any


class TensorCache:
    """`cmaps` has the coordinates and the spatial range at each stride. It takes further attributes."""

    def __init__(self) -> None:
        self.cmaps: dict[Hashable, Any] = {}
        self.kmaps: dict[Hashable, Any] = {}
        self.hashmaps: dict[Hashable, Any] = {}


class TensorCacheMode(Enum):
    SEPARATE_TENSOR_CACHE = 0
    GLOBAL_TENSOR_CACHE = 1


_mode = TensorCacheMode.SEPARATE_TENSOR_CACHE
_shared: TensorCache | None = None


def get_tensor_cache_mode() -> TensorCacheMode:
    return _mode


def set_tensor_cache_mode(mode: TensorCacheMode) -> None:
    global _mode
    _mode = TensorCacheMode(mode)


def get_global_tensor_cache() -> TensorCache | None:
    return _shared


def set_global_tensor_cache(tensor_cache: TensorCache | None) -> None:
    global _shared
    _shared = tensor_cache


def clear_global_tensor_cache() -> None:
    set_global_tensor_cache(None)


def _cache_for_a_new_tensor() -> TensorCache:
    if _mode == TensorCacheMode.SEPARATE_TENSOR_CACHE:
        return TensorCache()
    set_global_tensor_cache(cache := _shared or TensorCache())
    return cache
