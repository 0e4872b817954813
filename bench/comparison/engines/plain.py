"""The reference: a sorted search, then a gather, a product and a scatter for each offset."""

import functools
import itertools
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..data import Scene
from .base import Engine, Lambda, Window

Pairs = list[tuple[Tensor, Tensor]]  # for each offset, the rows that are read and those that are written


def cell_keys(scene: Scene, rows: Tensor) -> Tensor:
    """Numbers that order cells by batch, x, y and z. They stay distinct a little outside the extent."""
    keys = rows[:, 0].long()
    for axis, cells in enumerate(scene.extent, 1):
        keys = keys * (cells + 8) + rows[:, axis]
    return keys


def _convolve(features: Tensor, weights: Tensor, pairs: Pairs, rows: int) -> Tensor:
    out = features.new_zeros(rows, weights.shape[-1])
    for matrix, (read, written) in zip(weights, pairs, strict=True):
        out.index_add_(0, written, features.index_select(0, read) @ matrix)
    return out


@dataclass(frozen=True)
class Plain:
    features: Tensor


class Reference(Engine):
    def __init__(self, scene: Scene) -> None:
        super().__init__(scene, "")
        self._levels = [scene.coordinates]  # each in cells of its own size
        self._pairs = functools.cache(self._find_pairs)

    def _level(self, level: int) -> Tensor:
        while len(self._levels) <= level:
            fine = self._levels[-1]
            self._levels.append(torch.cat([fine[:, :1], fine[:, 1:] // 2], 1).unique(dim=0))
        return self._levels[level]

    def _find_pairs(self, window: Window) -> Pairs:
        if window.is_transposed:
            return [
                (b, a) for a, b in self._pairs(replace(window, source=window.target, target=window.source))
            ]
        keys, order = cell_keys(self.scene, self._level(window.source)).sort()
        outputs = self._level(window.target)
        corners = outputs * outputs.new_tensor([1, *[window.stride] * 3])
        first = -((window.size - 1) // 2)
        pairs = []
        for offset in itertools.product(range(first, first + window.size), repeat=3):
            wanted = cell_keys(self.scene, corners + corners.new_tensor([0, *offset]))
            places = torch.searchsorted(keys, wanted).clamp(max=len(keys) - 1)
            (found,) = torch.where(keys[places] == wanted)
            pairs.append((order[places[found]], found))
        return pairs

    def tensor(self, features: Tensor) -> Plain:
        return Plain(features)

    def features(self, x: Plain) -> Tensor:
        return x.features

    def with_features(self, x: Plain, features: Tensor) -> Plain:
        return Plain(features)

    def convolution(self, weights: Tensor, window: Window) -> nn.Module:
        def run(x: Plain, weights: Tensor) -> Plain:
            # Autograd would otherwise keep every gathered row: tens of gigabytes for a batch of scans.
            pairs, rows = self._pairs(window), len(self._level(window.target))
            return Plain(checkpoint(_convolve, x.features, weights, pairs, rows, use_reentrant=False))

        return Lambda(run, self.arrange(weights))
