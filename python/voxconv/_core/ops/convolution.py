"""Convolution. It is linear in the features and in the weights, so two calls give all its derivatives."""

from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..maps import KernelMap
from ..observed import observed
from ..precision import allows_tf32, autocast_dtype
from .modes import Operator, is_plain_inference, room_for

_Pairs = KernelMap | _native.Context


def _convolve(features: Tensor, weights: Tensor, bias: Tensor | None, pairs: _Pairs, groups: int) -> Tensor:
    handle, rows = (pairs.handle, pairs.rows) if isinstance(pairs, KernelMap) else (pairs, features.shape[0])
    out = features.new_empty((rows, weights.shape[-1]))
    _native.conv_forward(handle, features, weights, groups, allows_tf32(features), bias, out)
    return out


def _gradients(
    features: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    grad_out: Tensor,
    layer: tuple[_Pairs, int, torch.dtype],
    wanted: tuple[bool, ...],
) -> tuple[Tensor | None, ...]:
    """`layer` ends with the type of the weights' gradient."""
    pairs, groups, dtype = layer
    handle = pairs.handle if isinstance(pairs, KernelMap) else pairs
    grad_weights = weights.new_empty(weights.shape, dtype=dtype) if wanted[1] else None
    gradients = room_for(features, wanted[0]), grad_weights, room_for(bias, wanted[2])
    _native.conv_backward(handle, features, weights, groups, allows_tf32(features), grad_out, *gradients)
    return gradients


class _Convolve(Operator):
    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weights: Tensor,
        bias: Tensor | None,
        pairs: _Pairs,
        groups: int,
        dtype: torch.dtype | None,
    ) -> Tensor:
        # Narrowed here, so that the weights' gradient is summed and stored in their own type.
        narrow = weights if dtype is None else weights.to(dtype)
        ctx.save_for_backward(features, narrow, bias)
        ctx.layer = pairs, groups, weights.dtype
        # Only for their place in the graph: as with PyTorch's layers, they may change before the backward.
        ctx.wide = None if narrow is weights else weights
        return _convolve(features, narrow, bias, pairs, groups)

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        features, weights, bias = ctx.saved_tensors
        if is_plain_inference():
            gradients = _gradients(features, weights, bias, grad_out, ctx.layer, ctx.needs_input_grad)
        else:
            if ctx.wide is not None:
                weights = weights.to(ctx.wide.dtype) + (ctx.wide - ctx.wide.detach())
            gradients = _Gradients.apply(features, weights, bias, grad_out, ctx.layer, ctx.needs_input_grad)
        return *gradients, None, None, None


class _Gradients(Operator):
    """`_gradients()`, recorded."""

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weights: Tensor,
        bias: Tensor | None,
        grad_out: Tensor,
        layer: tuple[_Pairs, int, torch.dtype],
        wanted: tuple[bool, ...],
    ) -> tuple[Tensor | None, ...]:
        ctx.save_for_backward(features, weights, grad_out)
        ctx.layer = layer
        ctx.set_materialize_grads(False)
        return _gradients(features, weights.to(features.dtype), bias, grad_out, layer, wanted)

    @staticmethod
    def backward(ctx: Any, *directions: Tensor | None) -> tuple[Tensor | None, ...]:
        features, weights, grad_out = ctx.saved_tensors
        of_features, of_weights, of_bias = directions
        # The features' gradient depends on the weights, and the weights' on the features.
        needs = ctx.needs_input_grad
        wanted = needs[0] and of_weights is not None, needs[1] and of_features is not None, False
        grad_features = grad_weights = None
        if any(wanted):
            grad_features, grad_weights, _ = _Gradients.apply(
                features if of_features is None else of_features,
                weights if of_weights is None else of_weights,
                None,
                grad_out,
                ctx.layer,
                wanted,
            )
        terms = []
        if needs[3]:
            for x, kernel in ((of_features, weights), (features, of_weights)):
                if x is not None and kernel is not None:
                    terms.append(_Convolve.apply(x, kernel, None, *ctx.layer[:2], features.dtype))
            if of_bias is not None:
                terms.append(of_bias.reshape(1, -1).to(grad_out.dtype).expand_as(grad_out))
        return grad_features, grad_weights, None, sum(terms[1:], terms[0]) if terms else None, None, None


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
