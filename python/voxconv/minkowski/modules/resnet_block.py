"""The blocks of ResNets."""

from torch import nn

from .._convolution import MinkowskiConvolution
from .._nonlinearity import MinkowskiReLU
from .._normalization import MinkowskiBatchNorm
from .._sparse_tensor import SparseTensor

__all__ = ["BasicBlock", "Bottleneck"]


class _Residual(nn.Module):
    """relu(branch(x) + x), with `downsample(x)` in place of the second x if there is one."""

    expansion: int
    conv1: MinkowskiConvolution
    norm1: MinkowskiBatchNorm
    conv2: MinkowskiConvolution
    norm2: MinkowskiBatchNorm

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        bn_momentum: float = 0.1,
        dimension: int = -1,
    ) -> None:
        super().__init__()
        channels = inplanes
        for number, (width, size, step) in enumerate(self._layout(planes, stride), 1):
            spacing = dilation if size > 1 else 1
            conv = MinkowskiConvolution(channels, width, size, step, spacing, dimension=dimension)
            self.add_module(f"conv{number}", conv)
            self.add_module(f"norm{number}", MinkowskiBatchNorm(width, momentum=bn_momentum))
            channels = width
        self.relu = MinkowskiReLU(inplace=True)
        self.downsample = downsample

    def _layout(self, planes: int, stride: int) -> list[tuple[int, int, int]]:
        """Each convolution's output channels, kernel size and stride."""
        return [(planes, 3, stride), (planes, 3, 1)]

    def _branch(self, x: SparseTensor) -> SparseTensor:
        return self.norm2(self.conv2(self.relu(self.norm1(self.conv1(x)))))

    def forward(self, x: SparseTensor) -> SparseTensor:
        out = self._branch(x)
        out += x if self.downsample is None else self.downsample(x)
        return self.relu(out)


class BasicBlock(_Residual):
    """Two k3 convolutions, the first with the stride."""

    expansion = 1


class Bottleneck(_Residual):
    """A k1 convolution, a k3 one with the stride, and a k1 one to `expansion` times `planes` channels."""

    expansion = 4
    conv3: MinkowskiConvolution
    norm3: MinkowskiBatchNorm

    def _layout(self, planes: int, stride: int) -> list[tuple[int, int, int]]:
        return [(planes, 1, 1), (planes, 3, stride), (planes * self.expansion, 1, 1)]

    def _branch(self, x: SparseTensor) -> SparseTensor:
        return self.norm3(self.conv3(self.relu(super()._branch(x))))
