"""The layers that are no convolutions, and are the same in both versions."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from .._core.maps import Reduction
from .._core.ops.norm import instance_norm
from .._core.ops.rows import reduce
from ._tensor import AnyTensor, SparseTensorBase, fapply

__all__ = ["BatchNorm", "GlobalAvgPool", "GlobalMaxPool", "GroupNorm", "LeakyReLU", "ReLU", "SparseCrop"]

Corner = Sequence[int] | None


def _checked(layer: nn.Module, input: Any) -> SparseTensorBase:
    if not isinstance(input, SparseTensorBase):
        raise TypeError(f"{type(layer).__name__} takes a SparseTensor, not a {type(input).__name__}")
    return input


def relu(input: AnyTensor, inplace: bool = True) -> AnyTensor:
    return input._rectified(inplace)


def leaky_relu(input: AnyTensor, negative_slope: float = 0.1, inplace: bool = True) -> AnyTensor:
    return fapply(input, functional.leaky_relu, negative_slope, inplace)


def global_avg_pool(inputs: SparseTensorBase) -> Tensor:
    """[B, C]. An item with no rows gives 0."""
    return reduce(inputs._F, inputs._sites().batch_map(), Reduction.MEAN)


def global_max_pool(inputs: SparseTensorBase) -> Tensor:
    return reduce(inputs._F, inputs._sites().batch_map(), Reduction.MAX)


def spcrop(input: AnyTensor, coords_min: Corner = None, coords_max: Corner = None) -> AnyTensor:
    """The rows from `coords_min` up to before `coords_max`."""
    coords = input.coords
    places = coords[:, :3] if input._SPELLING.batch_last else coords[:, 1:]
    kept = places == places
    if coords_min is not None:
        kept &= places >= places.new_tensor(coords_min)
    if coords_max is not None:
        kept &= places < places.new_tensor(coords_max)
    return input._anew(input._F[kept.all(1)], coords[kept.all(1)])


class BatchNorm(nn.BatchNorm1d):
    def forward(self, input: Any) -> Any:
        return _checked(self, input)._normalized(self, super().forward)


class GroupNorm(nn.GroupNorm):
    """Over each batch item."""

    def forward(self, input: Any) -> Any:
        items = _checked(self, input)._sites().batch_map()
        return fapply(input, instance_norm, self.weight, self.bias, items, self.eps, self.num_groups)


class ReLU(nn.ReLU):
    def forward(self, input: Any) -> Any:
        return _checked(self, input)._rectified(self.inplace)


class LeakyReLU(nn.LeakyReLU):
    def forward(self, input: Any) -> Any:
        return fapply(_checked(self, input), super().forward)


class GlobalAvgPool(nn.Module):
    def forward(self, input: SparseTensorBase) -> Tensor:
        return global_avg_pool(input)


class GlobalMaxPool(nn.Module):
    def forward(self, input: SparseTensorBase) -> Tensor:
        return global_max_pool(input)


class SparseCrop(nn.Module):
    def __init__(self, coords_min: Corner = None, coords_max: Corner = None) -> None:
        super().__init__()
        self.coords_min, self.coords_max = coords_min, coords_max

    def forward(self, input: AnyTensor) -> AnyTensor:
        return spcrop(input, self.coords_min, self.coords_max)
