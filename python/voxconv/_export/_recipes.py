"""Finds how the training code rounded `(p - origin) / size`, from the quotients that a field still holds.

Each way of rounding skips some of the floats, and not the same ones. A cloud that is stored with a few
decimals, which is the kind that has many points on borders, even shows the points that the code started from.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core.maps import Precision, Scaling

_Array: TypeAlias = "np.ndarray[Any, Any]"
_BEYOND_CHANCE = 4


class Axis(NamedTuple):
    """The distinct finite quotients along one axis, as float32 if they all are."""

    quotients: _Array
    size: float
    origin: float

    def positions(self, quotients: _Array) -> _Array:
        return np.asarray(quotients.astype(np.float64) * self.size + self.origin)

    def step(self) -> float:
        """The most that one rounding moves a quotient, or a position in units of voxels."""
        largest = float(np.abs(self.quotients).max()) + abs(self.origin / self.size)
        return largest * float(np.finfo(self.quotients.dtype).eps)

    def borders(self) -> _Array:
        """Those that hold a point, but for rounding."""
        nearest = self.quotients.round()
        return np.asarray(nearest[np.abs(self.quotients - nearest) <= 2 * self.step()])


class Recipe(NamedTuple):
    """The type of the points that are scaled, and the arithmetic of a model file."""

    points: type[np.floating[Any]]
    precision: Precision
    scaling: Scaling

    def apply(self, positions: _Array, axis: Axis) -> _Array:
        real: Any = np.float32 if self.precision == Precision.FLOAT32 else np.float64
        made = positions.astype(self.points).astype(real) - real(axis.origin)
        if self.scaling == Scaling.DIVIDE:
            made /= real(axis.size)
        else:
            made *= real(1 / axis.size) if self.scaling == Scaling.MULTIPLY else real(1) / real(axis.size)
        return np.asarray(made, np.float64 if self.precision == Precision.FLOAT64 else np.float32)

    def misfits(self, axis: Axis) -> int:
        """How many of the quotients it makes of no position."""
        if self.points is np.float64 or self.precision == Precision.FLOAT32:
            axis = axis._replace(origin=0)  # The difference is one more number of the points' type.
        below = above = axis.positions(axis.quotients).astype(self.points)
        made = self.apply(below, axis) == axis.quotients
        for _ in range(3):
            below, above = np.nextafter(below, below - np.inf), np.nextafter(above, above + np.inf)
            made |= (self.apply(below, axis) == axis.quotients) | (self.apply(above, axis) == axis.quotients)
        return int((~made).sum())

    def makes_from_decimals(self, axis: Axis) -> bool:
        """Whether it makes every quotient of a position with far fewer digits than its type has."""
        positions = axis.positions(axis.quotients)
        return any(
            np.array_equal(self.apply(positions.round(digits), axis), axis.quotients)
            for digits in range(7)
            if 10**-digits > 8 * axis.step() * axis.size
        )

    def stands_for(self, other: "Recipe", axis: Axis) -> bool:
        """Whether it gives the other's voxels to the other's points, at each border that the axis spans."""
        spanned = np.linspace(float(axis.quotients[0]), float(axis.quotients[-1]), 10_000).round()
        positions = axis.positions(spanned).round(9)
        ours = self._replace(points=other.points).apply(positions, axis)
        return np.array_equal(np.floor(ours), np.floor(other.apply(positions, axis)))


def has_points_on_borders(axes: Sequence[Axis]) -> bool:
    by_chance = sum(4 * axis.step() * len(axis.quotients) for axis in axes)
    return sum(np.count_nonzero(axis.borders()) for axis in axes) >= _BEYOND_CHANCE + 2 * by_chance


def recipes_for(dtype: "np.dtype[Any]") -> list[Recipe]:
    """Those that give quotients of this type, the commonest first."""
    scalings = Scaling.DIVIDE, Scaling.MULTIPLY
    wide = Precision.FLOAT64_THEN_FLOAT32 if dtype == np.float32 else Precision.FLOAT64
    narrow = [Recipe(np.float32, Precision.FLOAT32, scaling) for scaling in Scaling if dtype == np.float32]
    return narrow + [Recipe(points, wide, how) for points in (np.float32, np.float64) for how in scalings]


def _explanations(
    recipes: Sequence[Recipe], axes: Sequence[Axis], on_borders: bool
) -> Iterator[list[Recipe]]:
    """The strongest kind first."""
    if on_borders:
        yield [recipe for recipe in recipes if all(map(recipe.makes_from_decimals, axes))]
    for points in (np.float32, np.float64):
        # Some double gives any float32 quotient, which is no evidence.
        if points is np.float32 or axes[0].quotients.dtype == np.float64:
            misfits = {r: sum(map(r.misfits, axes)) for r in recipes if r.points is points}
            # The few values of a made-up example may fit a rarer recipe by chance.
            if on_borders or not 0 < next(iter(misfits.values()), 0) < _BEYOND_CHANCE:
                yield [recipe for recipe, count in misfits.items() if not count]


def recipe_that_made(axes: Sequence[Axis], recipes: Sequence[Recipe]) -> Recipe | None:
    """None if the quotients tell nothing. Raises if they have points on borders, and no recipe is sure."""
    with np.errstate(all="ignore"):
        on_borders = has_points_on_borders(axes)
        fitting = next(filter(None, _explanations(recipes, axes, on_borders)), [])
        if not on_borders:
            return next(iter(fitting), None)
        for recipe in fitting:
            if all(recipe.stands_for(other, axis) for other in fitting for axis in axes):
                return recipe
    names = dict.fromkeys((r.precision.name.lower(), r.scaling.name.lower()) for r in fitting)
    ways = [f"voxel_precision={precision!r} with voxel_scaling={how!r}" for precision, how in names]
    start = "the example has points on the borders of voxels, where rounding decides the voxel, and"
    if ways:
        raise ValueError(
            f"{start} fits several ways of rounding; give the one of your data loader: {', or '.join(ways)}"
        )
    raise ValueError(
        f"{start} a model file cannot make its coordinates by (p - origin) / voxel_size; check voxel_size "
        "and origin, take an example that was not shifted or augmented after the division, or give "
        "voxel_precision and voxel_scaling as your data loader computes"
    )
