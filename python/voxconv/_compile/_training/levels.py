"""Builds the strided sets of a call with one wait.

A set's count must reach the host before a layer can write to it. Each such wait lets the GPU run dry.
"""

from typing import TypeAlias

from ... import _native
from ..._core.maps import Axes

Chains: TypeAlias = list[list[Axes]]
"""In a chain, each set is strided from the one before by the next factors."""

_LONGEST_CHAIN = 16


class Levels:
    """It expects the chains of the call before. A set that is not asked for is never seen."""

    def __init__(self, expected: Chains) -> None:
        self.asked: Chains = []
        self._expected = expected
        self._ahead: dict[tuple[_native.Coords, Axes], _native.Coords] = {}
        self._last: _native.Coords | None = None

    def stride(self, voxels: _native.Coords, factors: Axes) -> _native.Coords:
        if voxels is not self._last:
            for chain in self._expected[len(self.asked) :][:1]:
                if chain[0] == factors:
                    self._build(voxels, chain[:_LONGEST_CHAIN])
            self.asked.append([])
        self.asked[-1].append(factors)
        self._last = self._ahead.pop((voxels, factors), None) or _native.coords_stride(voxels, factors)
        return self._last

    def _build(self, voxels: _native.Coords, chain: list[Axes]) -> None:
        made = {}
        try:
            for factors in chain:
                strided = made[voxels, factors] = _native.coords_stride(voxels, factors)
                voxels = strided
        except _native.Error:  # If this call asks for that set too, it fails then.
            pass
        if made:
            _native.fetch_counts(*made.values())
        self._ahead = made
