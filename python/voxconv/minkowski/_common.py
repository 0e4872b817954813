"""Per-axis arguments, and the base of the modules."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch

from .._core.building import as_list
from .._core.maps import Axes

__all__ = ["MinkowskiModuleBase", "convert_to_int_tensor"]


PerAxis: TypeAlias = "int | Sequence[int] | np.ndarray[Any, Any] | torch.Tensor"


def per_axis(value: PerAxis, dimension: int, name: str) -> Axes:
    """One whole number for each axis, from that many or from one."""
    given: Any = value
    if isinstance(value, np.ndarray | torch.Tensor):
        given = value.tolist() if isinstance(value, np.ndarray) else as_list(value)
    values = list(given) if isinstance(given, Sequence) else [given] * dimension
    if len(values) != dimension:
        raise ValueError(f"{name} has {len(values)} values, but there are {dimension} axes")
    try:
        whole = tuple(int(v) for v in values)
    except (TypeError, ValueError, OverflowError):
        whole = ()
    if list(whole) != values:
        raise ValueError(f"{name} must be a whole number, or one for each axis, not {value!r}")
    return whole


def convert_to_int_list(arg: PerAxis, dimension: int) -> list[int]:
    return list(per_axis(arg, dimension, "arg"))


def convert_to_int_tensor(arg: PerAxis, dimension: int) -> torch.Tensor:
    return torch.tensor(per_axis(arg, dimension, "arg"), dtype=torch.int32, device="cpu")


class MinkowskiModuleBase(torch.nn.Module):
    pass
