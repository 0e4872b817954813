"""Initial values for kernels."""

import math
from typing import Any

import torch

__all__ = ["kaiming_normal_"]


def _calculate_fan_in_and_fan_out(tensor: torch.Tensor) -> tuple[int, int]:
    if tensor.ndim < 2:
        raise ValueError(f"a kernel has at least two axes, not the shape {list(tensor.shape)}")
    volume, inputs, outputs = (1, *tensor.shape[::-1]) if tensor.ndim == 2 else tensor.shape[:3]
    return volume * inputs, volume * outputs


def _calculate_correct_fan(tensor: torch.Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    return _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


def kaiming_normal_(
    tensor: torch.Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: Any = "leaky_relu"
) -> torch.Tensor:
    """He's initialiser for a kernel [K, in, out]. A matrix is read as a linear layer's, [out, in]."""
    fan = _calculate_correct_fan(tensor, mode)
    deviation = torch.nn.init.calculate_gain(nonlinearity, a) / math.sqrt(max(fan, 1))
    return torch.nn.init.normal_(tensor, 0, deviation)
