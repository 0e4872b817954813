"""Helpers that MinkowskiEngine's modules define for its own layers, and that other layers import."""

import os
from itertools import product
from typing import Any, NoReturn

import torch

from .._core.integers import as_int32
from ._common import PerAxis, convert_to_int_tensor
from ._enums import CoordinateMapType, RegionType
from ._kernel import KernelGenerator
from ._key import CoordinateMapKey
from ._manager import CoordinateManager

__all__ = ["CoordsManager"]


StrideType = PerAxis
CPU_COUNT = os.cpu_count()
EPS = 1e-10
COORDINATE_MANAGER_DIFFERENT_ERROR = "the tensors must have one coordinate manager"
COORDINATE_KEY_DIFFERENT_ERROR = "the tensors must have one coordinate map key"


class CoordsManager:
    """The manager's name in MinkowskiEngine 0.4. As in 0.5, it can be named but not made."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("CoordsManager is the old name of CoordinateManager, which has other arguments")


def set_coordinate_map_type(coordinate_map_type: CoordinateMapType) -> None:
    """Has no effect: a manager takes the device of its first coordinates."""
    CoordinateMapType(coordinate_map_type)


def prep_args(
    tensor_stride: PerAxis,
    stride: PerAxis,
    kernel_size: PerAxis,
    dilation: PerAxis,
    region_type: RegionType | int,
    D: int = -1,
) -> tuple[torch.Tensor | int, ...]:
    """The first four as int32 [D], and the region's number."""
    if D < 1:
        raise ValueError(f"D must be given and positive, not {D}")
    values = (tensor_stride, stride, kernel_size, dilation)
    return *(convert_to_int_tensor(value, D) for value in values), int(region_type)


def get_postfix(tensor: torch.Tensor) -> str:
    return "GPU" if tensor.is_cuda else "CPU"


def get_minkowski_function(name: str, variable: torch.Tensor) -> NoReturn:
    raise ValueError(
        f"voxconv lacks MinkowskiEngine's compiled function {name}{get_postfix(variable)}; "
        "call the apply() of the matching Minkowski...Function class"
    )


def save_ctx(
    ctx: Any,
    kernel_generator: KernelGenerator,
    in_coords_key: CoordinateMapKey,
    out_coords_key: CoordinateMapKey,
    coordinate_manager: CoordinateManager,
) -> Any:
    """Keeps a layer's arguments on the context of an autograd function."""
    ctx.kernel_generator, ctx.coordinate_manager = kernel_generator, coordinate_manager
    ctx.in_coordinate_map_key, ctx.out_coordinate_map_key = in_coords_key, out_coords_key
    return ctx


def create_splat_coordinates(coordinates: torch.Tensor) -> torch.Tensor:
    """int32 [N * 2^D, 1 + D]: the corners around each point, the last axis fastest."""
    cells = as_int32(coordinates)
    steps = cells.new_tensor(list(product([0], *[(0, 1)] * (cells.shape[1] - 1))))
    return (cells[:, None] + steps).flatten(0, 1)
