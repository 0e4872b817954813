"""voxconv from PyTorch, with the modules and calls of any MinkowskiEngine network."""

from typing import ClassVar

import torch
from torch import Tensor, nn

import voxconv
import voxconv.minkowski as ME

from ..cases import TESTS
from .base import Engine, Sparse, Window, x_fastest


class _Finish(nn.Module):
    def __init__(self, channels: int, relu: bool) -> None:
        super().__init__()
        self.norm = ME.MinkowskiBatchNorm(channels)
        self.relu = ME.MinkowskiReLU(inplace=True) if relu else None

    def forward(self, x: Sparse, residual: Sparse = None) -> Sparse:
        out = self.norm(x)
        if residual is not None:
            out += residual
        return out if self.relu is None else self.relu(out)


class Voxconv(Engine):
    gpu_variants: ClassVar[dict[str, tuple[str, ...]]] = dict.fromkeys(TESTS, ("default",))
    cpu_variants = gpu_variants

    def tensor(self, features: Tensor) -> Sparse:
        return ME.SparseTensor(features, self.scene.coordinates)

    def features(self, x: Sparse) -> Tensor:
        return x.F

    def with_features(self, x: Sparse, features: Tensor) -> Sparse:
        key, manager = x.coordinate_map_key, x.coordinate_manager
        return ME.SparseTensor(features, coordinate_map_key=key, coordinate_manager=manager)

    def arrange(self, weights: Tensor) -> Tensor:
        return x_fastest(weights).squeeze(0)

    def convolution(self, weights: Tensor, window: Window) -> nn.Module:
        kind = ME.MinkowskiConvolutionTranspose if window.is_transposed else ME.MinkowskiConvolution
        layer = kind(weights.shape[-2], weights.shape[-1], window.size, window.stride, dimension=3)
        layer.kernel = nn.Parameter(self.arrange(weights))
        return layer

    def pointwise(self, weights: Tensor) -> nn.Module:
        return self.convolution(weights, Window(1))

    def finish(self, channels: int, relu: bool) -> nn.Module:
        return _Finish(channels, relu)

    def concatenate(self, first: Sparse, second: Sparse) -> Sparse:
        return ME.cat(first, second)


class Compiled(Voxconv):
    gpu_variants: ClassVar[dict[str, tuple[str, ...]]] = dict.fromkeys(["network", "training"], ("default",))
    cpu_variants = gpu_variants

    def wrapped(self, network: nn.Module) -> nn.Module:
        return voxconv.compile(network)

    def tune(self, model: nn.Module, features: Tensor) -> None:
        before = torch.cuda.memory_allocated() if features.is_cuda else 0
        for _ in range(3):
            model(self.tensor(features))
        if (outcome := voxconv.explain(model)[""]) != "planned":
            raise RuntimeError(f"the network has no plan: {outcome}")
        self.held_bytes = torch.cuda.memory_allocated() - before if features.is_cuda else 0
