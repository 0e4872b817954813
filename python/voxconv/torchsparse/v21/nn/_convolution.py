"""The convolution of version 2.1."""

import math
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from ...._core.building import as_list
from ...._core.front_ends import depends_on_coordinates
from ...._core.maps import Axes, KernelShape
from ...._core.sites.coordinates import Coordinates
from ...._core.sites.links import Link
from ...._core.sites.sites import Sites, padded
from ..._convolution import ONES, ConvolutionBase, Kernel, check_input, convolved, forward, reverse
from ..._sizes import Sizes, get_kernel_offsets, make_ntuple
from .._config import Choices, choices
from ..tensor import SparseTensor

Range = tuple[int, ...] | None


class _Link(Link):
    spatial_range: Range


def _output_range(spatial_range: Range, kernel: Kernel, padding: Axes) -> Range:
    if spatial_range is None:
        return None
    axes = zip(spatial_range[1:], kernel.size, kernel.stride, padding, strict=True)
    return spatial_range[0], *((n + 2 * p - k) // s + 1 for n, k, s, p in axes)


def _reached(
    sites: Sites, kernel: Kernel, padding: Axes, spatial_range: Range, allows_negative: bool
) -> Sites:
    """The outputs that read some input, within bounds that by default follow from the inputs' own."""
    shape = padded(kernel.size, kernel.stride, padding)
    if spatial_range and not allows_negative:
        return sites.reached(shape._replace(extent=tuple(spatial_range[1:])))
    if not sites.count:
        return sites.reached(shape)
    depends_on_coordinates(
        "outputs that the input's own coordinates bound; give it a spatial_range and no negative "
        'coordinates, or where each stride is 1 or the size use kmap_mode="hashmap"'
    )
    lowest, highest = (as_list(bound) for bound in sites.cells()[:, 1:].aminmax(dim=0))
    ends = _output_range(spatial_range or (0, *(x + 1 for x in highest)), kernel, padding)
    assert ends
    axes = zip(lowest, kernel.size, kernel.stride, padding, strict=True)
    starts = [math.trunc((x - 2 * p + k - 1) / s) if allows_negative else 0 for x, k, s, p in axes]
    if not allows_negative and min(*highest, *(end - 1 for end in ends[1:])) >= 0:
        return sites.reached(shape._replace(extent=tuple(x + 1 for x in highest)))
    reached = sites.reached(shape)
    steps = reached.voxels.stride

    def is_inside(places: Tensor) -> Tensor:
        cells = places // places.new_tensor(steps)
        return (cells >= places.new_tensor(starts)) & (cells < places.new_tensor(ends[1:]))

    return reached.where(is_inside)


def _window(
    sites: Sites, kernel: Kernel, padding: Axes, spatial_range: Range, how: Choices
) -> tuple[KernelShape, Sites]:
    """The offsets and the outputs. Only a map made on the fly starts its offsets at the padding."""
    if kernel.stride == ONES:
        is_centred = how.by_hashmap or math.prod(kernel.size) % 2
        return (kernel.centred() if is_centred else padded(kernel.size, ONES, (0, 0, 0))), sites
    if how.by_hashmap and (how.by_cells or kernel.tiles()):
        return kernel.centred(), sites.strided(kernel.stride).sorted()
    shape = kernel.centred() if how.by_hashmap else padded(kernel.size, kernel.stride, padding)
    return shape, _reached(sites, kernel, padding, spatial_range, how.allows_negative).sorted()


def _generate(input: SparseTensor, weight: Tensor, bias: Tensor | None, kernel: Kernel) -> SparseTensor:
    """A layer of stride 1, from the inputs on the finer grid to all their offsets, clamped into the range."""
    if input.spatial_range is None:
        raise ValueError("a generative layer needs a tensor with a spatial_range")
    cells, stride = input._sites().cells(), kernel.finer(input.stride)
    sources = Sites.of(cells * cells.new_tensor((1, *kernel.stride)), ONES)
    offsets = get_kernel_offsets(kernel.size, device=cells.device)
    rows = sources.voxels.coordinates()[:, None].repeat(1, len(offsets), 1)
    rows[:, :, 1:] = (
        (rows[:, :, 1:] + offsets).clamp(min=0).minimum(cells.new_tensor(input.spatial_range[1:]) - 1)
    )
    targets = Sites.of(rows.flatten(0, 1), ONES, sources.store).sorted()
    pairs = sources.pairs_to(targets, kernel._replace(stride=ONES).centred())
    out = convolved(input, weight, bias, kernel, pairs)
    out._rows, out.stride = Coordinates(out._SPELLING, targets), stride
    out._caches.kmaps = {}
    out._caches.cmaps.pop(stride, None)
    return out


def conv3d(
    input: SparseTensor,
    weight: Tensor,
    kernel_size: Sizes,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    config: Mapping[str, Any] | None = None,
    transposed: bool = False,
    generative: bool = False,
    training: bool = False,
) -> SparseTensor:
    check_input(input, SparseTensor, weight)
    kernel, padding = Kernel.of(kernel_size, stride, dilation), make_ntuple(padding, 3)
    if kernel.is_pointwise():
        out = convolved(input, weight, bias, kernel, None)
    elif transposed and generative:
        out = _generate(input, weight, bias, kernel)
    elif transposed:
        out, link = reverse(input, weight, bias, kernel)
        out.spatial_range = link.spatial_range
    else:
        sites = input._sites()
        shape, targets = _window(sites, kernel, padding, input.spatial_range, choices(config))
        link = _Link(input._rows, sites, shape)
        link.spatial_range = input.spatial_range
        out = forward(input, weight, bias, kernel, link, targets)
        out.spatial_range = _output_range(input.spatial_range, kernel, padding)
    out._note_level()
    return out


class Conv3d(ConvolutionBase):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes = 3,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        bias: bool = False,
        transposed: bool = False,
        generative: bool = False,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__((in_channels, out_channels), kernel_size, stride, dilation, transposed)
        if generative and not transposed:
            raise ValueError("a generative layer must be transposed")
        axes = zip(self.kernel_size, self.stride, make_ntuple(padding, 3), strict=True)
        self.padding = tuple(size // 2 if size % 2 and step == 1 else given for size, step, given in axes)
        self.generative, self._config = generative, config
        self._add_parameters(self.kernel_size == self.stride == ONES, bias)

    def forward(self, input: SparseTensor) -> SparseTensor:
        window = self.stride, self.padding, self.dilation
        return conv3d(
            input,
            self.kernel,
            self.kernel_size,
            self.bias,
            *window,
            self._config,
            self.transposed,
            self.generative,
        )
