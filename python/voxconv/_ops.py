"""The library's operators on feature matrices, with autograd. All sparse arithmetic passes through here."""

from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function, forward_ad
from torch.autograd.function import once_differentiable

from . import _native
from ._maps import Combination, Grid, KernelMap, Reduction, RowMap
from ._observed import observed
from ._precision import allows_tf32, autocast_dtype


def is_plain_inference() -> bool:
    """Whether no gradient, tangent, transform or trace needs to see an operator."""
    return not (
        torch.is_grad_enabled()
        or forward_ad._current_level >= 0
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
    )


def _like(tensor: Tensor | None, wanted: bool = True) -> Tensor | None:
    """Room for a gradient."""
    return tensor.new_empty(tensor.shape) if wanted and tensor is not None else None


def _convolve(
    features: Tensor, weights: Tensor, bias: Tensor | None, pairs: KernelMap | _native.Context, groups: int
) -> Tensor:
    handle, rows = (pairs.handle, pairs.rows) if isinstance(pairs, KernelMap) else (pairs, features.shape[0])
    out = features.new_empty((rows, weights.shape[-1]))
    _native.conv_forward(handle, features, weights, groups, allows_tf32(features), bias, out)
    return out


class _Convolve(Function):
    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weights: Tensor,
        bias: Tensor | None,
        pairs: KernelMap | _native.Context,
        groups: int,
        dtype: torch.dtype | None,
    ) -> Tensor:
        # Narrowed here, so that the weights' gradient is summed and stored in their own type.
        narrow = weights if dtype is None else weights.to(dtype)
        ctx.save_for_backward(features, narrow, bias)
        ctx.layer = pairs.handle if isinstance(pairs, KernelMap) else pairs, groups, weights.dtype
        return _convolve(features, narrow, bias, pairs, groups)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        features, weights, bias = ctx.saved_tensors
        handle, groups, dtype = ctx.layer
        wanted = ctx.needs_input_grad
        grad_weights = weights.new_empty(weights.shape, dtype=dtype) if wanted[1] else None
        gradients = _like(features, wanted[0]), grad_weights, _like(bias, wanted[2])
        _native.conv_backward(handle, features, weights, groups, allows_tf32(features), grad_out, *gradients)
        return *gradients, None, None, None


@observed
def convolve(
    features: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    pairs: KernelMap | _native.Context,
    groups: int = 1,
) -> Tensor:
    """`weights` is [K, Cin / groups, Cout]. With a context in place of the map, a linear layer."""
    dtype = autocast_dtype(features)
    if dtype is not None and features.dtype != dtype:
        features = features.to(dtype)
    if not is_plain_inference():
        return _Convolve.apply(features, weights, bias, pairs, groups, dtype)
    return _convolve(features, weights if dtype is None else weights.to(dtype), bias, pairs, groups)


