"""Volume rendering. Without `packed_info` or `ray_indices`, samples lie along the last axis."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._core.maps import Reduction
from .._core.ops.pairs import index_map
from .._core.ops.rays import composite
from .._core.ops.rows import reduce
from .._core.ragged import RaggedRows
from .pack import known_rows, rows_of
from .scan import exclusive_prod, exclusive_sum

_Ends = tuple[Tensor, Tensor]
_Query = Callable[[Tensor, Tensor, Any], tuple[Tensor, Tensor]]


def weigh(
    rows: RaggedRows | None, ends: _Ends | None, values: Tensor, prefix: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Weights, transmittance and alphas. `values` are densities if there are `ends`, and else alphas."""
    if rows is not None:
        if values.shape != (rows.count,):
            raise ValueError(f"the rays have {rows.count} samples, but their values are {list(values.shape)}")
        found = composite(rows, *ends, densities=values) if ends else composite(rows, alphas=values)
        alphas, trans, weights = found[:3]
        if prefix is None:
            return weights, trans, alphas
    elif ends:
        thickness = values * (ends[1] - ends[0])
        alphas, trans = -torch.expm1(-thickness), torch.exp(-exclusive_sum(thickness))
    else:
        alphas, trans = values, exclusive_prod(1 - values)
    trans = trans if prefix is None else trans * prefix
    return trans * alphas, trans, alphas


def visible(
    weighed: tuple[Tensor, Tensor, Tensor], early_stop_eps: float, alpha_thre: float | Tensor | None
) -> Tensor:
    _, trans, alphas = weighed
    return (
        trans >= early_stop_eps if alpha_thre is None else (trans >= early_stop_eps) & (alphas >= alpha_thre)
    )


