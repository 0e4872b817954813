"""Moving rows along maps: reductions, gathers, and arithmetic across sets."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from ... import _native
from ..maps import Combination, KernelMap, Reduction, RowMap
from ..observed import observed
from ..profiling import named
from ..sets import VoxelSet
from .modes import is_plain_inference, is_transformed, room_for, widened, widened_under_autocast
from .multilinear import Form, evaluate, linear_map


def _reduce(along: KernelMap | RowMap, reduction: Reduction, features: Tensor) -> Tensor:
    out = features.new_empty((along.rows, features.shape[1]))
    if isinstance(along, KernelMap):
        named("pooling", _native.pool_forward)(along.handle, reduction, features, out)
    else:
        named("reduce", _native.reduce)(along.handle, reduction, features, out)
    return out


def _reduce_backward(
    along: KernelMap | RowMap,
    reduction: Reduction,
    shape: torch.Size,
    grad_out: Tensor,
    features: Tensor | None = None,
) -> Tensor:
    grad_in = grad_out.new_empty(shape)
    if isinstance(along, KernelMap):
        named("pooling_backward", _native.pool_backward)(along.handle, reduction, features, grad_out, grad_in)
    else:
        named("reduce_backward", _native.reduce_backward)(
            along.handle, reduction, features, grad_out, grad_in
        )
    return grad_in


def _at_maxima(along: KernelMap | RowMap, values: Tensor, features: Tensor) -> Tensor:
    """For each maximum of `features`, the element of `values` in the place that its gradient goes to."""
    if isinstance(along, RowMap):
        ones = features.new_ones((along.rows, features.shape[1]))
        won = _reduce_backward(along, Reduction.MAX, features.shape, ones, features)
        return _reduce(along, Reduction.SUM, values.masked_fill(won == 0, 0))
    # Windows overlap, so no one mask serves them all. The lowest offset is written last.
    maxima = _reduce(along, Reduction.MAX, features)
    out = torch.zeros_like(maxima)
    for rows in along.read().unbind(1)[::-1] if len(features) else ():
        seen = features[rows]
        out = torch.where((rows >= 0)[:, None] & ((seen == maxima) | seen.isnan()), values[rows], out)
    return out


def _reduction_form(along: KernelMap | RowMap, reduction: Reduction, shape: torch.Size) -> Form:
    """A maximum is linear once its places are fixed, so it takes the features as a constant too."""
    forward = partial(_at_maxima, along) if reduction == Reduction.MAX else partial(_reduce, along, reduction)
    return forward, partial(_reduce_backward, along, reduction, shape)


class _Reduce(Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, along: KernelMap | RowMap, reduction: Reduction) -> Tensor:
        ctx.save_for_backward(features if reduction == Reduction.MAX else None)
        ctx.layer = along, reduction, features.shape
        return _reduce(along, reduction, features)

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        along, reduction, shape = ctx.layer
        (features,) = ctx.saved_tensors
        if is_plain_inference():
            return _reduce_backward(along, reduction, shape, grad_out, features), None, None
        constants = () if features is None else (features.detach(),)
        return evaluate(_reduction_form(along, reduction, shape), grad_out, None, *constants), None, None


@observed
def reduce(features: Tensor, along: KernelMap | RowMap, reduction: Reduction) -> Tensor:
    """Pools the windows of a kernel map, or merges the items of a row map into its rows."""
    if reduction == Reduction.SUM:
        features = widened_under_autocast(features)
    if is_plain_inference():
        return _reduce(along, reduction, features)
    if not is_transformed():
        return _Reduce.apply(features, along, reduction)
    constants = (features.detach(),) if reduction == Reduction.MAX else ()
    return evaluate(_reduction_form(along, reduction, features.shape), None, features, *constants)


def _gather(along: RowMap, features: Tensor) -> Tensor:
    out = features.new_empty((along.items, features.shape[1]))
    named("gather", _native.gather)(along.handle, features, out)
    return out


def _gather_backward(along: RowMap, grad_out: Tensor) -> Tensor:
    grad_in = grad_out.new_empty((along.rows, grad_out.shape[1]))
    named("gather_backward", _native.reduce)(along.handle, Reduction.SUM, grad_out, grad_in)
    return grad_in


@observed
def gather(features: Tensor, along: RowMap) -> Tensor:
    """Copies each row to its items; an item with no row gets 0."""
    if features.is_floating_point():
        return linear_map(features, partial(_gather, along), partial(_gather_backward, along))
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
        # Only a product's gradients read the operands; the others must survive changes to them in place.
        ctx.save_for_backward(*((a, b) if combination == Combination.MULTIPLY else ()))
        ctx.layer = context, combination, a_map, b_map, a.shape, b.shape
        channels = a.shape[1] + (b.shape[1] if combination == Combination.CONCATENATE else 0)
        out = a.new_empty((a_map.items if a_map else a.shape[0], channels))
        named("combine", _native.combine)(context, combination, a, _handle(a_map), b, _handle(b_map), out)
        return out

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        context, combination, a_map, b_map, *shapes = ctx.layer
        a, b = ctx.saved_tensors or [grad_out.new_empty(shape) for shape in shapes]
        if not is_plain_inference():
            return *_combine_gradients(combination, a, a_map, b, b_map, grad_out), None, None, None, None
        gradients = room_for(a, ctx.needs_input_grad[0]), room_for(b, ctx.needs_input_grad[1])
        operands = a, _handle(a_map), b, _handle(b_map)
        named("combine_backward", _native.combine_backward)(
            context, combination, *operands, grad_out, *gradients
        )
        return *gradients, None, None, None, None


_ARITHMETIC: dict[Combination, Callable[[Tensor, Tensor], Tensor]] = {
    Combination.ADD: torch.add,
    Combination.SUBTRACT: torch.sub,
    Combination.MULTIPLY: torch.mul,
    Combination.CONCATENATE: lambda a, b: torch.cat((a, b), 1),
}


def _gathered(features: Tensor, along: RowMap | None) -> Tensor:
    return gather(features, along) if along else features


def _handle(along: RowMap | None) -> _native.RowMap | None:
    return along.handle if along else None


def _combine_gradients(
    combination: Combination, a: Tensor, a_map: RowMap | None, b: Tensor, b_map: RowMap | None, grad: Tensor
) -> list[Tensor]:
    """The library's gradients, recorded."""
    wide = widened(grad)
    if combination == Combination.CONCATENATE:
        parts = wide[:, : a.shape[1]], wide[:, a.shape[1] :]
    elif combination == Combination.MULTIPLY:
        parts = wide * _gathered(b, b_map), wide * _gathered(a, a_map)
    else:
        parts = wide, -wide if combination == Combination.SUBTRACT else wide
    return [
        (reduce(part, along, Reduction.SUM) if along else part).to(grad.dtype)
        for part, along in zip(parts, (a_map, b_map), strict=True)
    ]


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
    if a.dtype != b.dtype:
        dtype = torch.promote_types(a.dtype, b.dtype)
        a, b = a.to(dtype), b.to(dtype)
    if not is_transformed():
        return _Combine.apply(a, b, a_map, b_map, combination, context)
    if combination != Combination.CONCATENATE and a.shape[1] != b.shape[1]:
        raise ValueError(f"the operands have {a.shape[1]} and {b.shape[1]} channels")
    return _ARITHMETIC[combination](_gathered(a, a_map), _gathered(b, b_map))


def add_on_union(
    context: _native.Context, features: Sequence[Tensor], sets: Sequence[VoxelSet], merged: VoxelSet
) -> Tensor:
    """The sum of two or more matrices, each on its own set, on the union of those."""
    total = features[0]
    along: RowMap | None = merged.match(sets[0])
    for matrix, voxels in zip(features[1:], sets[1:], strict=True):
        total = combine(context, Combination.ADD, total, along, matrix, merged.match(voxels))
        along = None
    return total


def merge(features: Tensor, along: RowMap, reduction: Reduction) -> Tensor:
    """`reduce()` on a map whose every row has an item. FIRST also takes labels."""
    if reduction == Reduction.FIRST and not features.is_floating_point():
        return features[along.first_items()]
    return reduce(features, along, reduction)
