"""A front end on the core alone, with PyTorch's names and layout of weights."""

import torch

from voxconv._core.front_ends import register_tensor_type
from voxconv._core.maps import KernelShape, Reduction, Region
from voxconv._core.ops.convolution import convolve
from voxconv._core.ops.rows import merge
from voxconv._core.store import Store

ONES = (1, 1, 1)


class Voxels:
    def __init__(self, values, cells, store):
        self.values, self.cells, self.store = values, cells, store

    @staticmethod
    def at(values, coordinates, reduction=None):
        store = Store(3, 0, None, True)
        cells, along = store.insert(coordinates, ONES)
        cells.reduction = reduction = Reduction.MEAN if reduction is None else reduction
        return Voxels(merge(values, along, reduction), cells, store)

    def map(self, function):
        return Voxels(function(self.values), self.cells, self.store)


class Conv(torch.nn.Conv3d):
    """Without a stride it stays on its input's cells."""

    def forward(self, x):
        if x.values.shape[0] > 1 << 30:  # A front end's own check is no branch of the user's.
            raise ValueError("too many rows")
        shape = KernelShape(Region.PADDED, self.kernel_size, self.stride, self.dilation, (), self.padding)
        cells = x.cells if self.stride == ONES else x.store.reached(x.cells, shape, False)
        weights = self.weight.permute(4, 3, 2, 1, 0).flatten(0, 2)
        values = convolve(x.values, weights, self.bias, x.cells.kernel_map(cells, shape, False))
        return Voxels(values, cells, x.store)


register_tensor_type(Voxels, __name__, lambda x: (x.values, x.cells), lambda _, *parts: Voxels.at(*parts))
