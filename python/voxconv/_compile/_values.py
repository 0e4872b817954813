"""Copies of tensors, to notice a change that leaves no other sign, such as one through `.data`."""

from collections import defaultdict
from collections.abc import Sequence
from operator import eq

import torch
from torch import Tensor

from .. import _native
from .._core.context import context_for

_SPAN_BYTES = 64 << 10


def _bytes_of(tensor: Tensor) -> Tensor:
    """The memory that its elements span."""
    span = 1 + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.as_strided((span,), (1,)).view(torch.uint8)


class _OnGpu:
    """One launch compares them all."""

    def __init__(self, device: torch.device, memory: list[Tensor]) -> None:
        self._context = context_for(device)
        self._copies = [part.clone() for part in memory]
        pairs = [
            (part.data_ptr() + start, copy.data_ptr() + start, min(_SPAN_BYTES, len(part) - start))
            for part, copy in zip(memory, self._copies, strict=True)
            for start in range(0, len(part), _SPAN_BYTES)
        ]
        self._pairs = torch.tensor(pairs, dtype=torch.int64, device=device)
        self._differs = torch.zeros(1, dtype=torch.int32, device=device)

    def start(self) -> None:
        _native.compare_spans(
            self._context, self._pairs.data_ptr(), len(self._pairs), self._differs.data_ptr()
        )

    def are_same(self) -> bool:
        return not self._differs.item()


class Values:
    """Once they have differed they always do."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._tensors, self._aliases = tensors, [tensor.detach() for tensor in tensors]
        self._addresses = list(map(Tensor.data_ptr, self._aliases))
        memory = defaultdict(list)
        for alias in self._aliases:
            if alias.numel():
                memory[alias.device].append(_bytes_of(alias))
        self._buffers = [part.numpy().data for part in memory.pop(torch.device("cpu"), [])]
        self._bytes = list(map(bytearray, self._buffers))
        self._on_gpus = [_OnGpu(*item) for item in memory.items()]

    def are_in_place(self) -> bool:
        return all(map(Tensor.is_set_to, self._tensors, self._aliases))

    def start(self) -> bool:
        """Queues the comparison, unless a storage has moved."""
        if list(map(Tensor.data_ptr, self._aliases)) != self._addresses:
            return False
        for gpu in self._on_gpus:
            gpu.start()
        return True

    def are_same(self) -> bool:
        """Waits for the comparison."""
        return all(map(eq, self._bytes, self._buffers)) and all(map(_OnGpu.are_same, self._on_gpus))
