"""Marching, and what volume rendering does with ragged samples. See docs/fields.md."""

from collections.abc import Sequence
from enum import IntEnum
from functools import partial, reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import Function

from ... import _native
from ..context import context_for
from ..maps import VoxelGrid
from ..observed import observed, refuse_tracing
from ..ragged import RaggedRows
from .last_order import last_order
from .modes import is_plain_inference, new_matrix, room_for
from .multilinear import linear_map

_Tensors = tuple[Tensor | None, ...]
Space = tuple[Tensor, Tensor, Sequence[int]] | tuple[_native.Coords, VoxelGrid, Tensor | None]


class Rays(NamedTuple):
    """The part of a vxc_march that is not its space."""

    origins: Tensor
    directions: Tensor
    t_min: Tensor | None
    t_max: Tensor | None
    near_plane: float
    far_plane: float
    step: float
    cone_angle: float
    max_samples: int = 0


@observed
def intersect_boxes(origins: Tensor, directions: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Where each ray enters and leaves each box; NaN for a miss."""
    refuse_tracing()
    enter, leave = (new_matrix(origins, len(origins), len(boxes)) for _ in range(2))
    _native.ray_intersect_boxes(context_for(origins.device), origins, directions, boxes, enter, leave)
    return enter, leave


@observed
def march(
    space: Space, rays: Rays, t_stop: Tensor | None = None, with_cells: bool = False
) -> tuple[RaggedRows, list[Tensor], Tensor | None]:
    """The samples, their starts and ends in fp32, and perhaps their cells. It waits once."""
    refuse_tracing()
    device = rays.origins.device
    context = context_for(device)
    samples = RaggedRows(_native.march_count(context, t_stop, *space, *rays), device)
    ends = [torch.empty(samples.count, dtype=torch.float32, device=device) for _ in range(2)]
    cells = torch.empty(samples.count, dtype=torch.int32, device=device) if with_cells else None
    _native.march_fill(context, samples.handle, ends[0], ends[1], cells, *space, *rays)
    return samples, ends, cells


class Scan(IntEnum):
    """A vxc_ray_scan."""

    INCLUSIVE_SUM = 0
    EXCLUSIVE_SUM = 1
    INCLUSIVE_PRODUCT = 2
    EXCLUSIVE_PRODUCT = 3


def _scan(samples: RaggedRows, kind: Scan, values: Tensor) -> Tensor:
    out = values.new_empty(values.shape)
    _native.ray_scan_forward(samples.handle, kind, values, out)
    return out


def _scan_backward(samples: RaggedRows, kind: Scan, grad: Tensor, values: Tensor | None = None) -> Tensor:
    """A sum's gradient does not read the values."""
    out = grad.new_empty(grad.shape)
    _native.ray_scan_backward(samples.handle, kind, grad if values is None else values, grad, out)
    return out


class _RunningProduct(Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, samples: RaggedRows, kind: Scan) -> Tensor:
        ctx.scan = samples, kind
        ctx.save_for_backward(values)
        return _scan(samples, kind, values)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> _Tensors:
        (samples, kind), (values,) = ctx.scan, ctx.saved_tensors
        found = [_scan_backward(samples, kind, grad, values)]
        return *last_order("a product along rays has no second derivative", found, (grad, values)), None, None


@observed
def scan(values: Tensor, samples: RaggedRows, kind: Scan) -> Tensor:
    if kind >= Scan.INCLUSIVE_PRODUCT:
        return _RunningProduct.apply(values, samples, kind)
    return linear_map(values, partial(_scan, samples, kind), partial(_scan_backward, samples, kind))


def _composite(samples: RaggedRows, *values: Tensor | None) -> _Tensors:
    given = [value for value in values if value is not None]
    like, colors = given[0], values[4]
    dtype = reduce(torch.promote_types, (value.dtype for value in given))
    out: list[Tensor | None] = [like.new_empty(samples.count, dtype=dtype) for _ in range(3)]
    for channels in (None if colors is None else colors.shape[1], 1, 1):
        out.append(None if colors is None else new_matrix(like, samples.segments, channels or 0, dtype))
    _native.composite_forward(samples.handle, *values, *out)
    return tuple(out)


class _Composite(Function):
    @staticmethod
    def forward(ctx: Any, samples: RaggedRows, *values: Tensor | None) -> _Tensors:
        ctx.set_materialize_grads(False)
        ctx.samples = samples
        ctx.save_for_backward(*values)
        return _composite(samples, *values)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> _Tensors:
        values = ctx.saved_tensors
        found = list(map(room_for, values, ctx.needs_input_grad[1:]))
        _native.composite_backward(ctx.samples.handle, *values, *grads, *found)
        return None, *last_order("compositing has no second derivative", found, (*values, *grads))


@observed
def composite(
    samples: RaggedRows,
    t_starts: Tensor | None = None,
    t_ends: Tensor | None = None,
    *,
    densities: Tensor | None = None,
    alphas: Tensor | None = None,
    colors: Tensor | None = None,
) -> tuple[Any, ...]:
    """Alphas, transmittance and weights. With `colors`, the rays' colours, opacity and depth follow."""
    run = _composite if is_plain_inference() else _Composite.apply
    return run(samples, t_starts, t_ends, densities, alphas, colors)


def _handle(rows: RaggedRows | None) -> _native.Coords | None:
    return rows.handle if rows else None


@observed
def sample_cdf(
    edge_rows: RaggedRows | None, edges: Tensor, cdf: Tensor, jitter: Tensor | None, samples: RaggedRows | int
) -> Tensor:
    """Centres, starts and ends: [3, N], or with a number for each ray [3, rays, number]."""
    refuse_tracing()
    rays = edge_rows.segments if edge_rows else len(edges)
    ragged = samples if isinstance(samples, RaggedRows) else None
    out = edges.new_empty((3, samples.count) if isinstance(samples, RaggedRows) else (3, rays, samples))
    _native.importance_sample(
        context_for(edges.device), _handle(edge_rows), edges, cdf, jitter, _handle(ragged), *out
    )
    return out


@observed
def count_not_above(
    key_rows: RaggedRows | None, keys: Tensor, query_rows: RaggedRows | None, queries: Tensor
) -> Tensor:
    refuse_tracing()
    out = queries.new_empty(queries.shape, dtype=torch.int32)
    _native.ray_search(context_for(keys.device), _handle(key_rows), keys, _handle(query_rows), queries, out)
    return out
