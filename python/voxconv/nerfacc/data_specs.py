"""Values along rays: batched, [rays, N], or packed, [all], with `packed_info` or `ray_indices`."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass
class _AlongRays:
    vals: Tensor
    packed_info: Tensor | None = None
    ray_indices: Tensor | None = None

    @property
    def device(self) -> torch.device:
        return self.vals.device


@dataclass
class RaySamples(_AlongRays):
    """Points along rays."""

    is_valid: Tensor | None = None


@dataclass
class RayIntervals(_AlongRays):
    """The edges of intervals. If packed, `vals[is_left]` and `vals[is_right]` are the two ends."""

    is_left: Tensor | None = None
    is_right: Tensor | None = None
