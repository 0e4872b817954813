"""Sampling by proposal networks, as in Mip-NeRF 360."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..data_specs import RayIntervals
from ..pdf import importance_sampling, searchsorted
from ..volrend import render_transmittance_from_density
from .base import AbstractEstimator


def _transform_stot(
    transform_type: str, s_vals: Tensor, t_min: float | Tensor, t_max: float | Tensor
) -> Tensor:
    """From fractions of a ray to distances. Clients of nerfacc import this and `_pdf_loss` by name."""
    if transform_type == "uniform":
        return s_vals * t_max + (1 - s_vals) * t_min
    if transform_type == "lindisp":
        return 1 / (s_vals * (1 / t_max) + (1 - s_vals) * (1 / t_min))
    raise ValueError(f"sampling_type must be 'uniform' or 'lindisp', not {transform_type!r}")


def _pdf_loss(
    segments_query: RayIntervals,
    cdfs_query: Tensor,
    segments_key: RayIntervals,
    cdfs_key: Tensor,
    eps: float = 1e-7,
) -> Tensor:
    """How far each interval's weight exceeds that of the proposal's intervals which it touches."""
    lefts, rights = searchsorted(segments_key, segments_query)
    batched = segments_query.vals.ndim > 1
    starts: Any = (..., slice(None, -1)) if batched else segments_query.is_left
    ends: Any = (..., slice(1, None)) if batched else segments_query.is_right
    weights = cdfs_query[ends] - cdfs_query[starts]
    bounds = cdfs_key.gather(-1, rights[ends]) - cdfs_key.gather(-1, lefts[starts])
    return (weights - bounds).clamp(min=0).square() / (weights + eps)


def _cdf_of(trans: Tensor) -> Tensor:
    return 1 - torch.nn.functional.pad(trans, (0, 1))


class PropNetEstimator(AbstractEstimator):
    """The optimizer and its scheduler are those of the proposal networks."""

    def __init__(self, optimizer: torch.optim.Optimizer | None = None, scheduler: Any = None) -> None:
        super().__init__()
        self.optimizer, self.scheduler = optimizer, scheduler
        self.prop_cache: list[tuple[RayIntervals, Any]] = []

    @torch.no_grad()
    def sampling(
        self,
        prop_sigma_fns: Sequence[Callable[[Tensor, Tensor], Tensor]],
        prop_samples: Sequence[int],
        num_samples: int,
        n_rays: int,
        near_plane: float,
        far_plane: float,
        sampling_type: str = "lindisp",
        stratified: bool = False,
        requires_grad: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """`t_starts` and `t_ends`, [n_rays, num_samples]. `requires_grad` keeps what the loss needs."""
        if len(prop_sigma_fns) != len(prop_samples):
            raise ValueError(
                f"there are {len(prop_sigma_fns)} proposal networks, but {len(prop_samples)} counts"
            )
        cdfs: Any = torch.arange(2.0, device=self.device).repeat(n_rays, 1)
        intervals = RayIntervals(cdfs)
        for propose, count in [*zip(prop_sigma_fns, prop_samples, strict=True), (None, num_samples)]:
            intervals, _ = importance_sampling(intervals, cdfs, count, stratified)
            edges = _transform_stot(sampling_type, intervals.vals, near_plane, far_plane)
            t_starts, t_ends, cdfs = edges[..., :-1], edges[..., 1:], None
            if propose is not None:
                with torch.set_grad_enabled(requires_grad):
                    sigmas = propose(t_starts, t_ends)
                    if sigmas.shape != t_starts.shape:
                        raise ValueError(
                            f"a proposal must give {list(t_starts.shape)}, not {list(sigmas.shape)}"
                        )
                    cdfs = _cdf_of(render_transmittance_from_density(t_starts, t_ends, sigmas)[0])
            if requires_grad:
                self.prop_cache.append((intervals, cdfs))
        return t_starts, t_ends

    @torch.enable_grad()
    def compute_loss(self, trans: Tensor, loss_scaler: float = 1.0) -> Tensor:
        """The proposals' loss, given the transmittance of the final samples. It empties the cache."""
        loss = torch.zeros((), device=self.device)
        if not self.prop_cache:
            return loss
        *proposals, (intervals, _) = self.prop_cache
        self.prop_cache.clear()
        if any(cdfs is None for _, cdfs in proposals):
            raise RuntimeError(
                "sampling(requires_grad=True) was called twice without an update or a loss between"
            )
        target = _cdf_of(trans.detach())
        return (
            sum((_pdf_loss(intervals, target, *proposal).mean() for proposal in proposals), loss)
            * loss_scaler
        )

    def update_every_n_steps(
        self, trans: Tensor, requires_grad: bool = False, loss_scaler: float = 1.0
    ) -> float:
        """Trains the proposals if `requires_grad`, and returns their loss. The scheduler steps either way."""
        value = 0.0
        if requires_grad:
            if self.optimizer is None or not self.prop_cache:
                raise RuntimeError("an update needs an optimizer, and a call of sampling(requires_grad=True)")
            loss = self.compute_loss(trans, loss_scaler)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            value = loss.item()
        if self.scheduler is not None:
            self.scheduler.step()
        return value


def get_proposal_requires_grad_fn(target: float = 5.0, num_steps: int = 1000) -> Callable[[int], bool]:
    """Says in which steps to train the proposals. The pause grows to `target` over `num_steps`."""
    pause = 0

    def is_due(step: int) -> bool:
        nonlocal pause
        due = pause > target * min(step / num_steps, 1)
        pause = 1 if due else pause + 1
        return due

    return is_due
