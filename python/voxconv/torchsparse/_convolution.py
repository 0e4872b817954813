"""Convolution, but for the choice of a strided layer's outputs, on which the versions disagree."""

import math
from collections.abc import Hashable
from operator import floordiv, mod, mul
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._core.maps import Axes, KernelMap, KernelShape, Region
from .._core.sites.coordinates import Coordinates
from .._core.sites.links import Link
from .._core.sites.sites import Sites, padded
from ._sizes import Sizes, make_ntuple
from ._tensor import AnyTensor, SparseTensorBase

ONES = (1, 1, 1)


class Kernel(NamedTuple):
    """The dilation only tells maps apart: TorchSparse does not dilate."""

    size: Axes
    stride: Axes
    dilation: Axes

    @staticmethod
    def of(size: Sizes, stride: Sizes, dilation: Sizes) -> "Kernel":
        return Kernel(make_ntuple(size, 3), make_ntuple(stride, 3), make_ntuple(dilation, 3))

    def is_pointwise(self) -> bool:
        return self.size == self.stride == ONES

    def tiles(self) -> bool:
        """Whether the outputs are just the cells that hold inputs."""
        return all(stride in (1, size) for size, stride in zip(self.size, self.stride, strict=True))

    def centred(self) -> KernelShape:
        if all(size % 2 or size == 2 for size in self.size):  # A cube also takes coordinates off the grid.
            return KernelShape(Region.CUBE, self.size, self.stride, ONES)
        return padded(self.size, self.stride, tuple((size - 1) // 2 for size in self.size))

    def key(self, fine_stride: Axes) -> Hashable:
        return fine_stride, *self

    def arranged(self, weight: Tensor) -> Tensor:
        """With the first axis fastest."""
        volume = math.prod(self.size)
        if weight.shape[:-2].numel() != volume:
            raise ValueError(
                f"a kernel of size {self.size} cannot have weights of shape {list(weight.shape)}"
            )
        return weight if volume % 2 else weight.view(*self.size, *weight.shape[1:]).permute(2, 1, 0, 3, 4)

    def finer(self, stride: Axes) -> Axes:
        if any(map(mod, stride, self.stride)):
            raise ValueError(
                f"the transposed stride {self.stride} does not divide the tensor's stride {stride}"
            )
        return tuple(map(floordiv, stride, self.stride))


def check_input(input: Any, kind: type, weight: Tensor) -> None:
    if not isinstance(input, kind):
        raise TypeError(f"conv3d takes a {kind.__module__}.SparseTensor, not a {type(input).__qualname__}")
    assert isinstance(input, SparseTensorBase)
    if input._operand().shape[1:] != weight.shape[-2:-1]:
        raise ValueError(f"weights {list(weight.shape)} cannot take features {list(input._operand().shape)}")


def convolved(
    input: AnyTensor, weight: Tensor, bias: Tensor | None, kernel: Kernel, pairs: KernelMap | None
) -> AnyTensor:
    return input._convolved(kernel.arranged(weight), bias, pairs)


def forward(
    input: AnyTensor, weight: Tensor, bias: Tensor | None, kernel: Kernel, link: Link, targets: Sites
) -> AnyTensor:
    """The latest layer of a kernel and a stride is the one that a transposed layer reverses."""
    out = convolved(input, weight, bias, kernel, link.sites.pairs_to(targets, link.shape))
    input._links()[kernel.key(input.stride)] = link
    if targets is not link.sites:
        out._rows, out.stride = (
            Coordinates(out._SPELLING, targets),
            tuple(map(mul, input.stride, kernel.stride)),
        )
    return out


def reverse(input: AnyTensor, weight: Tensor, bias: Tensor | None, kernel: Kernel) -> tuple[AnyTensor, Any]:
    """Also gives the link of the layer that it reverses."""
    stride = kernel.finer(input.stride)
    link = input._links().get(kernel.key(stride))
    if link is None:
        raise ValueError(
            "a transposed layer returns to the input of an earlier one, but these caches have seen none with "
            f"size {kernel.size}, stride {kernel.stride} and dilation {kernel.dilation} at stride {stride}"
        )
    out = convolved(input, weight, bias, kernel, link.pairs_back(input._sites()))
    out._rows, out.stride = link.source, stride
    return out, link


class ConvolutionBase(nn.Module):
    """`kernel` is [K, Cin, Cout]. For odd K the first axis is fastest, and for even K the last."""

    bias: nn.Parameter | None

    def __init__(
        self, channels: tuple[int, int], kernel_size: Sizes, stride: Sizes, dilation: Sizes, transposed: bool
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels = channels
        self.kernel_size, self.stride = make_ntuple(kernel_size, 3), make_ntuple(stride, 3)
        if min(*self.kernel_size, *self.stride) < 1:
            raise ValueError(f"kernel_size and stride must be positive, not {kernel_size} and {stride}")
        self.dilation, self.transposed = dilation, transposed
        self.kernel_volume = math.prod(self.kernel_size)

    def _add_parameters(self, is_matrix: bool, bias: bool) -> None:
        offsets = () if is_matrix else (self.kernel_volume,)
        self.kernel = nn.Parameter(torch.empty(*offsets, self.in_channels, self.out_channels))
        self.register_parameter("bias", nn.Parameter(torch.empty(self.out_channels)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        fan = (self.out_channels if self.transposed else self.in_channels) * self.kernel_volume
        bound = 1 / math.sqrt(max(fan, 1))
        for parameter in (self.kernel, self.bias):
            if parameter is not None:
                nn.init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        flags = ", bias=False" * (self.bias is None) + ", transposed=True" * self.transposed
        kernel = f"kernel_size={self.kernel_size}, stride={self.stride}"
        return f"{self.in_channels}, {self.out_channels}, {kernel}{flags}"
