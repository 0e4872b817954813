"""The library's contexts: one for each device and setting, on PyTorch's streams and memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from os import register_at_fork
from typing import NamedTuple

import torch

from . import _native
from ._memory import GpuMemory, HostMemory

# In the order of vxc_dtype.
_native.set_dtypes((torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.int32, torch.uint8))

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


def _stream_getter(index: int) -> Callable[[], int]:
    # The public way builds a Stream object, which takes as long as a launch.
    raw = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return partial(raw, index) if raw else lambda: torch.cuda.current_stream(index).cuda_stream


def _create(device: torch.device, threads: int, torch_memory: bool) -> _native.Context:
    if device.type == "cpu":
        host = HostMemory()
        return _native.context_create(device, -1, threads, None, host.allocate, host.free)
    torch.cuda.init()
    memory = GpuMemory(device)
    allocator = (memory.allocate, memory.free) if torch_memory else (None, None)
    return _native.context_create(device, device.index, 0, _stream_getter(device.index), *allocator)


def _resolve(device: torch.device) -> torch.device:
    if device.type == "cpu":
        return torch.device("cpu")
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
    wanted = _resolve(torch.device(device))
    counters = [_native.context_diagnostics(c) for key, c in list(_contexts.items()) if key[0] == wanted]
    launches, zero_launches, waits, errors = zip((0, 0, 0, 0), *counters, strict=True)
    return Diagnostics(sum(launches), sum(zero_launches), sum(waits), max(errors))
