"""Derivatives of every order and mode, for operators that are linear in each operand.

An operator y = f(a, b) defines the number <y', f(a, b)>, which is linear in each of y', a and b. Its gradient
by one of these slots is a function of the others: f for y', and f's two gradients for a and b. A derivative
of any of the three functions is again one of them, so they are all that autograd and `torch.func` need.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function, forward_ad

from .modes import is_plain_inference, is_transformed

_Map = Callable[[Tensor], Tensor]
Form = tuple[Callable[..., Tensor], ...]
"""For each slot, the function of the other slots in their order, and then of any constants."""


def evaluate(form: Form, *operands: Tensor | None) -> Tensor:
    """The function of the slot that is given as None. Operands after the slots must be detached."""
    return _Multilinear.apply(form, *operands)


def linear_map(input: Tensor, function: _Map, adjoint: _Map) -> Tensor:
    """`function(input)`, where `adjoint` is its gradient."""
    if is_plain_inference():
        return function(input)
    if is_transformed():
        return evaluate((function, adjoint), None, input)
    return _LinearMap.apply(input, function, adjoint)


class _LinearMap(Function):
    """For plain autograd, in less host time than `evaluate()` takes."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, function: _Map, adjoint: _Map) -> Tensor:
        ctx.pair = adjoint, function
        return function(input)

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        return linear_map(grad_out, *ctx.pair), None, None


def _with(operands: Sequence[Tensor | None], changes: dict[int, Tensor | None]) -> list[Tensor | None]:
    return [changes.get(slot, operand) for slot, operand in enumerate(operands)]


class _Multilinear(Function):
    @staticmethod
    def forward(form: Form, *operands: Tensor | None) -> Tensor:
        slot = [operand is None for operand in operands].index(True)
        return form[slot](*operands[:slot], *operands[slot + 1 :])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.form, *operands = inputs
        ctx.slot = [operand is None for operand in operands].index(True)
        if len(ctx.form) == 2:  # A linear map's derivatives do not read its input, which may then change.
            operands[:2] = None, None
        ctx.save_for_backward(*operands)
        ctx.save_for_forward(*operands)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        return None, *(
            evaluate(ctx.form, *_with(saved, {ctx.slot: grad, slot: None}))
            if wanted and grad is not None
            else None
            for slot, wanted in enumerate(ctx.needs_input_grad[1:])
        )

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Tensor:
        # PyTorch has switched forward mode off, so an enclosing jvp would take this result for a constant.
        with forward_ad._set_fwd_grad_enabled(True):
            primals = [x if x is None else forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors]
            first, *others = (
                evaluate(ctx.form, *_with(primals, {slot: tangent}))
                for slot, tangent in enumerate(tangents[: len(ctx.form)])
                if tangent is not None
            )
            return sum(others, first)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], form: Form, *operands: Any) -> tuple[Tensor, int]:
        """One call for each sample. With no samples, a call on zeros gives the result's shape."""
        columns = [
            [x] * (info.batch_size or 1) if dim is None else x.unbind(dim) or [x.sum(dim)]
            for x, dim in zip(operands, in_dims[1:], strict=True)
        ]
        results = torch.stack([evaluate(form, *sample) for sample in zip(*columns, strict=True)])
        return results[: info.batch_size], 0
