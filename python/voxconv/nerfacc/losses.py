"""Losses on the weights along rays."""

from torch import Tensor

from .scan import exclusive_sum, inclusive_sum
from .volrend import accumulate_along_rays


def distortion(weights: Tensor, t_starts: Tensor, t_ends: Tensor, ray_indices: Tensor, n_rays: int) -> Tensor:
    """Mip-NeRF 360's distortion loss of each ray, [n_rays, 1]."""
    if not weights.shape == t_starts.shape == t_ends.shape == ray_indices.shape:
        raise ValueError("weights, t_starts, t_ends and ray_indices must have one shape")
    # Summing the gaps between samples adds only positive terms. No weight lies before a ray's first gap.
    middles = (t_starts + t_ends) / 2
    gaps = middles - middles.roll(1)
    spread = inclusive_sum(exclusive_sum(weights, indices=ray_indices) * gaps, indices=ray_indices)
    terms = 2 * spread + weights * (t_ends - t_starts) / 3
    return accumulate_along_rays(weights * terms, None, ray_indices, n_rays)
