"""MinkUNet and ResNet, with the state_dict keys of MinkowskiEngine's examples."""

from torch import nn

import voxconv.minkowski as ME
from voxconv.minkowski.modules.resnet_block import BasicBlock


def _stage(block, inputs, planes, count, D, stride=1):
    outputs = planes * block.expansion
    shortcut = None
    if stride != 1 or inputs != outputs:
        projection = ME.MinkowskiConvolution(inputs, outputs, 1, stride, dimension=D)
        shortcut = nn.Sequential(projection, ME.MinkowskiBatchNorm(outputs))
    first = block(inputs, planes, stride, downsample=shortcut, dimension=D)
    return nn.Sequential(first, *(block(outputs, planes, dimension=D) for _ in range(count - 1)))


class MinkUNet(nn.Module):
    """`layers` and `planes` have a value for each of four stages down and four up."""

    def __init__(
        self, in_channels, out_channels, layers=(1,) * 8, planes=(8,) * 8, init_dim=8, block=BasicBlock, D=3
    ):
        super().__init__()
        self.conv0p1s1 = ME.MinkowskiConvolution(in_channels, init_dim, 5, dimension=D)
        self.bn0 = ME.MinkowskiBatchNorm(init_dim)
        down = [(f"conv{i + 1}p{1 << i}s2", f"bn{i + 1}", f"block{i + 1}") for i in range(4)]
        up = [(f"convtr{i + 4}p{16 >> i}s2", f"bntr{i + 4}", f"block{i + 5}") for i in range(4)]
        self.stages = down + up
        channels, skips = init_dim, []
        for names, width, count in zip(self.stages, planes, layers, strict=True):
            if names in down:
                skips.append(channels)
                conv, joined = ME.MinkowskiConvolution(channels, channels, 2, 2, dimension=D), channels
            else:
                conv = ME.MinkowskiConvolutionTranspose(channels, width, 2, 2, dimension=D)
                joined = width + skips.pop()
            parts = conv, ME.MinkowskiBatchNorm(conv.out_channels), _stage(block, joined, width, count, D)
            for name, part in zip(names, parts, strict=True):
                self.add_module(name, part)
            channels = width * block.expansion
        self.final = ME.MinkowskiConvolution(channels, out_channels, 1, bias=True, dimension=D)
        self.relu = ME.MinkowskiReLU(inplace=True)

    def forward(self, x):
        x = self.relu(self.bn0(self.conv0p1s1(x)))
        skips = []
        for names in self.stages:
            conv, norm, blocks = (getattr(self, name) for name in names)
            if not conv.is_transpose:
                skips.append(x)
            x = self.relu(norm(conv(x)))
            x = blocks(ME.cat(x, skips.pop()) if conv.is_transpose else x)
        return self.final(x)


def minkunet34c(in_channels=3, out_channels=20, D=3):
    layers, planes = (2, 3, 4, 6, 2, 2, 2, 2), (32, 64, 128, 256, 256, 128, 96, 96)
    return MinkUNet(in_channels, out_channels, layers, planes, 32, D=D)


class ResNet(nn.Sequential):
    """A classifier. `layers` and `planes` have a value for each of four stages."""

    def __init__(
        self, in_channels, out_channels, layers=(1,) * 4, planes=(8,) * 4, init_dim=8, block=BasicBlock, D=3
    ):
        super().__init__()
        self.conv1 = nn.Sequential(
            ME.MinkowskiConvolution(in_channels, init_dim, 3, 2, dimension=D),
            ME.MinkowskiInstanceNorm(init_dim),
            ME.MinkowskiReLU(inplace=True),
            ME.MinkowskiMaxPooling(2, 2, dimension=D),
        )
        channels = init_dim
        for number, (width, count) in enumerate(zip(planes, layers, strict=True), 1):
            self.add_module(f"layer{number}", _stage(block, channels, width, count, D, stride=2))
            channels = width * block.expansion
        self.conv5 = nn.Sequential(
            ME.MinkowskiDropout(),
            ME.MinkowskiConvolution(channels, channels, 3, 3, dimension=D),
            ME.MinkowskiInstanceNorm(channels),
            ME.MinkowskiGELU(),
        )
        self.glob_pool = ME.MinkowskiGlobalMaxPooling()
        self.final = ME.MinkowskiLinear(channels, out_channels)


def from_metadata(metadata):
    """The network of a reference case."""
    family = {"minkunet": MinkUNet, "resnet": ResNet}[metadata["family"]]
    sizes = {name: int(metadata[name]) for name in ("in_channels", "out_channels", "init_dim", "D")}
    stages = {name: [int(n) for n in metadata[name].split(",")] for name in ("layers", "planes")}
    return family(**sizes, **stages, block=getattr(ME.modules.resnet_block, metadata["block"]))