def render_weight_from_alpha(
    alphas: Tensor,
    packed_info: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    prefix_trans: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Weights and transmittance."""
    return weigh(rows_of(packed_info, ray_indices, n_rays), None, alphas, prefix_trans)[:2]


def render_weight_from_density(
    t_starts: Tensor,
    t_ends: Tensor,
    sigmas: Tensor,
    packed_info: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    prefix_trans: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Weights, transmittance and alphas."""
    return weigh(rows_of(packed_info, ray_indices, n_rays), (t_starts, t_ends), sigmas, prefix_trans)


def render_transmittance_from_alpha(
    alphas: Tensor,
    packed_info: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    prefix_trans: Tensor | None = None,
) -> Tensor:
    """The product of 1 - alpha over each sample's predecessors, times `prefix_trans`."""
    return weigh(rows_of(packed_info, ray_indices, n_rays), None, alphas, prefix_trans)[1]


def render_transmittance_from_density(
    t_starts: Tensor,
    t_ends: Tensor,
    sigmas: Tensor,
    packed_info: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    prefix_trans: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Transmittance and alphas."""
    return weigh(rows_of(packed_info, ray_indices, n_rays), (t_starts, t_ends), sigmas, prefix_trans)[1:]


@torch.no_grad()
def render_visibility_from_alpha(
    alphas: Tensor,
    packed_info: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    early_stop_eps: float = 1e-4,
    alpha_thre: float = 0.0,
    prefix_trans: Tensor | None = None,
) -> Tensor:
    """Whether each sample has enough transmittance and enough alpha."""
    weighed = weigh(rows_of(packed_info, ray_indices, n_rays), None, alphas, prefix_trans)
    return visible(weighed, early_stop_eps, alpha_thre if alpha_thre > 0 else None)


@torch.no_grad()
def render_visibility_from_density(
    t_starts: Tensor,
    t_ends: Tensor,
    sigmas: Tensor,
    packed_info: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    early_stop_eps: float = 1e-4,
    alpha_thre: float = 0.0,
    prefix_trans: Tensor | None = None,
) -> Tensor:
    """Whether each sample has enough transmittance and enough alpha."""
    weighed = weigh(rows_of(packed_info, ray_indices, n_rays), (t_starts, t_ends), sigmas, prefix_trans)
    return visible(weighed, early_stop_eps, alpha_thre if alpha_thre > 0 else None)


def accumulate_along_rays(
    weights: Tensor,
    values: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
) -> Tensor:
    """[n_rays, D]: the sum of weight times value, or of the weights alone. The indices need no order."""
    if values is not None and values.shape[:-1] != weights.shape:
        raise ValueError(f"the weights are {list(weights.shape)}, but the values {list(values.shape)}")
    terms = weights[..., None] if values is None else weights[..., None] * values
    if ray_indices is None:
        return terms.sum(-2)
    if n_rays is None or weights.ndim != 1 or weights.shape != ray_indices.shape:
        raise ValueError("with ray_indices, give n_rays and a vector of weights that is as long")
    rows = known_rows(ray_indices, n_rays)
    along = rows.segment_map if rows else index_map("ray", ray_indices, n_rays, terms.device)
    return reduce(terms, along, Reduction.SUM)


def accumulate_along_rays_(
    weights: Tensor,
    values: Tensor | None = None,
    ray_indices: Tensor | None = None,
    outputs: Tensor | None = None,
) -> None:
    """Adds `accumulate_along_rays()` to `outputs`."""
    if outputs is None:
        raise ValueError("give the outputs to add to")
    sums = accumulate_along_rays(weights, values, ray_indices, len(outputs))
    if ray_indices is not None and sums.shape != outputs.shape:
        raise ValueError(f"outputs must be {list(sums.shape)}, not {list(outputs.shape)}")
    outputs.add_(sums)


def rendering(
    t_starts: Tensor,
    t_ends: Tensor,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    rgb_sigma_fn: _Query | None = None,
    rgb_alpha_fn: _Query | None = None,
    render_bkgd: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor, dict[str, Tensor]]:
    """Each ray's colour, opacity and depth, and a dictionary of the samples' values.

    The callback gives colours, and densities or alphas. With no samples it is called only if gradients are
    enabled, so that a backward pass reaches its parameters.
    """
    query = rgb_alpha_fn if rgb_sigma_fn is None else rgb_sigma_fn
    if query is None:
        raise ValueError("give rgb_sigma_fn or rgb_alpha_fn")
    if ray_indices is not None and (
        n_rays is None or not t_starts.shape == t_ends.shape == ray_indices.shape
    ):
        raise ValueError("with ray_indices, give n_rays, and t_starts and t_ends of the same shape")
    if t_starts.numel() or torch.is_grad_enabled():
        rgbs, values = query(t_starts, t_ends, ray_indices)
    else:
        rgbs, values = t_starts.new_empty((*t_starts.shape, 3)), torch.empty_like(t_starts)
    if values.shape != t_starts.shape or rgbs.shape != (*t_starts.shape, 3):
        raise ValueError(
            f"for samples {list(t_starts.shape)}, the callback gave colours {list(rgbs.shape)} "
            f"and values {list(values.shape)}; each sample needs 3 colours and one value"
        )
    by_density = rgb_sigma_fn is not None
    if (rows := rows_of(None, ray_indices, n_rays)) is not None:
        given = {"densities" if by_density else "alphas": values}
        alphas, trans, weights, colors, opacities, depths = composite(
            rows, t_starts, t_ends, **given, colors=rgbs
        )
    else:
        weights, trans, alphas = weigh(None, (t_starts, t_ends) if by_density else None, values)
        middles = (t_starts + t_ends)[..., None] / 2
        colors, opacities, depths = (accumulate_along_rays(weights, of) for of in (rgbs, None, middles))
    depths = depths / opacities.clamp_min(torch.finfo(rgbs.dtype).eps)
    if render_bkgd is not None:
        colors = colors + render_bkgd * (1 - opacities)
    extras = {"weights": weights, "trans": trans, "rgbs": rgbs, "alphas": alphas if by_density else values}
    return colors, opacities, depths, {**extras, "sigmas": values} if by_density else extras
