"""The process-wide settings: the shared coordinate manager and the GPU allocator."""

import warnings
from typing import TYPE_CHECKING

from ._enums import GPUMemoryAllocatorType, SparseTensorOperationMode

if TYPE_CHECKING:
    from ._manager import CoordinateManager

__all__ = [
    "clear_global_coordinate_manager",
    "global_coordinate_manager",
    "set_global_coordinate_manager",
    "set_gpu_allocator",
    "set_memory_manager_backend",
    "set_sparse_tensor_operation_mode",
    "sparse_tensor_operation_mode",
]


_mode = SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER
_manager: "CoordinateManager | None" = None
_allocator = GPUMemoryAllocatorType.PYTORCH


def set_sparse_tensor_operation_mode(operation_mode: SparseTensorOperationMode) -> None:
    """Chooses whether new tensors get a manager each, or share the global one."""
    global _mode
    _mode = SparseTensorOperationMode(operation_mode)


def sparse_tensor_operation_mode() -> SparseTensorOperationMode:
    return _mode


def global_coordinate_manager() -> "CoordinateManager | None":
    return _manager


def set_global_coordinate_manager(coordinate_manager: "CoordinateManager | None") -> None:
    global _manager
    _manager = coordinate_manager


def clear_global_coordinate_manager() -> None:
    set_global_coordinate_manager(None)


def gpu_allocator() -> GPUMemoryAllocatorType:
    return _allocator


def set_gpu_allocator(backend: GPUMemoryAllocatorType) -> None:
    """Chooses where later managers take their memory: PyTorch's cache, or cudaMalloc, which is slower."""
    global _allocator
    _allocator = GPUMemoryAllocatorType(backend)


def set_memory_manager_backend(backend: GPUMemoryAllocatorType) -> None:
    warnings.warn("set_memory_manager_backend is the old name of set_gpu_allocator", stacklevel=2)
    set_gpu_allocator(backend)
