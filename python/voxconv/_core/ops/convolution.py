"""Convolution. It is linear in the features and in the weights, so two calls give all its derivatives."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import _len_torch_dispatch_stack
from torch.autograd import Function

from ... import _native
from ..deferred import Deferred, current_tape
from ..maps import KernelMap
from ..observed import observed
from ..precision import allows_tf32, autocast_dtype
from ..profiling import count_product, is_counting_flops, is_profiled, named
from .modes import is_plain_inference, is_transformed, new_matrix, room_for, widened
from .multilinear import Form, evaluate

_Pairs = KernelMap | _native.Context


def _count_flops(features: Tensor, weights: Tensor, pairs: _Pairs, groups: int, products: int) -> None:
    """The output and each gradient take one product over all the pairs."""
    if is_counting_flops():
        count = pairs.pair_count() if isinstance(pairs, KernelMap) else features.shape[0]
        count_product(products * count, features.shape[1] // groups, weights.shape[-1])


def _route(pairs: _Pairs) -> tuple[Any, _native.RowMap | None, _native.RowMap | None]:
    return (pairs.handle, pairs.in_rows, pairs.out_rows) if type(pairs) is KernelMap else (pairs, None, None)


def _as_multiplied(weights: Tensor, dtype: torch.dtype | None) -> Tensor:
    """A front end's weights may be a permuted view. One copy puts them in order and narrows them."""
    if weights.is_contiguous():
        return weights if dtype is None else weights.to(dtype)
    return weights.to(dtype or weights.dtype, memory_format=torch.contiguous_format, copy=True)


def convolution_output(
    features: Tensor, weights: Tensor, bias: Tensor | None, pairs: _Pairs, groups: int
) -> Tensor:
    out = new_matrix(
        features, pairs.rows if type(pairs) is KernelMap else features.shape[0], weights.shape[-1]
    )
    forward = named("convolution", _native.conv_forward) if is_profiled() else _native.conv_forward
    forward(*_route(pairs), features, weights, groups, allows_tf32(features), bias, out)
    if _len_torch_dispatch_stack():
        _count_flops(features, weights, pairs, groups, 1)
    return out


def convolution_gradients(
    features: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    grad_out: Tensor,
    layer: tuple[_Pairs, int, torch.dtype],
    wanted: tuple[bool, ...],
    addend: Tensor | None = None,
) -> tuple[Tensor | None, ...]:
    """`layer` ends with the type of the weights' gradient. `addend` is added to that of the features."""
    pairs, groups, dtype = layer
    route = _route(pairs)
    later = addend if route[1] or route[2] else None
    gradients = (
        new_matrix(features, *features.shape) if wanted[0] else None,
        room_for(weights, wanted[1], dtype),
        room_for(bias, wanted[2]),
    )
    backward = named("convolution_backward", _native.conv_backward)
    backward(*route, features, weights, groups, allows_tf32(features), grad_out, *gradients, addend)
    if later is not None and gradients[0] is not None:
        gradients[0].add_(later)
    if _len_torch_dispatch_stack():
        _count_flops(features, weights, pairs, groups, wanted[0] + wanted[1])
    return gradients


def _form(features: Tensor, weights: Tensor, pairs: _Pairs, groups: int) -> Form:
    """Its slots are the output, the features and the weights, which may be wider than the other two."""
    layer, features_shape, weights_shape = (pairs, groups, weights.dtype), features.shape, weights.shape

    def to_output(x: Tensor, kernel: Tensor) -> Tensor:
        return convolution_output(x, kernel.to(x.dtype), None, pairs, groups)

    def to_features(grad: Tensor, kernel: Tensor) -> Any:
        unread = grad.new_empty(features_shape)
        return convolution_gradients(unread, kernel.to(grad.dtype), None, grad, layer, (True, False, False))[
            0
        ]

    def to_weights(grad: Tensor, x: Tensor) -> Any:
        return convolution_gradients(x, x.new_empty(weights_shape), None, grad, layer, (False, True, False))[
            1
        ]

    return to_output, to_features, to_weights


class _Convolve(Function):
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
        narrow = _as_multiplied(weights, dtype)
        ctx.save_for_backward(features, narrow, bias)
        ctx.layer = pairs, groups, weights.dtype
        # Only for their place in the graph: as with PyTorch's layers, they may change before the backward.
        ctx.wide = None if narrow is weights else weights
        return convolution_output(features, narrow, bias, pairs, groups)

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        features, weights, bias = ctx.saved_tensors
        wanted = ctx.needs_input_grad
        if is_plain_inference():
            return (
                *convolution_gradients(features, weights, bias, grad_out, ctx.layer, wanted),
                None,
                None,
                None,
            )
        if ctx.wide is not None:
            weights = weights.to(ctx.wide.dtype) + (ctx.wide - ctx.wide.detach())
        recorded = partial(evaluate, _form(features, weights, *ctx.layer[:2]), grad_out)
        grad_features = recorded(None, weights) if wanted[0] else None
        grad_weights = recorded(features, None) if wanted[1] else None
        grad_bias = widened(grad_out).sum(0).reshape(bias.shape) if wanted[2] else None
        return grad_features, grad_weights, grad_bias, None, None, None


@observed
def convolve(
    features: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    pairs: KernelMap | _native.Context,
    groups: int = 1,
) -> Tensor:
    """`weights` is [K, Cin / groups, Cout], and K may be several axes. A context stands for no map."""
    dtype = autocast_dtype(features)
    if dtype is not None and features.dtype != dtype:
        features = features.to(dtype)
    if is_plain_inference():
        return convolution_output(
            features, weights if dtype is None else _as_multiplied(weights, dtype), bias, pairs, groups
        )
    if not is_transformed():
        return _Convolve.apply(features, weights, bias, pairs, groups, dtype)
    if dtype is None and weights.dtype != features.dtype:
        raise TypeError(f"the features are {features.dtype}, but the weights {weights.dtype}")
    out = evaluate(_form(features, weights, pairs, groups), None, features, weights)
    return out if bias is None else (out + bias.reshape(1, out.shape[1])).to(out.dtype)


def convolve_or_defer(
    features: Tensor | Deferred, weights: Tensor, bias: Tensor | None, pairs: KernelMap | _native.Context
) -> Tensor | Deferred:
    """For a layer whose result goes straight into a front end's tensor."""
    tape = current_tape()
    deferred = tape.convolve(features, weights, bias, pairs) if tape else None
    return deferred or convolve(
        features.result() if isinstance(features, Deferred) else features, weights, bias, pairs
    )
