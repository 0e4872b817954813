"""PyTorch's allocators, for the library. A stream is the address of a cudaStream_t, and 0 on the CPU."""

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
        self._streams: dict[int, int] = {}
        self._allocate = torch._C._cuda_cudaCachingAllocator_raw_alloc
        self._delete = torch._C._cuda_cudaCachingAllocator_raw_delete

    def allocate(self, size: int, stream: int) -> int:
        address = self._allocate(size, stream)
        self._streams[address] = stream
        return address

    def free(self, address: int, stream: int) -> None:
        own = self._streams.pop(address)
        if own != stream:  # PyTorch reuses the block on its own stream, which must not overtake this one.
            self._stream(own).wait_stream(self._stream(stream))
        self._delete(address)

    def _stream(self, stream: int) -> torch.cuda.Stream:
        return (
            torch.cuda.ExternalStream(stream, self._device)
            if stream
            else torch.cuda.default_stream(self._device)
        )
