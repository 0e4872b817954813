"""The convolution of version 1.4."""

from torch import Tensor

from ...._core.front_ends import depends_on_coordinates
from ...._core.sites.links import Link
from ...._core.sites.sites import Sites, padded
from ..._convolution import ONES, ConvolutionBase, Kernel, check_input, convolved, forward, reverse
from ..._sizes import Sizes, make_ntuple
from .._tensor import SparseTensor


def _downsampled(sites: Sites, kernel: Kernel) -> Sites:
    """The inputs' cells, or else each input plus offset that is on the grid and not below their minimum."""
    if kernel.tiles() or not sites.count:
        return sites.strided(kernel.stride).sorted()
    depends_on_coordinates(
        "a stride that is neither 1 nor the kernel's size, whose outputs the least input bounds"
    )
    lowest = sites.voxels.coordinates()[:, 1:].amin(0)
    mirrored = padded(kernel.size, kernel.stride, tuple(size // 2 for size in kernel.size))
    return sites.reached(mirrored).where(lambda places: places >= lowest).sorted()


def spdownsample(
    coords: Tensor, stride: Sizes = 2, kernel_size: Sizes = 2, tensor_stride: Sizes = 1
) -> Tensor:
    sites = Sites.of(coords.roll(1, 1), make_ntuple(tensor_stride, 3))
    return _downsampled(sites, Kernel.of(kernel_size, stride, 1)).rows().roll(-1, 1)


def conv3d(
    input: SparseTensor,
    weight: Tensor,
    kernel_size: Sizes,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    dilation: Sizes = 1,
    transposed: bool = False,
) -> SparseTensor:
    check_input(input, SparseTensor, weight)
    kernel = Kernel.of(kernel_size, stride, dilation)
    if kernel.is_pointwise():
        out = convolved(input, weight, bias, kernel, None)
    elif transposed:
        out, _ = reverse(input, weight, bias, kernel)
    else:
        sites = input._sites()
        targets = sites if kernel.stride == ONES else _downsampled(sites, kernel)
        out = forward(input, weight, bias, kernel, Link(input._rows, sites, kernel.centred()), targets)
    out._note_level()
    return out


class Conv3d(ConvolutionBase):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes = 3,
        stride: Sizes = 1,
        dilation: Sizes = 1,
        bias: bool = False,
        transposed: bool = False,
    ) -> None:
        super().__init__((in_channels, out_channels), kernel_size, stride, dilation, transposed)
        self._add_parameters(self.kernel_volume == 1, bias)

    def forward(self, input: SparseTensor) -> SparseTensor:
        return conv3d(
            input, self.kernel, self.kernel_size, self.bias, self.stride, self.dilation, self.transposed
        )
