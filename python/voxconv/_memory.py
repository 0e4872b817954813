"""PyTorch's allocators, for the library. A stream is the address of a cudaStream_t, and 0 on the CPU."""

import os
from collections import deque

import torch


class HostMemory:
    def __init__(self) -> None:
        self._blocks: dict[int, torch.Tensor] = {}

    def allocate(self, size: int, stream: int) -> int:
        # PyTorch aligns to 64 bytes only.
        block = torch.empty(size + 256, dtype=torch.uint8, device="cpu")
        address = block.data_ptr() + -block.data_ptr() % 256
        self._blocks[address] = block
        return address

    def free(self, address: int, stream: int) -> None:
        del self._blocks[address]


class GpuMemory:
    """The caching allocator, by the quicker calls behind torch.cuda.caching_allocator_alloc().

    The library has selected the device.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._process = os.getpid()
        self._streams: dict[int, int] = {}
        self._in_use: deque[tuple[torch.cuda.Event, int]] = deque()
        self._allocate = torch._C._cuda_cudaCachingAllocator_raw_alloc
        self._delete = torch._C._cuda_cudaCachingAllocator_raw_delete

    def allocate(self, size: int, stream: int) -> int:
        if self._in_use:
            self._take_back()
        try:
            address = self._allocate(size, stream)
        except torch.cuda.OutOfMemoryError:
            if not self._in_use:
                raise
            self._take_back(wait=True)
            address = self._allocate(size, stream)
        self._streams[address] = stream
        return address

    def free(self, address: int, stream: int) -> None:
        """PyTorch reuses a block on its own stream, which must not overtake the one that used it last."""
        own = self._streams.pop(address)
        if own == stream:
            self._delete(address)
            return
        if os.getpid() != self._process:  # A forked child cannot reach the streams, nor reuse the block.
            return
        last = self._stream(stream)
        with torch.cuda.stream(last):
            captured = torch.cuda.is_current_stream_capturing()
        if captured:  # The library frees only what the same capture took, so both streams are part of it.
            self._stream(own).wait_stream(last)
            self._delete(address)
        elif last.query():
            self._delete(address)
        else:  # Its own stream may be gone, or in a capture that must not wait for this one.
            self._in_use.append((last.record_event(), address))

    def _take_back(self, wait: bool = False) -> None:
        while self._in_use and not torch.cuda.is_current_stream_capturing():
            done, address = self._in_use[0]
            if wait:
                done.synchronize()
            elif not done.query():
                return
            self._in_use.popleft()
            self._delete(address)

    def _stream(self, stream: int) -> torch.cuda.Stream:
        return (
            torch.cuda.ExternalStream(stream, self._device)
            if stream
            else torch.cuda.default_stream(self._device)
        )
