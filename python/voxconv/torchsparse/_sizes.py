"""Sizes for each axis, and a kernel's offsets."""

from collections.abc import Iterable
from itertools import product
from math import prod
from numbers import Integral
from typing import TypeAlias

import torch
from torch import Tensor

Sizes: TypeAlias = int | Iterable[int]


def make_ntuple(x: Sizes, ndim: int) -> tuple[int, ...]:
    if type(x) is tuple and len(x) == ndim:
        return x
    given = x.flatten().tolist() if isinstance(x, Tensor) else x
    values = (int(given),) * ndim if isinstance(given, int | Integral) else tuple(given)
    if len(values) != ndim:
        raise ValueError(f"{x} must be one number, or {ndim}")
    return values


def get_kernel_offsets(
    size: Sizes, stride: Sizes = 1, dilation: Sizes = 1, device: torch.device | str = "cpu"
) -> Tensor:
    """int32 [K, 3], from -floor((k - 1) / 2). The first axis is fastest for odd K, and else the last."""
    sizes, strides, dilations = (make_ntuple(given, 3) for given in (size, stride, dilation))
    axes = [
        [(j - (k - 1) // 2) * s * d for j in range(k)]
        for k, s, d in zip(sizes, strides, dilations, strict=True)
    ]
    offsets = [row[::-1] for row in product(*axes[::-1])] if prod(sizes) % 2 else list(product(*axes))
    return torch.tensor(offsets, dtype=torch.int32, device=device)
