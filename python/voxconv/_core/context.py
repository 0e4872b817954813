"""The library's contexts: one for each device and setting, on PyTorch's streams and memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from os import register_at_fork

import torch

from .. import _native

# In the order of vxc_dtype.
FLOATING_TYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
DTYPES = (*FLOATING_TYPES, torch.int32, torch.uint8)
_native.meet_pytorch(
    DTYPES, torch.Tensor, torch.nn.Parameter, getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
)

_CPU = torch.device("cpu")  # Making one is a call that PyTorch's modes see.
_contexts: dict[tuple[torch.device, int, bool], _native.Context] = {}
_inherited: list[_native.Context] = []
_forked = False


def _set_aside() -> None:
    """A forked child neither uses nor releases its parent's contexts: a thread may have been inside one."""
    global _forked
    _forked = True
    _inherited.extend(_contexts.values())
    _contexts.clear()


register_at_fork(after_in_child=_set_aside)


@contextmanager
def serial_after_fork() -> Iterator[None]:
    """OpenMP's threads do not survive a fork, and PyTorch hangs in a child that asks for them."""
    threads = torch.get_num_threads() if _forked else 1
    if threads > 1:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        if threads > 1:
            torch.set_num_threads(threads)


def _gpu_allocator() -> tuple[Callable[[int, int], int], Callable[[int], None]]:
    """What torch.cuda.caching_allocator_alloc() and its counterpart call."""
    return torch._C._cuda_cudaCachingAllocator_raw_alloc, torch._C._cuda_cudaCachingAllocator_raw_delete


def _gpu_state(index: int) -> tuple[Callable[[], int], Callable[[], int], Callable[[int], object]]:
    """What torch.cuda.current_stream() and torch.cuda.device call. Their objects take as long as a launch."""
    return (
        partial(torch._C._cuda_getCurrentRawStream, index),
        partial(torch._C._cuda_exchangeDevice, index),
        torch._C._cuda_maybeExchangeDevice,
    )


def _create(device: torch.device, threads: int, torch_memory: bool) -> _native.Context:
    """A context calls back only into C functions, where no signal handler can run."""
    if device.type == "cpu":
        return _native.context_create(device, -1, threads, None, None, None, None, None)
    torch.cuda.init()
    allocate, free = _gpu_allocator() if torch_memory else (None, None)
    return _native.context_create(device, device.index, 0, allocate, free, *_gpu_state(device.index))


def _resolve(device: torch.device) -> torch.device:
    if device.type == "cpu":
        return _CPU
    if device.type != "cuda":
        raise ValueError(f"voxconv runs on the CPU and on CUDA devices, not on {device}")
    return torch.device("cuda", torch.cuda.current_device()) if device.index is None else device


def context_for(device: torch.device, threads: int = 0, torch_memory: bool = True) -> _native.Context:
    """`threads` counts on the CPU, with 0 for PyTorch's. Without `torch_memory` a GPU uses cudaMalloc."""
    device = _resolve(device)
    key = (
        (device, threads or torch.get_num_threads(), True)
        if device.type == "cpu"
        else (device, 0, torch_memory)
    )
    return _contexts.get(key) or _contexts.setdefault(key, _create(*key))


def contexts_on(device: torch.device) -> list[_native.Context]:
    wanted = _resolve(device)
    return [context for key, context in list(_contexts.items()) if key[0] == wanted]
