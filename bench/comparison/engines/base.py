"""What the tests need of an engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ..data import Scene

Sparse = Any  # an engine's own sparse tensor


@dataclass(frozen=True)
class Window:
    """A cube between two levels of a U-Net, where level n has a tensor stride of 2^n."""

    size: int
    source: int = 0
    target: int = 0

    @property
    def stride(self) -> int:
        return 1 if self.source == self.target else 2

    @property
    def is_transposed(self) -> bool:
        return self.target < self.source

    @property
    def finer_level(self) -> int:
        return min(self.source, self.target)


class Lambda(nn.Module):
    """A function of a sparse tensor and of weights."""

    def __init__(self, function: Callable[[Sparse, Tensor], Sparse], weights: Tensor) -> None:
        super().__init__()
        self.function, self.weights = function, nn.Parameter(weights)

    def forward(self, x: Sparse) -> Sparse:
        return self.function(x, self.weights)


class Finish(nn.Module):
    """Batch norm, the residual and ReLU as PyTorch's own calls on the features."""

    def __init__(self, engine: "Engine", channels: int, relu: bool) -> None:
        super().__init__()
        self.engine, self.norm, self.relu = engine, nn.BatchNorm1d(channels), relu

    def forward(self, x: Sparse, residual: Sparse = None) -> Sparse:
        values = self.norm(self.engine.features(x))
        if residual is not None:
            values += self.engine.features(residual)
        return self.engine.with_features(x, values.relu_() if self.relu else values)


class Engine(ABC):
    """One variant of an engine, on one scene. Weights come as [x, y, z, in, out]."""

    # For each test that the engine can run, the settings that can be its fastest.
    gpu_variants: ClassVar[dict[str, tuple[str, ...]]] = {}
    cpu_variants: ClassVar[dict[str, tuple[str, ...]]] = {}
    wide_variants: ClassVar[dict[str, tuple[str, ...]] | None] = None  # on a GPU in tf32 and fp32, if others

    held_bytes = 0  # of PyTorch's memory, from one call to the next

    def __init__(self, scene: Scene, variant: str) -> None:
        self.scene, self.variant = scene, variant

    @abstractmethod
    def tensor(self, features: Tensor) -> Sparse:
        """On the scene's voxels, with no map yet."""

    @abstractmethod
    def features(self, x: Sparse) -> Tensor: ...

    @abstractmethod
    def with_features(self, x: Sparse, features: Tensor) -> Sparse:
        """Shares the voxels and the maps of `x`."""

    @abstractmethod
    def convolution(self, weights: Tensor, window: Window) -> nn.Module:
        """A module whose one parameter is arrange(weights)."""

    def arrange(self, weights: Tensor) -> Tensor:
        return weights.flatten(0, 2)

    def pointwise(self, weights: Tensor) -> nn.Module:
        """A 1x1x1 convolution."""
        return Lambda(lambda x, w: self.with_features(x, self.features(x) @ w), weights[0, 0, 0])

    def finish(self, channels: int, relu: bool) -> nn.Module:
        return Finish(self, channels, relu)

    def concatenate(self, first: Sparse, second: Sparse) -> Sparse:
        return self.with_features(first, torch.cat([self.features(first), self.features(second)], 1))

    def with_map(self, x: Sparse, layer: nn.Module) -> Sparse:
        """`x`, such that `layer` builds its map on the first call at most."""
        return x

    def in_own_order(self, rows: Tensor) -> Tensor:
        """Puts a row for each of the scene's voxels in the order of the engine's results."""
        return rows

    def tune(self, model: nn.Module, features: Tensor) -> None:
        """For an engine that does not tune itself on the first call."""
        return

    def wrapped(self, network: nn.Module) -> nn.Module:
        """What is called in the place of a whole network."""
        return network

    def known_fault(self) -> str:
        """Why some rows may be wrong, if the time should count all the same."""
        return ""

    def release(self) -> None:
        """Frees what the engine holds between calls, outside PyTorch's allocator too."""
        return


def x_fastest(weights: Tensor) -> Tensor:
    """As [offset, in, out], in MinkowskiEngine's order."""
    return weights.transpose(0, 2).flatten(0, 2).contiguous()


def out_first(weights: Tensor) -> Tensor:
    """As [out, x, y, z, in]."""
    return weights.movedim(-1, 0).contiguous()
