"""A small network, and an allocator that shows what it holds."""

import torch

import voxconv.minkowski as ME
from voxconv import _native
from voxconv._core.context import _gpu_allocator, _gpu_state


def network(device):
    return torch.nn.Sequential(
        ME.MinkowskiConvolution(3, 8, 3, dimension=3),
        ME.MinkowskiConvolution(8, 8, 2, 2, dimension=3),
        ME.MinkowskiConvolutionTranspose(8, 2, 2, 2, dimension=3),
    ).to(device)


def host_block(blocks, size):
    block = torch.empty(size + 256, dtype=torch.uint8)
    address = block.data_ptr() + -block.data_ptr() % 256
    blocks[address] = block
    return address


class Allocator:
    """Watches PyTorch's, under every manager that is made during a test."""

    def __init__(self, device, monkeypatch):
        self.live = {}
        self.before = lambda: None
        if device.type == "cuda":
            torch.cuda.init()
            index, state, (self.take, self.give) = 0, _gpu_state(0), _gpu_allocator()
        else:
            blocks = {}
            index, state, self.give = -1, [None] * 3, blocks.pop
            self.take = lambda size, _: host_block(blocks, size)
        context = _native.context_create(device, index, 0, self.allocate, self.free, *state)
        monkeypatch.setattr("voxconv._core.store.context_for", lambda *_: context)

    def allocate(self, size, stream):
        self.before()
        address = self.take(size, stream)
        self.live[address] = size
        return address

    def free(self, address):
        del self.live[address]
        self.give(address)

    def live_bytes(self):
        return sum(self.live.values())
