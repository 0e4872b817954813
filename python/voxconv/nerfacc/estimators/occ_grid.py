"""The occupancy grid of Instant-NGP."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ..._core.ops.rays import Rays, march
from ..grid import _enlarge_aabb, space_of_grids
from ..pack import indices_of
from ..volrend import visible, weigh
from .base import AbstractEstimator

_Query = Callable[[Tensor, Tensor, Tensor], Tensor]


def _for_each_ray(limit: Tensor | float | None, rays: Tensor) -> Tensor | None:
    if limit is None:
        return None
    values = limit.reshape(-1) if isinstance(limit, Tensor) else rays.new_full((1,), limit)
    return values.to(rays).expand(len(rays)) if len(values) == 1 else values


class OccGridEstimator(AbstractEstimator):
    """Nested grids of one resolution. Level i covers `roi_aabb` grown 2^i times about its centre.

    `occs` has a decaying maximum for each cell, or -1 for one that no camera sees. `binaries` says which are
    occupied. Both may be written to.
    """

    DIM = 3
    resolution: Tensor
    aabbs: Tensor
    occs: Tensor
    binaries: Tensor

    def __init__(
        self,
        roi_aabb: Sequence[float] | Tensor,
        resolution: int | Sequence[int] | Tensor = 128,
        levels: int = 1,
        **kwargs: object,
    ) -> None:
        super().__init__()
        if "contraction_type" in kwargs:
            raise ValueError("contraction_type belongs to nerfacc 0.3; in 0.5, use several levels")
        box = roi_aabb if isinstance(roi_aabb, Tensor) else torch.tensor(list(roi_aabb), dtype=torch.float32)
        sides = torch.as_tensor(resolution, dtype=torch.int32)
        if box.shape != (6,) or sides.shape not in ((), (3,)) or levels < 1 or (sides < 1).any():
            raise ValueError(
                "roi_aabb needs 6 values, resolution 1 or 3 positive ones, and levels must be positive"
            )
        if not (box.isfinite().all() and (box[:3] < box[3:]).all()):
            raise ValueError(f"roi_aabb must be a finite lower corner and then the upper, not {box.tolist()}")
        sides = sides.expand(3).clone()
        self.levels, self.cells_per_lvl = levels, int(sides.prod())
        self.register_buffer("resolution", sides)
        self.register_buffer("aabbs", torch.stack([_enlarge_aabb(box, 2**level) for level in range(levels)]))
        self.register_buffer("occs", torch.zeros(levels * self.cells_per_lvl))
        self.register_buffer("binaries", torch.zeros(levels, *sides.tolist(), dtype=torch.bool))

    @property
    def grid_indices(self) -> Tensor:
        return torch.arange(self.cells_per_lvl, device=self.occs.device)

    @property
    def grid_coords(self) -> Tensor:
        return self._coordinates(self.grid_indices)

    def _coordinates(self, cells: Tensor) -> Tensor:
        _, _, y, z = self.binaries.shape
        return torch.stack((cells // (y * z), cells // z % y, cells % z), dim=1)

    def _place(self, level: int, fractions: Tensor) -> Tensor:
        low, high = self.aabbs[level].view(2, 3)
        return low + fractions * (high - low)

    @torch.no_grad()
    def sampling(
        self,
        rays_o: Tensor,
        rays_d: Tensor,
        sigma_fn: _Query | None = None,
        alpha_fn: _Query | None = None,
        near_plane: float = 0.0,
        far_plane: float = 1e10,
        t_min: Tensor | float | None = None,
        t_max: Tensor | float | None = None,
        render_step_size: float = 1e-3,
        early_stop_eps: float = 1e-4,
        alpha_thre: float = 0.0,
        stratified: bool = False,
        cone_angle: float = 0.0,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """`ray_indices`, `t_starts` and `t_ends` of the samples in occupied cells.

        A callback gives their densities or alphas. Samples that are then hidden or too faint are left out.
        """
        if rays_o.ndim != 2:
            raise ValueError(f"the rays must be [N, 3], not {list(rays_o.shape)}")
        t_min, t_max = _for_each_ray(t_min, rays_o), _for_each_ray(t_max, rays_o)
        if stratified:
            jitter = torch.rand(len(rays_o), device=rays_o.device).mul_(render_step_size)
            t_min = jitter.add_(near_plane if t_min is None else t_min.clamp(min=near_plane))
        rays = Rays(rays_o, rays_d, t_min, t_max, near_plane, far_plane, max(render_step_size, 0), cone_angle)
        rows, ends, _ = march(space_of_grids(self.binaries, self.aabbs, rays_o.device), rays)
        indices, (t_starts, t_ends) = indices_of(rows), ends
        query = alpha_fn if sigma_fn is None else sigma_fn
        if query is None or not rows.count or (alpha_thre <= 0 and early_stop_eps <= 0):
            return indices, t_starts, t_ends
        weighed = weigh(
            rows, None if sigma_fn is None else (t_starts, t_ends), query(t_starts, t_ends, indices)
        )
        least_alpha = self.occs.mean().clamp(max=alpha_thre) if alpha_thre > 0 else None
        rows, kept = rows.pruned(visible(weighed, early_stop_eps, least_alpha))
        left = kept.read()
        return indices_of(rows), t_starts.index_select(0, left), t_ends.index_select(0, left)

    def update_every_n_steps(
        self,
        step: int,
        occ_eval_fn: Callable[[Tensor], Tensor],
        occ_thre: float = 1e-2,
        ema_decay: float = 0.95,
        warmup_steps: int = 256,
        n: int = 16,
    ) -> None:
        """Every `n` steps, asks `occ_eval_fn` for the occupancy at a random point of some cells."""
        if not self.training:
            raise RuntimeError("update_every_n_steps() is for training; call train() first, or _update()")
        if step % n == 0:
            self._update(step, occ_eval_fn, occ_thre, ema_decay, warmup_steps)

    def _draw_cells(self, level: int) -> Tensor:
        """A mask of a random quarter, and of the occupied cells up to another quarter."""
        quarter, device = self.cells_per_lvl // 4, self.occs.device
        occupied = self.binaries[level].flatten().nonzero()[:, 0]
        if len(occupied) > quarter:
            occupied = occupied[torch.randint(len(occupied), (quarter,), device=device)]
        drawn = torch.cat((torch.randint(self.cells_per_lvl, (quarter,), device=device), occupied))
        return torch.zeros(self.cells_per_lvl, dtype=torch.bool, device=device).index_fill_(0, drawn, True)

    @torch.no_grad()
    def _update(
        self,
        step: int,
        occ_eval_fn: Callable[[Tensor], Tensor],
        occ_thre: float = 0.01,
        ema_decay: float = 0.95,
        warmup_steps: int = 256,
    ) -> None:
        """A cell that is drawn twice is visited once, so no two writes race."""
        for level, occs in enumerate(self.occs.view(self.levels, -1)):
            cells = (occs >= 0 if step < warmup_steps else (occs >= 0) & self._draw_cells(level)).nonzero()[
                :, 0
            ]
            if not len(cells):
                continue
            within = torch.rand(len(cells), 3, device=cells.device)
            found = occ_eval_fn(self._place(level, (self._coordinates(cells) + within) / self.resolution))
            if found.shape not in ((len(cells),), (len(cells), 1)):
                raise ValueError(f"occ_eval_fn must give [{len(cells)}, 1], not {list(found.shape)}")
            occs[cells] = torch.maximum(occs[cells] * ema_decay, found.reshape(-1).to(occs.dtype))
        mean = self.occs.where(self.occs >= 0, torch.nan).nanmean()
        self.binaries = (self.occs > mean.clamp(max=occ_thre)).view(self.binaries.shape)

    @torch.no_grad()
    def mark_invisible_cells(
        self, K: Tensor, c2w: Tensor, width: int, height: int, near_plane: float = 0.0, chunk: int = 32**3
    ) -> None:
        """Rules out the cells that no camera sees, and those nearer than `near_plane` to one that does.

        `K` is [cameras or 1, 3, 3], and `c2w` is [cameras, 3 or 4, 4], with z forward.
        """
        if K.shape[1:] != (3, 3) or c2w.shape[1:] not in ((3, 4), (4, 4)) or len(K) not in (1, len(c2w)):
            raise ValueError(
                f"K {list(K.shape)} and c2w {list(c2w.shape)} are not the matrices of the same cameras"
            )
        to_camera = c2w[:, :3, :3].mT
        shift = -to_camera @ c2w[:, :3, 3:]
        for level, occs in enumerate(self.occs.view(self.levels, -1)):
            for cells in (occs >= 0).nonzero()[:, 0].split(chunk):
                points = self._place(level, self._coordinates(cells) / (self.resolution - 1).clamp(min=1))
                u, v, depth = (K @ (to_camera @ points.T + shift)).unbind(1)
                u, v = u / depth, v / depth
                framed = (depth >= 0) & (u >= 0) & (u < width) & (v >= 0) & (v < height)
                seen = framed.any(0) & ~(framed & (depth < near_plane)).any(0)
                occs[cells] = seen.to(occs.dtype) - 1
