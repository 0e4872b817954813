"""The grid of a model file: how the training code turns points into voxels."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, TypeVar

import numpy as np
import torch

from .._core.maps import Precision, Scaling, VoxelGrid
from .._core.sets import PointSet
from ._example import Example
from ._recipes import Axis, Recipe, recipe_that_made, recipes_for

_Choice = TypeVar("_Choice", bound=IntEnum)
_USUAL = Precision.POINTS, Scaling.DIVIDE
# Clouds are stored in steps of up to a centimetre. With voxels that small, every point may be on a border.
_COARSEST_STORED_STEP = 0.01


def numbers(name: str, value: Any, count: int, no_bound: float | None = None) -> list[float]:
    """`count` finite numbers, from that many or from one. With `no_bound`, None stands for that."""
    given = value.tolist() if isinstance(value, np.ndarray | np.generic | torch.Tensor) else value
    values = list(given) if isinstance(given, Sequence) else [given] * count
    values = [no_bound if v is None else v for v in values]
    if len(values) != count or not all(
        isinstance(v, int | float | np.number) and (math.isfinite(v) or v == no_bound) for v in values
    ):
        raise ValueError(f"{name} must be a finite number, or {count} of them, not {value!r}")
    return [float(v) for v in values]


def choice(name: str, value: str, kind: type[_Choice]) -> _Choice:
    known = {member.name.lower(): member for member in kind}
    if not isinstance(value, str) or value not in known:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, known))}, not {value!r}")
    return known[value]


def _axes(points: PointSet, sizes: Sequence[float], origins: Sequence[float]) -> list[Axis]:
    quotients = points.positions[:: 1 + points.count // 100_000].cpu()
    quotients = quotients[quotients.isfinite().all(1)]
    # By value, since a field widens 16-bit coordinates to double, and a loader may widen float32 ones.
    if (quotients.float() == quotients).all():
        quotients = quotients.float()
    columns = zip(quotients.numpy().T, sizes, origins, strict=True)
    return [Axis(np.unique(column), size, origin) for column, size, origin in columns]


def _were_16_bit(values: torch.Tensor) -> bool:
    """Round numbers fit in 16 bits too, but do not use the last one."""
    kinds = values.half(), values.bfloat16()
    return any((kind == values).all() and (kind.view(torch.int16) & 1).sum() >= 16 for kind in kinds)


def _shown(
    points: PointSet, axes: Sequence[Axis], precision: Precision | None, scaling: Scaling | None
) -> tuple[Precision, Scaling]:
    """Only recipes that agree with the keywords are tried. Raises if the example leaves a doubt."""
    narrow = points.rows.dtype == torch.float32
    values = torch.from_numpy(np.concatenate([axis.quotients for axis in axes]))
    if (values % 1 == 0.5).all():  # the centres of voxels
        return _USUAL
    if not values.frac().any():
        if narrow and max(axis.size for axis in axes) <= _COARSEST_STORED_STEP:
            raise ValueError(
                "the example's coordinates are whole numbers, and do not show how they were rounded; give "
                "voxel_precision='float64_then_float32' if your data loader casts the quotients of doubles "
                "to float32, or 'points' if it floors them"
            )
        return _USUAL
    if not narrow and _were_16_bit(values):
        raise ValueError(
            "the example's coordinates were rounded to 16 bits, which a model file cannot do; compute them "
            "in float32, or give voxel_precision to accept other voxels"
        )
    dtype = axes[0].quotients.dtype
    any_precision = precision in (None, Precision.POINTS, Precision.POINTS_THEN_FLOAT32)
    recipe = recipe_that_made(
        axes,
        [
            r
            for r in recipes_for(dtype)
            if scaling in (None, r.scaling) and (any_precision or r.precision == precision)
        ],
    )
    if dtype == np.float64:
        return Precision.FLOAT64, recipe.scaling if recipe else Scaling.DIVIDE
    if recipe is None:
        return (Precision.POINTS_THEN_FLOAT32, Scaling.DIVIDE) if narrow else _USUAL
    if recipe.precision == Precision.FLOAT32 and not narrow:
        return Precision.POINTS, recipe.scaling  # This field has room for the quotients of doubles too.
    return recipe.precision, recipe.scaling


def rounding_of(
    example: Example,
    sizes: Sequence[float],
    origins: Sequence[float],
    voxel_precision: str | None,
    voxel_scaling: str | None,
) -> tuple[Precision, Scaling]:
    """What the keywords say, else what the example shows, else a division in the cloud's own type."""
    precision = None if voxel_precision is None else choice("voxel_precision", voxel_precision, Precision)
    scaling = None if voxel_scaling is None else choice("voxel_scaling", voxel_scaling, Scaling)
    shown = _USUAL
    if isinstance(example.rows, PointSet):
        try:
            shown = _shown(example.rows, _axes(example.rows, sizes, origins), precision, scaling)
        except ValueError:
            if precision is None:
                raise
    return shown[0] if precision is None else precision, shown[1] if scaling is None else scaling


def within_its_cells(grid: VoxelGrid) -> VoxelGrid:
    """Voxel generators crop by the cell. In float32 a point just below `upper` can round to the next one."""
    if grid.precision not in (Precision.FLOAT32, Precision.POINTS, Precision.POINTS_THEN_FLOAT32):
        return grid
    recipe, bounds = Recipe(np.float32, Precision.FLOAT32, grid.scaling), []
    for size, origin, upper in zip(grid.size, grid.origin, grid.upper, strict=True):
        cells, axis, bound = (upper - origin) / size, Axis(np.empty(0), size, origin), upper
        if math.isfinite(cells) and abs(cells - round(cells)) < 1e-3:
            # Bisects for the least float32 that is outside. Near 0 there are too many to step through.
            low, high = np.array([upper - size / 2, upper], np.float32)
            while low < (middle := low + (high - low) / np.float32(2)) < high:
                is_outside = recipe.apply(np.array([middle]), axis)[0] >= round(cells)
                low, high = (low, middle) if is_outside else (middle, high)
            bound = float(high) if high < np.float32(upper) else upper
        bounds.append(bound)
    return grid._replace(upper=bounds)
