"""What convolutions and pools share: their kernel, the rows that they write, and their key."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

import torch
from torch import Tensor

from ..._core.front_ends import uses_extent
from ..._core.maps import KernelShape, Region
from ..._core.sites.coordinates import Coordinates
from ..._core.sites.sites import Sites, padded
from ..core import ConvAlgo
from .core import IndiceData, SparseConvTensor, expand_nd
from .modules import SparseModule
from .ops import get_conv_output_size, get_deconv_output_size

Sizes: TypeAlias = int | Iterable[int]
MOST_VOXELS = "max_num_voxels_during_training"


def _reuse_error(key: Hashable, first: KernelShape, second: KernelShape) -> ValueError:
    if Region.PADDED in (first.region, second.region):
        return ValueError(
            f"an earlier layer has the indice_key {key!r}. Only submanifold layers can share a key, and an "
            "inverse layer takes that of the layer which it reverses"
        )
    return ValueError(
        f"the indice_key {key!r} is that of a kernel of size {list(first.size)} and dilation "
        f"{list(first.dilation)}, but this layer has {list(second.size)} and {list(second.dilation)}. "
        "spconv 1 applied the first layer's pairs to this one's weights, so a checkpoint from it has learnt "
        "another kernel than the model states. To train anew, give each kernel a key of its own"
    )


class Window(SparseModule):
    """It reads only the attributes that spconv's layers have, since their pickles have no others."""

    transposed = False
    output_padding: list[int]

    def __init__(
        self,
        ndim: int,
        sizes: tuple[Sizes, Sizes, Sizes, Sizes],
        subm: bool,
        indice_key: Hashable,
        algo: ConvAlgo | None,
        record_voxel_count: bool,
        name: str | None,
    ) -> None:
        super().__init__(name)
        self.ndim, self.subm, self.indice_key = ndim, subm, indice_key
        self.kernel_size, self.stride, self.padding, self.dilation = (expand_nd(ndim, size) for size in sizes)
        if min(*self.kernel_size, *self.stride, *self.dilation) < 1 or min(self.padding) < 0:
            raise ValueError(
                f"sizes, strides and dilations must be positive, and no padding negative: {sizes}"
            )
        self.algo = ConvAlgo.MaskImplicitGemm if algo is None else algo
        self.record_voxel_count = record_voxel_count
        if record_voxel_count and not subm:
            self.register_buffer(MOST_VOXELS, torch.zeros(1, dtype=torch.int32))

    def get_max_num_voxels(self) -> Tensor | None:
        return self._buffers.get(MOST_VOXELS)

    def extra_repr(self) -> str:
        names = "kernel_size", "stride", "padding", "dilation"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)

    def _check(self, input: Any) -> None:
        if not isinstance(input, SparseConvTensor):
            raise TypeError(f"{type(self).__name__} takes a SparseConvTensor, not a {type(input).__name__}")
        if len(input._shape) != self.ndim:
            raise ValueError(f"{type(self).__name__} has {self.ndim} axes, but its input {len(input._shape)}")

    def _link(self, input: SparseConvTensor) -> IndiceData:
        """The layer on this input. A key is only checked: a map is always that of the input's own rows."""
        sites, size, dilation = input._sites(), tuple(self.kernel_size), tuple(self.dilation)
        if self.subm:
            if 0 in [side % 2 for side in size]:
                raise ValueError(f"a submanifold kernel must have odd sizes, not {self.kernel_size}")
            shape, out_shape = KernelShape(Region.CUBE, size, (1,) * self.ndim, dilation), list(input._shape)
        else:
            extent = tuple(map(int, input._shape))
            sizes = size, tuple(self.stride), tuple(self.padding), dilation
            if self.transposed:
                uses_extent()
                sites, shape = sites.divisible(sizes[1]), padded(*sizes)
                out_shape = get_deconv_output_size(extent, *sizes, self.output_padding)
            else:
                shape, out_shape = padded(*sizes, extent), get_conv_output_size(extent, *sizes)
            if min(*extent, *out_shape) < 1:
                raise ValueError(f"{self} leaves {out_shape} cells of the spatial_shape {list(extent)}")
        earlier = input.find_indice_pair(self.indice_key)
        if earlier is not None and not (self.subm and earlier.shape == shape):
            raise _reuse_error(self.indice_key, earlier.shape, shape)
        return IndiceData(input, sites, shape, self.transposed, out_shape)

    def _place(self, out: SparseConvTensor, link: IndiceData, targets: Sites) -> SparseConvTensor:
        """`out` has the input's coordinates so far."""
        out.indice_dict = (
            {**out.indice_dict} if self.indice_key is None else {**out.indice_dict, self.indice_key: link}
        )
        if not self.subm:
            out._rows, out._shape = Coordinates(out._SPELLING, targets), list(link._out_shape)
            if self.record_voxel_count and self.training and (most := self.get_max_num_voxels()) is not None:
                most.clamp_(min=targets.count)
        return out
