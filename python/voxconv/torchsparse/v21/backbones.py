"""TorchSparse's two networks, with the same keys in their `state_dict`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from torch import nn

from .._layers import BatchNorm, ReLU
from .._sizes import Sizes, make_ntuple
from .._tensor import cat
from .nn._convolution import Conv3d
from .tensor import SparseTensor

__all__ = ["SparseResNet21D", "SparseResUNet42"]


def _normed(*args: Any, **kwargs: Any) -> tuple[Conv3d, BatchNorm]:
    convolution = Conv3d(*args, **kwargs)
    return convolution, BatchNorm(convolution.out_channels)


class SparseConvBlock(nn.Sequential):
    _TRANSPOSED = False

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Sizes, stride: Sizes = 1, dilation: int = 1
    ) -> None:
        layers = _normed(
            in_channels, out_channels, kernel_size, stride, 0, dilation, transposed=self._TRANSPOSED
        )
        super().__init__(*layers, ReLU(True))


class SparseConvTransposeBlock(SparseConvBlock):
    _TRANSPOSED = True


class SparseResBlock(nn.Module):
    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Sizes, stride: Sizes = 1, dilation: int = 1
    ) -> None:
        super().__init__()
        first = SparseConvBlock(in_channels, out_channels, kernel_size, stride, dilation)
        self.main = nn.Sequential(
            *first, *_normed(out_channels, out_channels, kernel_size, dilation=dilation)
        )
        fits = in_channels == out_channels and max(make_ntuple(stride, 3)) == 1
        self.shortcut = (
            nn.Identity() if fits else nn.Sequential(*_normed(in_channels, out_channels, 1, stride))
        )
        self.relu = ReLU(True)

    def forward(self, x: SparseTensor) -> Any:
        return self.relu(self.main(x) + self.shortcut(x))


class SparseResNet(nn.ModuleList):
    """Each of `blocks` is a stage's depth, width, kernel size and stride. It gives every stage's output."""

    def __init__(
        self,
        blocks: Sequence[tuple[int, int, Sizes, Sizes]],
        *,
        in_channels: int = 4,
        width_multiplier: float = 1.0,
    ) -> None:
        super().__init__()
        self.blocks, self.in_channels, self.width_multiplier = blocks, in_channels, width_multiplier
        widths = [in_channels, *(int(block[1] * width_multiplier) for block in blocks)]
        for (depth, _, size, stride), (before, width) in zip(blocks, pairwise(widths), strict=True):
            first = SparseConvBlock(before, width, size, stride)
            self.append(nn.Sequential(first, *(SparseResBlock(width, width, size) for _ in range(depth - 1))))

    def forward(self, x: SparseTensor) -> list[SparseTensor]:
        return [x := stage(x) for stage in self]


class SparseResNet21D(SparseResNet):
    def __init__(self, **kwargs: Any) -> None:
        stages = [(3, 16, 3, 1), (3, 32, 3, 2), (3, 64, 3, 2), (3, 128, 3, 2)]
        super().__init__([*stages, (1, 128, (1, 3, 1), (1, 2, 1))], **kwargs)


def _fuse(in_channels: int, out_channels: int) -> list[nn.Module]:
    return [SparseResBlock(in_channels, out_channels, 3), SparseResBlock(out_channels, out_channels, 3)]


class SparseResUNet(nn.Module):
    """It gives the outputs of the stem, of each encoder and of each decoder."""

    def __init__(
        self,
        stem_channels: int,
        encoder_channels: Sequence[int],
        decoder_channels: Sequence[int],
        *,
        in_channels: int = 4,
        width_multiplier: float = 1.0,
    ) -> None:
        super().__init__()
        self.stem_channels, self.encoder_channels, self.decoder_channels = (
            stem_channels,
            encoder_channels,
            decoder_channels,
        )
        self.in_channels, self.width_multiplier = in_channels, width_multiplier
        down = [int(width_multiplier * width) for width in (stem_channels, *encoder_channels)]
        up = [down[-1], *(int(width_multiplier * width) for width in decoder_channels)]
        self.stem = nn.Sequential(
            *SparseConvBlock(in_channels, down[0], 3), *SparseConvBlock(down[0], down[0], 3)
        )
        self.encoders = nn.ModuleList(
            nn.Sequential(SparseConvBlock(before, before, 2, 2), *_fuse(before, width))
            for before, width in pairwise(down)
        )
        self.decoders: Any = nn.ModuleList(
            nn.ModuleDict(
                {
                    "upsample": SparseConvTransposeBlock(before, width, 2, 2),
                    "fuse": nn.Sequential(*_fuse(width + skip, width)),
                }
            )
            for (before, width), skip in zip(pairwise(up), down[-2::-1], strict=True)
        )

    def forward(self, x: SparseTensor) -> list[SparseTensor]:
        outputs = [x := stage(x) for stage in (self.stem, *self.encoders)]
        for decoder, skip in zip(self.decoders, outputs[-2::-1], strict=True):
            outputs.append(decoder["fuse"](cat([decoder["upsample"](outputs[-1]), skip])))
        return outputs


class SparseResUNet42(SparseResUNet):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(32, [32, 64, 128, 256], [256, 128, 96, 96], **kwargs)
