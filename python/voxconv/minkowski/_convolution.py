"""Convolutions."""

from copy import copy
from math import sqrt
from typing import Any

import torch
from torch.nn import Parameter

from .._core.deferred import TAPES
from .._core.ops.convolution import convolve, convolve_or_defer
from ._common import MinkowskiModuleBase, PerAxis
from ._enums import ConvolutionMode, RegionType
from ._kernel import KernelGenerator, shape_of
from ._key import CoordinateMapKey
from ._manager import CoordinateManager
from ._sparse_tensor import SparseTensor
from ._window import Target, check_input, connect

__all__ = [
    "MinkowskiChannelwiseConvolution",
    "MinkowskiConvolution",
    "MinkowskiConvolutionFunction",
    "MinkowskiConvolutionTranspose",
    "MinkowskiConvolutionTransposeFunction",
    "MinkowskiDepthwiseConvolution",
    "MinkowskiDepthwiseConvolutionFunction",
    "MinkowskiGenerativeConvolutionTranspose",
]


class _WeightedKernel(MinkowskiModuleBase):
    """A layer with a `kernel` and an optional `bias`."""

    kernel: Parameter
    bias: Parameter | None

    def __init__(self, kernel: KernelGenerator, shape: tuple[int, ...], bias: bool) -> None:
        super().__init__()
        self.kernel_generator = kernel
        self.dimension = kernel.dimension
        self.kernel = Parameter(torch.empty(shape))
        self.bias = Parameter(torch.empty((1, shape[-1]))) if bias else None

    def _randomize(self, channels: int) -> None:
        bound = 1 / sqrt(max(channels * self.kernel_generator.kernel_volume, 1))
        for parameter in (self.kernel, self.bias):
            if parameter is not None:
                torch.nn.init.uniform_(parameter, -bound, bound)

    def _describe(self) -> str:
        kernel = self.kernel_generator
        custom = kernel.region_type == RegionType.CUSTOM
        size = f"kernel_volume={kernel.kernel_volume}" if custom else f"kernel_size={kernel.kernel_size}"
        return f"{size}, stride={kernel.kernel_stride}, dilation={kernel.kernel_dilation}"


def _kernel_for(
    given: KernelGenerator | None, size: PerAxis, stride: PerAxis, dilation: PerAxis, dimension: int | None
) -> KernelGenerator:
    if given is None:
        return KernelGenerator(size, stride, dilation, dimension=-1 if dimension is None else dimension)
    if dimension not in (None, -1, given.dimension):
        raise ValueError(f"dimension is {dimension}, but the kernel_generator's is {given.dimension}")
    # The layer sets expand_coordinates on it, and other layers may share it.
    return copy(given)


class MinkowskiConvolutionBase(_WeightedKernel):
    """`kernel` is [K, in, out], or [in, out] when K = 1 and there is no stride."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        is_transpose: bool = False,
        expand_coordinates: bool = False,
        convolution_mode: ConvolutionMode = ConvolutionMode.DEFAULT,
        dimension: int | None = -1,
    ) -> None:
        kernel = _kernel_for(kernel_generator, kernel_size, stride, dilation, dimension)
        kernel.expand_coordinates = expand_coordinates
        flat = kernel.kernel_volume == 1 and kernel.requires_strided_coordinates
        matrix = (in_channels, out_channels)
        super().__init__(kernel, matrix if flat else (kernel.kernel_volume, *matrix), bias)
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.is_transpose = is_transpose
        self.convolution_mode = convolution_mode
        self.use_mm = flat and not kernel.region_offsets.any()
        self.reset_parameters(is_transpose)

    def reset_parameters(self, is_transpose: bool = False) -> None:
        self._randomize(self.out_channels if is_transpose else self.in_channels)

    def forward(self, input: SparseTensor, coordinates: Target = None) -> SparseTensor:
        """`coordinates`, if given, are those of the output."""
        check_input(self, input, self.dimension)
        manager, kernel = input._manager, self.kernel_generator
        features: Any = input._operand() if TAPES else input._F
        if features.shape[1] != self.in_channels:
            raise ValueError(
                f"{self} takes {self.in_channels} channels, but its input has {features.shape[1]}"
            )
        own = (
            self._parameters
        )  # An attribute's lookup is slow. It is needed if parametrised, pruned or a replica.
        weights: Any = own["kernel"] if "kernel" in own else self.kernel  # noqa: SIM401
        bias = own["bias"] if "bias" in own else self.bias  # noqa: SIM401
        run = convolve_or_defer if TAPES else convolve
        if self.use_mm and coordinates is None:
            return input._on(run(features, weights, bias, manager._store.context), input._rows, manager)
        voxels, pairs = connect(
            manager, input._rows, shape_of(kernel), self.is_transpose, kernel.expand_coordinates, coordinates
        )
        return SparseTensor._on(run(features, weights, bias, pairs), voxels, manager)

    def extra_repr(self) -> str:
        return f"in={self.in_channels}, out={self.out_channels}, {self._describe()}"


class _Convolution(MinkowskiConvolutionBase):
    _transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        expand_coordinates: bool = False,
        convolution_mode: ConvolutionMode = ConvolutionMode.DEFAULT,
        dimension: int | None = None,
    ) -> None:
        layer = (in_channels, out_channels, kernel_size, stride, dilation, bias, kernel_generator)
        super().__init__(*layer, self._transposed, expand_coordinates, convolution_mode, dimension)


class MinkowskiConvolution(_Convolution):
    """out[u] = bias + the sum over offsets j of in[u + offset(j)] @ kernel[j].

    The outputs are the input's voxels rounded down to the new tensor stride, or with `expand_coordinates`
    all that read some input.
    """


class MinkowskiConvolutionTranspose(_Convolution):
    """Input x adds in[x] @ kernel[j] to out[x + offset(j)].

    The outputs are the voxels that the input was strided from, else the manager's first at the new tensor
    stride, else, and with `expand_coordinates`, all that the kernel reaches.
    """

    _transposed = True


class MinkowskiGenerativeConvolutionTranspose(MinkowskiConvolutionBase):
    """A transposed convolution onto every voxel that the kernel reaches."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        convolution_mode: ConvolutionMode = ConvolutionMode.DEFAULT,
        dimension: int | None = None,
    ) -> None:
        layer = (in_channels, out_channels, kernel_size, stride, dilation, bias, kernel_generator)
        super().__init__(*layer, True, True, convolution_mode, dimension)


