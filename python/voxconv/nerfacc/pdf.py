"""Importance sampling, and searches along rays. Neither has a gradient."""

import torch
from torch import Tensor

from .._core.ops.rays import count_not_above, sample_cdf
from .._core.ragged import RaggedRows
from .data_specs import RayIntervals, RaySamples
from .grid import as_edges
from .pack import indices_of, info_of, rows_of


def _rows(values: RayIntervals | RaySamples, n_rays: int | None = None) -> RaggedRows | None:
    if values.vals.ndim > 1:
        return None
    rows = rows_of(values.packed_info, values.ray_indices, n_rays)
    if rows is None:
        raise ValueError("values that are a vector need packed_info or ray_indices")
    return rows


@torch.no_grad()
def searchsorted(
    sorted_sequence: RayIntervals | RaySamples, values: RayIntervals | RaySamples
) -> tuple[Tensor, Tensor]:
    """The two entries of its ray's sequence that each value lies between, clamped to that sequence.

    A value at or past the end gets the last two. They count from the start of the ray if the
    values are batched, and else from the start of all.
    """
    keys, queries = sorted_sequence.vals, values.vals
    key_rows = _rows(sorted_sequence, queries.shape[:-1].numel() if queries.ndim > 1 else None)
    query_rows = _rows(values, key_rows.segments if key_rows else keys.shape[:-1].numel())
    above = count_not_above(key_rows, keys, query_rows, queries).long()
    if key_rows:
        starts = key_rows.starts().long()
    else:
        starts = torch.arange(keys.shape[:-1].numel() + 1, device=keys.device) * keys.shape[-1]
    last = (starts.diff() - 1).clamp(min=0)
    if query_rows is None:
        right = above.minimum(last.view(*queries.shape[:-1], 1))
        return (right - 1).clamp(min=0), right
    rays = query_rows.segment_of_rows()
    right = above.minimum(last[rays])
    return starts[rays] + (right - 1).clamp(min=0), starts[rays] + right


@torch.no_grad()
def importance_sampling(
    intervals: RayIntervals, cdfs: Tensor, n_intervals_per_ray: Tensor | int, stratified: bool = False
) -> tuple[RayIntervals, RaySamples]:
    """New intervals that are dense where the CDF is steep, and their centres.

    One number for all rays gives batched results. A tensor of a number for each gives packed ones.
    """
    edges, wanted = intervals.vals, n_intervals_per_ray
    ragged = RaggedRows.of_lengths(wanted.reshape(-1)) if isinstance(wanted, Tensor) and wanted.ndim else None
    rows = _rows(intervals, ragged.segments if ragged else None)
    rays = torch.Size([rows.segments]) if rows else edges.shape[:-1]
    if cdfs.shape != edges.shape:
        raise ValueError(f"the edges are {list(edges.shape)}, but the CDFs {list(cdfs.shape)}")
    jitter = torch.rand(rays.numel(), device=edges.device) if stratified else None
    flat = (edges, cdfs) if rows else (edges.flatten(end_dim=-2), cdfs.flatten(end_dim=-2))
    found = sample_cdf(rows, *flat, jitter, ragged or int(wanted))
    if ragged:
        indices = indices_of(ragged)
        return as_edges(ragged, indices, found[1], found[2]), RaySamples(found[0], info_of(ragged), indices)
    centers, t_starts, t_ends = found.view(3, *rays, int(wanted))
    return RayIntervals(torch.cat((t_starts, t_ends[..., -1:]), dim=-1)), RaySamples(centers)
