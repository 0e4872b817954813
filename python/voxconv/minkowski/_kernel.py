"""Kernel shapes."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import torch

from .._core.building import as_list
from .._core.maps import KernelShape
from ._common import PerAxis, convert_to_int_tensor, per_axis
from ._enums import RegionType

__all__ = ["KernelGenerator", "KernelRegion", "convert_region_type", "get_kernel_volume"]


def _is_given(offsets: torch.Tensor | None) -> bool:
    return offsets is not None and offsets.numel() > 0


def _is_hybrid(region: RegionType, offsets: torch.Tensor | None, axis_types: object) -> bool:
    """As in MinkowskiEngine, a cross and a list of offsets take no notice of `axis_types`."""
    return axis_types is not None and region != RegionType.HYPER_CROSS and not _is_given(offsets)


def _sizes(kernel_size: Sequence[int], dimension: int) -> tuple[int, ...]:
    sizes = per_axis(kernel_size, dimension, "kernel_size")
    if min(sizes) < 1:
        raise ValueError(f"kernel_size must be given and positive, not {list(sizes)}")
    return sizes


def _hybrid_offsets(
    kernel_size: Sequence[int], axis_types: Any, dimension: int, center: bool
) -> torch.Tensor:
    """int32 [K, D], in MinkowskiEngine 0.4's order: the origin, the rest of the cube, then each arm."""
    kinds = (RegionType.HYPER_CUBE, RegionType.HYPER_CROSS)
    if len(axis_types) != dimension or any(kind not in kinds for kind in axis_types):
        raise ValueError(
            f"axis_types must be HYPER_CUBE or HYPER_CROSS for each of {dimension} axes, not {axis_types}"
        )
    sizes = _sizes(kernel_size, dimension)
    offsets = [(0,) * dimension]
    for axis in sorted(range(dimension), key=lambda axis: axis_types[axis]):
        first = -((sizes[axis] - 1) // 2) if center else 0
        steps = [step for step in range(first, first + sizes[axis]) if step]
        stems = offsets if axis_types[axis] == RegionType.HYPER_CUBE else offsets[:1]
        offsets += [(*stem[:axis], step, *stem[axis + 1 :]) for stem in stems for step in steps]
    return torch.tensor(offsets, dtype=torch.int32, device="cpu")


def get_kernel_volume(
    region_type: RegionType,
    kernel_size: Sequence[int],
    region_offset: torch.Tensor | None,
    axis_types: Sequence[RegionType] | None,
    dimension: int,
) -> int:
    """The number of offsets of a kernel, which this also checks."""
    if _is_hybrid(region_type, region_offset, axis_types):
        return len(_hybrid_offsets(kernel_size, axis_types, dimension, True))
    if region_type == RegionType.CUSTOM:
        if region_offset is None or region_offset.shape[1:] != (dimension,) or not len(region_offset):
            raise ValueError(f"RegionType.CUSTOM needs region_offsets of shape [K, {dimension}], with K > 0")
        if region_offset.is_floating_point():
            raise TypeError(f"region_offsets must be integers, not {region_offset.dtype}")
        return len(region_offset)
    if _is_given(region_offset):
        raise ValueError("region_offsets needs RegionType.CUSTOM")
    sizes = _sizes(kernel_size, dimension)
    if region_type == RegionType.HYPER_CUBE:
        return prod(sizes)
    if not all(size % 2 for size in sizes):
        raise ValueError(f"kernel_size must be odd for RegionType.HYPER_CROSS, not {list(sizes)}")
    return sum(sizes) - dimension + 1


def convert_region_type(
    region_type: RegionType,
    tensor_stride: PerAxis,
    kernel_size: Sequence[int],
    up_stride: PerAxis,
    dilation: PerAxis,
    region_offset: torch.Tensor | None,
    axis_types: Sequence[RegionType] | None,
    dimension: int,
    center: bool = True,
) -> tuple[RegionType, torch.Tensor, int]:
    """The region, its offsets (none unless it is custom) and its volume.

    A hybrid kernel becomes a custom one, with offsets in units of the coordinates.
    """
    if _is_hybrid(region_type, region_offset, axis_types):
        offsets = _hybrid_offsets(kernel_size, axis_types, dimension, center)
        apart, unit, up = (convert_to_int_tensor(v, dimension) for v in (dilation, tensor_stride, up_stride))
        return RegionType.CUSTOM, offsets * apart * unit // up, len(offsets)
    volume = get_kernel_volume(region_type, kernel_size, region_offset, axis_types, dimension)
    return region_type, torch.IntTensor() if region_offset is None else region_offset, volume


class KernelGenerator:
    """The shape of a layer's kernel. Custom offsets are in units of the dilation times the tensor stride.

    `axis_types` makes a hybrid kernel, a cube on some axes and a cross on the rest. It becomes a custom one.
    """

    def __init__(
        self,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        is_transpose: bool = False,
        region_type: RegionType = RegionType.HYPER_CUBE,
        region_offsets: torch.Tensor | None = None,
        expand_coordinates: bool = False,
        axis_types: Sequence[RegionType] | None = None,
        dimension: int = -1,
    ) -> None:
        if dimension is None or not 1 <= dimension <= 7:
            raise ValueError(f"dimension must be given, and be 1 to 7, not {dimension}")
        self.dimension = dimension
        self.region_type = RegionType(region_type)
        self.kernel_size = list(per_axis(kernel_size, dimension, "kernel_size"))
        self.kernel_stride = list(per_axis(stride, dimension, "stride"))
        self.kernel_dilation = list(per_axis(dilation, dimension, "dilation"))
        for name, values in (("stride", self.kernel_stride), ("dilation", self.kernel_dilation)):
            if min(values) < 1:
                raise ValueError(f"{name} must be positive, not {values}")
        self.axis_types = axis_types
        if _is_hybrid(self.region_type, region_offsets, axis_types):
            region_offsets = _hybrid_offsets(self.kernel_size, axis_types, dimension, True)
            self.region_type = RegionType.CUSTOM
        self.kernel_volume = get_kernel_volume(
            self.region_type, self.kernel_size, region_offsets, axis_types, dimension
        )
        self.region_offsets = torch.IntTensor() if region_offsets is None else region_offsets.cpu()
        self.expand_coordinates = expand_coordinates
        # Despite the name, which is MinkowskiEngine's: whether no axis is strided.
        self.requires_strided_coordinates = max(self.kernel_stride) == 1

    def get_kernel(self, tensor_stride: PerAxis, is_transpose: bool) -> tuple[RegionType, torch.Tensor, int]:
        return self.region_type, self.region_offsets, self.kernel_volume

    def __repr__(self) -> str:
        shown = ("kernel_size", "kernel_stride", "kernel_dilation", "expand_coordinates", "dimension")
        fields = "".join(f", {name}={getattr(self, name)}" for name in shown)
        return f"{type(self).__name__}(region_type={self.region_type.name}{fields})"


_shared_shape = lru_cache(maxsize=256)(KernelShape)  # Finding a named tuple is quicker than making one.


_CUSTOM = RegionType.CUSTOM  # Every call of a layer needs it, and an enum's lookup is slow.


def shape_of(kernel: KernelGenerator) -> KernelShape:
    stride, dilation = tuple(kernel.kernel_stride), tuple(kernel.kernel_dilation)
    if kernel.region_type != _CUSTOM:
        return _shared_shape(kernel.region_type, tuple(kernel.kernel_size), stride, dilation)
    offsets = tuple(as_list(kernel.region_offsets.flatten()))
    return KernelShape(kernel.region_type, (1,) * kernel.dimension, stride, dilation, offsets)


class KernelRegion(NamedTuple):
    kernel_size: PerAxis
    kernel_stride: PerAxis
    kernel_dilation: PerAxis
    region_type: RegionType
    offset: torch.Tensor | None
    D: int
