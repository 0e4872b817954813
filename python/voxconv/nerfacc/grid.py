"""Rays against boxes, occupancy grids and sparse voxels."""

from collections.abc import Sequence
from math import inf
from typing import Any

import torch
from torch import Tensor

from .._core.front_ends import tensor_type_of
from .._core.integers import as_int32
from .._core.maps import VoxelGrid
from .._core.ops.rays import Rays, Space, intersect_boxes, march
from .._core.ragged import RaggedRows
from .._core.sets import VoxelSet
from .data_specs import RayIntervals, RaySamples
from .pack import indices_of, info_of


@torch.no_grad()
def ray_aabb_intersect(
    rays_o: Tensor,
    rays_d: Tensor,
    aabbs: Tensor,
    near_plane: float = -inf,
    far_plane: float = inf,
    miss_value: float = inf,
) -> tuple[Tensor, Tensor, Tensor]:
    """Where each ray enters and leaves each box, and whether it hits it. All three are [rays, boxes]."""
    enter, leave = intersect_boxes(rays_o, rays_d, aabbs)
    misses = enter.isnan()
    return (
        enter.clamp(min=near_plane).masked_fill(misses, miss_value),
        leave.clamp(max=far_plane).masked_fill(misses, miss_value),
        ~misses,
    )


def _enlarge_aabb(aabb: Tensor, factor: float) -> Tensor:
    """Grows a box about its centre. Clients of nerfacc import it by this name."""
    low, high = aabb.view(2, 3)
    center, reach = (low + high) / 2, (high - low) / 2 * factor
    return torch.cat((center - reach, center + reach))


def space_of_grids(binaries: Tensor, aabbs: Tensor, device: torch.device) -> Space:
    if binaries.ndim != 4 or binaries.dtype != torch.bool:
        raise ValueError(
            f"binaries must be bool [levels, X, Y, Z], not {binaries.dtype} {list(binaries.shape)}"
        )
    if binaries.device != device:
        raise ValueError(
            f"the rays are on {device}, but the grid is on {binaries.device}; move it with .to()"
        )
    return binaries.flatten(1).view(torch.uint8), aabbs, tuple(binaries.shape[1:])


def as_edges(rows: RaggedRows, indices: Tensor, t_starts: Tensor, t_ends: Tensor) -> RayIntervals:
    """Intervals that touch share an edge."""
    has_own_start = (t_starts != t_ends.roll(1)) | (indices != indices.roll(1))
    has_own_start[:1] = True
    edges_before = torch.nn.functional.pad((1 + has_own_start).cumsum(0), (1, 0))
    edges = RaggedRows.of_lengths(edges_before[rows.starts()].diff())
    rights = edges_before[1:] - 1
    vals = t_starts.new_empty(edges.count)
    is_left, is_right = torch.zeros((2, edges.count), dtype=torch.bool, device=rows.device)
    vals[rights - 1], vals[rights], is_left[rights - 1], is_right[rights] = t_starts, t_ends, True, True
    return RayIntervals(vals, info_of(edges), indices_of(edges), is_left, is_right)


@torch.no_grad()
def traverse_grids(
    rays_o: Tensor,
    rays_d: Tensor,
    binaries: Tensor,
    aabbs: Tensor,
    near_planes: Tensor | None = None,
    far_planes: Tensor | None = None,
    step_size: float = 1e-3,
    cone_angle: float = 0.0,
    traverse_steps_limit: int | None = None,
    over_allocate: bool = False,
    rays_mask: Tensor | None = None,
    t_sorted: Tensor | None = None,
    t_indices: Tensor | None = None,
    hits: Tensor | None = None,
) -> tuple[RayIntervals, RaySamples, Tensor]:
    """The intervals in occupied cells, their midpoints, and the t at which each ray stopped.

    The results are always packed with no gaps, so `over_allocate` changes nothing. Neither do the last three
    arguments, which hold intersections that are found here anyway.
    """
    if rays_mask is not None:
        far_planes = torch.where(rays_mask, inf if far_planes is None else far_planes, -inf)
    near_plane, limit = 0.0 if near_planes is None else -inf, max(traverse_steps_limit or 0, 0)
    rays = Rays(
        rays_o, rays_d, near_planes, far_planes, near_plane, inf, max(step_size, 0), cone_angle, limit
    )
    t_stop = rays_o.new_empty(len(rays_o))
    rows, (t_starts, t_ends), _ = march(space_of_grids(binaries, aabbs, rays_o.device), rays, t_stop)
    indices = indices_of(rows)
    samples = RaySamples(
        (t_starts + t_ends) / 2, info_of(rows), indices, torch.ones_like(indices, dtype=torch.bool)
    )
    return as_edges(rows, indices, t_starts, t_ends), samples, t_stop


@torch.no_grad()
def traverse_voxels(
    rays_o: Tensor,
    rays_d: Tensor,
    voxels: Any,
    voxel_size: float | Sequence[float],
    origin: Sequence[float] = (0, 0, 0),
    *,
    batch_indices: Tensor | None = None,
    near_planes: Tensor | None = None,
    far_planes: Tensor | None = None,
    step_size: float = 1e-3,
    cone_angle: float = 0.0,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Marches through a sparse tensor of any front end. nerfacc has no such function.

    Gives `ray_indices`, `t_starts`, `t_ends`, and each sample's row of the tensor's features. The rays'
    axes are those of the coordinates, in order. Coordinate c starts at `origin + c * voxel_size`.
    """
    kind = tensor_type_of(voxels)
    features, held = kind.open(voxels) if kind else ((), None)
    if not isinstance(held, VoxelSet):
        raise TypeError(f"voxels must be one of voxconv's sparse tensors, not a {type(voxels).__name__}")
    if len(features) != held.count:
        raise ValueError("the tensor repeats some coordinates, so a sample would have no single row")
    size = torch.as_tensor(voxel_size, dtype=torch.float64).expand(3).tolist()
    if len(origin) != 3:
        raise ValueError(f"origin must have 3 values, not {len(origin)}")
    batch = None if batch_indices is None else as_int32(batch_indices, "batch_indices")
    space = held.lattice(), VoxelGrid(size, [float(value) for value in origin]), batch
    rays = Rays(
        rays_o,
        rays_d,
        near_planes,
        far_planes,
        0.0 if near_planes is None else -inf,
        inf,
        max(step_size, 0),
        cone_angle,
    )
    rows, (t_starts, t_ends), cells = march(space, rays, with_cells=True)
    assert cells is not None
    return indices_of(rows), t_starts, t_ends, cells.long()
