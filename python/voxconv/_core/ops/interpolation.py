"""Interpolation and splatting. Points that need a gradient take a slower way, which autograd records."""

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ..context import context_for
from ..maps import Axes, Reduction, RowMap
from ..sets import VoxelSet, interpolation_map
from .modes import widened, widened_under_autocast
from .rows import gather, reduce


def corner_weights(points: Tensor, stride: Axes) -> Tensor:
    """fp64 [N, 2^D], in the order of a weighted map. On a cell's face the slope is that of the cell above."""
    positions = points[:, 1:].double()
    positions = positions.masked_fill(~positions.isfinite(), 0)  # Such a point has no corners.
    weights = positions.new_ones((len(points), 1))
    for position, step in zip(positions.split(1, 1), (max(step, 1) for step in stride), strict=True):
        cell = position.detach().floor().div(step, rounding_mode="floor")
        above = (position - cell * step) / step
        weights = torch.cat((weights * (1 - above), weights * above), 1)
    return weights


def _may_move(points: Tensor) -> bool:
    return (points.requires_grad and torch.is_grad_enabled()) or forward_ad._current_level >= 0


def _by_corner(along: RowMap) -> RowMap:
    """An unweighted map with an item for each corner of each point."""
    return RowMap.from_index(context_for(along.device), along.read().flatten(), along.rows)


def interpolated(features: Tensor, voxels: VoxelSet, points: Tensor) -> Tensor:
    along = interpolation_map(voxels, points)
    if not features.is_floating_point():
        raise TypeError(f"interpolation needs floating-point features, not {features.dtype}")
    if not _may_move(points):
        return gather(features, along)
    corners = gather(widened(features), _by_corner(along)).unflatten(0, (len(points), along.corners))
    weights = corner_weights(points, voxels.stride).to(corners.dtype)
    return (corners * weights[..., None]).sum(1).to(features.dtype)


def splatted(features: Tensor, along: RowMap, points: Tensor) -> Tensor:
    """`along` is the points' map to their corners, at tensor stride 1."""
    if not _may_move(points) or not features.is_floating_point():
        return reduce(features, along, Reduction.SUM)
    features = widened_under_autocast(features)
    wide = widened(features)
    weights = corner_weights(points, (1,) * (points.shape[1] - 1)).to(wide.dtype)
    terms = (wide[:, None] * weights[..., None]).flatten(0, 1)
    return reduce(terms, _by_corner(along), Reduction.SUM).to(features.dtype)
