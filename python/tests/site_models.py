"""One small U-Net and its input, in each of the front ends whose tensors hold plain coordinates."""

import torch
from clouds import random_coordinates
from torch import nn

from voxconv import spconv
from voxconv.torchsparse import v14, v21

SIDE = 12


def cells(rows=150, seed=0, repeats=0, batch_size=2):
    """Batch index first, within SIDE. The last `repeats` rows are copies of earlier ones."""
    distinct = random_coordinates(rows, 3, batch_size, SIDE // 2, seed=seed)
    distinct[:, 1:] += SIDE // 2
    return torch.cat((distinct, distinct[torch.arange(repeats) // 2]))


class Spconv:
    name = "spconv"
    features = staticmethod(lambda x: x.features)
    rows = staticmethod(lambda x: x.indices)
    held = rows

    @staticmethod
    def tensor(features, rows, batch_size=2):
        return spconv.SparseConvTensor(features, rows, [SIDE] * 3, batch_size)

    @staticmethod
    def layer(inputs, outputs, kind, bias=False):
        if kind == "same":
            return spconv.SubMConv3d(inputs, outputs, 3, bias=bias, indice_key=f"same{outputs > 4}")
        if kind == "down":
            return spconv.SparseConv3d(inputs, outputs, 2, 2, bias=bias, indice_key="down")
        return spconv.SparseInverseConv3d(inputs, outputs, 2, "down", bias=bias)

    def block(self, inputs, outputs, kind):
        return spconv.SparseSequential(self.layer(inputs, outputs, kind), nn.BatchNorm1d(outputs), nn.ReLU())

    @staticmethod
    def cat(a, b):
        return a.replace_feature(torch.cat((a.features, b.features), 1))


class TorchSparse:
    features = staticmethod(lambda x: x.F)
    held = staticmethod(lambda x: x.C)

    def __init__(self, package):
        self.is_old, self.name = package is v14, f"torchsparse-{package.__version__[:3]}"

    @property
    def package(self):
        return v14 if self.is_old else v21

    def rows(self, x):
        return x.C.roll(1, 1) // x.C.new_tensor((1, *x.s)) if self.is_old else x.C

    def tensor(self, features, rows, batch_size=2):
        if self.is_old:
            return v14.SparseTensor(features, rows.roll(-1, 1))
        return v21.SparseTensor(features, rows, spatial_range=(batch_size, SIDE, SIDE, SIDE))

    def layer(self, inputs, outputs, kind, bias=False):
        window = (3, 1) if kind == "same" else (2, 2)
        return self.package.nn.Conv3d(inputs, outputs, *window, bias=bias, transposed=kind == "up")

    def block(self, inputs, outputs, kind):
        spnn = self.package.nn
        return nn.Sequential(self.layer(inputs, outputs, kind), spnn.BatchNorm(outputs), spnn.ReLU(True))

    def cat(self, a, b):
        return self.package.cat([a, b])


FRONT_ENDS = {front.name: front for front in (Spconv(), TorchSparse(v14), TorchSparse(v21))}


class UNet(nn.Module):
    def __init__(self, front):
        super().__init__()
        self.front = front.name
        self.stem, self.down = front.block(3, 4, "same"), front.block(4, 6, "down")
        self.deep, self.up = front.block(6, 6, "same"), front.block(6, 4, "up")
        self.head = front.layer(8, 2, "same", bias=True)

    def forward(self, x):
        fine = self.stem(x)
        coarse = self.down(fine)
        return self.head(FRONT_ENDS[self.front].cat(self.up(self.deep(coarse) + coarse), fine))


def cloud(front, device, dtype=torch.float32, **layout):
    rows = cells(**layout).to(device)
    features = torch.randn(len(rows), 3, generator=torch.Generator().manual_seed(len(rows)), dtype=dtype)
    return front.tensor(features.to(device), rows, layout.get("batch_size", 2))
