"""Residual blocks with squeeze and excitation."""

from torch import nn

from .._broadcast import MinkowskiBroadcastMultiplication
from .._linear import MinkowskiLinear
from .._nonlinearity import MinkowskiReLU, MinkowskiSigmoid
from .._pooling import MinkowskiGlobalPooling
from .._sparse_tensor import SparseTensor
from .resnet_block import BasicBlock, Bottleneck

__all__ = ["BasicBlock", "Bottleneck", "SEBasicBlock", "SEBottleneck", "SELayer"]


class SELayer(nn.Module):
    """Scales each batch item's channels by gates that it computes from their means. `D` has no effect."""

    def __init__(self, channel: int, reduction: int = 16, D: int = -1) -> None:
        super().__init__()
        hidden = channel // reduction
        squeeze, excite = MinkowskiLinear(channel, hidden), MinkowskiLinear(hidden, channel)
        self.fc = nn.Sequential(squeeze, MinkowskiReLU(inplace=True), excite, MinkowskiSigmoid())
        self.pooling = MinkowskiGlobalPooling()
        self.broadcast_mul = MinkowskiBroadcastMultiplication()

    def forward(self, x: SparseTensor) -> SparseTensor:
        return self.broadcast_mul(x, self.fc(self.pooling(x)))


class SEBasicBlock(BasicBlock):
    """A BasicBlock with an SELayer before the sum."""

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        reduction: int = 16,
        D: int = -1,
    ) -> None:
        super().__init__(inplanes, planes, stride, dilation, downsample, dimension=D)
        self.se = SELayer(planes, reduction)

    def _branch(self, x: SparseTensor) -> SparseTensor:
        return self.se(super()._branch(x))


class SEBottleneck(Bottleneck):
    """A Bottleneck with an SELayer before the sum."""

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        D: int = 3,
        reduction: int = 16,
    ) -> None:
        super().__init__(inplanes, planes, stride, dilation, downsample, dimension=D)
        self.se = SELayer(planes * self.expansion, reduction)

    def _branch(self, x: SparseTensor) -> SparseTensor:
        return self.se(super()._branch(x))