class MinkowskiChannelwiseConvolution(_WeightedKernel):
    """A convolution of each channel by itself. `kernel` is [K, channels]."""

    def __init__(
        self,
        in_channels: int,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        dimension: int = -1,
    ) -> None:
        kernel = _kernel_for(kernel_generator, kernel_size, stride, dilation, dimension)
        super().__init__(kernel, (kernel.kernel_volume, in_channels), bias)
        self.in_channels = in_channels
        self.reset_parameters()

    def reset_parameters(self, is_transpose: bool = False) -> None:
        self._randomize(self.in_channels)

    def forward(self, input: SparseTensor, coords: Target = None) -> SparseTensor:
        check_input(self, input, self.dimension)
        voxels, pairs = connect(
            input._manager, input._rows, shape_of(self.kernel_generator), False, False, coords
        )
        features = convolve(input._F, self.kernel, self.bias, pairs, self.in_channels)
        return SparseTensor._on(features, voxels, input._manager)

    def extra_repr(self) -> str:
        return f"in={self.in_channels}, {self._describe()}"


class MinkowskiDepthwiseConvolution(MinkowskiChannelwiseConvolution):
    """The channel-wise layer, as ConvNeXt V2's fork of MinkowskiEngine has it.

    `convolution_mode` and `use_cuda_kernel` have no effect.
    """

    def __init__(
        self,
        in_channels: int,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        convolution_mode: ConvolutionMode = ConvolutionMode.DEFAULT,
        dimension: int = -1,
        use_cuda_kernel: bool = True,
    ) -> None:
        super().__init__(in_channels, kernel_size, stride, dilation, bias, kernel_generator, dimension)
        self.convolution_mode = convolution_mode
        self.use_cuda_kernel = use_cuda_kernel

    def forward(self, input: SparseTensor, coordinates: Target = None) -> SparseTensor:
        return super().forward(input, coordinates)


class MinkowskiConvolutionFunction:
    """A convolution of bare features. It sets an `out_coordinate_map_key` that is not set yet."""

    _transposed = False
    _channelwise = False

    @classmethod
    def apply(
        cls,
        input_features: torch.Tensor,
        kernel_weights: torch.Tensor,
        kernel_generator: KernelGenerator,
        convolution_mode: ConvolutionMode,
        in_coordinate_map_key: CoordinateMapKey,
        out_coordinate_map_key: CoordinateMapKey | None,
        coordinate_manager: CoordinateManager,
    ) -> torch.Tensor:
        source = coordinate_manager._store.voxels(in_coordinate_map_key)
        shape, expand = shape_of(kernel_generator), kernel_generator.expand_coordinates
        _, pairs = connect(coordinate_manager, source, shape, cls._transposed, expand, out_coordinate_map_key)
        groups = input_features.shape[1] if cls._channelwise else 1
        return convolve(input_features, kernel_weights, None, pairs, groups)


class MinkowskiDepthwiseConvolutionFunction(MinkowskiConvolutionFunction):
    _channelwise = True


class MinkowskiConvolutionTransposeFunction(MinkowskiConvolutionFunction):
    _transposed = True