class _Reduce(Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, along: KernelMap | RowMap, reduction: Reduction) -> Tensor:
        ctx.save_for_backward(features if reduction == Reduction.MAX else None)
        ctx.layer = along, reduction, features.shape
        out = features.new_empty((along.rows, features.shape[1]))
        if isinstance(along, KernelMap):
            _native.pool_forward(along.handle, reduction, features, out)
        else:
            _native.reduce(along.handle, reduction, features, out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        along, reduction, shape = ctx.layer
        grad_in = grad_out.new_empty(shape)
        backward = _native.pool_backward if isinstance(along, KernelMap) else _native.reduce_backward
        backward(along.handle, reduction, ctx.saved_tensors[0], grad_out, grad_in)
        return grad_in, None, None


@observed
def reduce(features: Tensor, along: KernelMap | RowMap, reduction: Reduction) -> Tensor:
    """Pools the windows of a kernel map, or merges the items of a row map into its rows."""
    return _Reduce.apply(features, along, reduction)


class _Gather(Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, along: RowMap) -> Tensor:
        ctx.along = along
        out = features.new_empty((along.items, features.shape[1]))
        _native.gather(along.handle, features, out)
        return out

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        return reduce(grad_out, ctx.along, Reduction.SUM), None


@observed
def gather(features: Tensor, along: RowMap) -> Tensor:
    """Copies each row to its items; an item with no row gets 0."""
    if features.is_floating_point():
        return _Gather.apply(features, along)
    # Labels ride along as features. Index -1 finds the row of zeros.
    return torch.cat((features, features.new_zeros((1, features.shape[1]))))[along.read()]


class _Combine(Function):
    @staticmethod
    def forward(
        ctx: Any,
        a: Tensor,
        b: Tensor,
        a_map: RowMap | None,
        b_map: RowMap | None,
        combination: Combination,
        context: _native.Context,
    ) -> Tensor:
        maps = (a_map.handle if a_map else None, b_map.handle if b_map else None)
        # Only a product's gradients read the operands; the others must survive changes to them in place.
        ctx.save_for_backward(*((a, b) if combination == Combination.MULTIPLY else ()))
        ctx.layer = context, combination, maps, a.shape, b.shape
        channels = a.shape[1] + (b.shape[1] if combination == Combination.CONCATENATE else 0)
        out = a.new_empty((a_map.items if a_map else a.shape[0], channels))
        _native.combine(context, combination, a, maps[0], b, maps[1], out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        context, combination, maps, *shapes = ctx.layer
        a, b = ctx.saved_tensors or [grad_out.new_empty(shape) for shape in shapes]
        gradients = _like(a, ctx.needs_input_grad[0]), _like(b, ctx.needs_input_grad[1])
        _native.combine_backward(context, combination, a, maps[0], b, maps[1], grad_out, *gradients)
        return *gradients, None, None, None, None


@observed
def combine(
    context: _native.Context,
    combination: Combination,
    a: Tensor,
    a_map: RowMap | None,
    b: Tensor,
    b_map: RowMap | None,
) -> Tensor:
    """Combines the rows of `a` and `b`, each gathered along its map if it has one, in their common type."""
    dtype = torch.promote_types(a.dtype, b.dtype)
    return _Combine.apply(a.to(dtype), b.to(dtype), a_map, b_map, combination, context)


def batch_norm_as_given(context: _native.Context, features: Tensor, bn: torch.nn.BatchNorm1d) -> Tensor:
    """Eval mode, with no gradient."""
    out = torch.empty_like(features, memory_format=torch.contiguous_format)
    # The module's attribute lookup would take as long as the launch.
    given, learned = bn._buffers, bn._parameters
    statistics = given["running_mean"], given["running_var"]
    _native.batch_norm_forward(
        context, features, *statistics, learned["weight"], learned["bias"], bn.eps, out
    )
    return out


class _InstanceNorm(Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor | None, bias: Tensor | None, along: RowMap, epsilon: float
    ) -> Tensor:
        ctx.save_for_backward(features, weight, bias)
        ctx.layer = along.handle, epsilon
        out = features.new_empty(features.shape)
        _native.instance_norm_forward(along.handle, features, weight, bias, epsilon, out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, _ = saved = ctx.saved_tensors
        handle, epsilon = ctx.layer
        gradients = [
            _like(tensor, wanted) for tensor, wanted in zip(saved, ctx.needs_input_grad, strict=False)
        ]
        _native.instance_norm_backward(handle, features, weight, epsilon, grad_out, *gradients)
        return *gradients, None, None


@observed
def instance_norm(
    features: Tensor, weight: Tensor | None, bias: Tensor | None, instances: RowMap, epsilon: float
) -> Tensor:
    return _InstanceNorm.apply(features, weight, bias, instances, epsilon)


def as_planes(dense: Tensor) -> Tensor:
    """[B, C, X1..XD] as the library takes it."""
    return dense.reshape(dense.shape[0] * dense.shape[1], prod(dense.shape[2:]))


class _ToDense(Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, coords: _native.Coords, grid: Grid) -> Tensor:
        ctx.layer = coords, grid
        dense = features.new_empty((grid.batch_size, features.shape[1], *grid.extent))
        _native.to_dense(coords, grid, features, as_planes(dense))
        return dense

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        return from_dense(grad_out, *ctx.layer), None, None


class _FromDense(Function):
    @staticmethod
    def forward(ctx: Any, dense: Tensor, coords: _native.Coords, grid: Grid) -> Tensor:
        ctx.layer = coords, grid
        out = dense.new_empty((_native.coords_count(coords), dense.shape[1]))
        _native.from_dense(coords, grid, as_planes(dense), out)
        return out

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        return to_dense(grad_out, *ctx.layer), None, None


def to_dense(features: Tensor, coords: _native.Coords, grid: Grid) -> Tensor:
    """[B, C, X1..XD]. The caller has checked that every row lies on the grid, here and in from_dense()."""
    return _ToDense.apply(features, coords, grid)


def from_dense(dense: Tensor, coords: _native.Coords, grid: Grid) -> Tensor:
    return _FromDense.apply(dense, coords, grid)
