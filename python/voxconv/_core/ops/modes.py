"""What every operator needs of autograd and autocast."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function, forward_ad
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks

from ..precision import autocast_dtype


def is_plain_inference() -> bool:
    """Whether no gradient, tangent, transform or trace needs to see an operator, or a backward pass."""
    return not (
        torch.is_grad_enabled()
        or forward_ad._current_level >= 0
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
    )


def widened(features: Tensor) -> Tensor:
    """fp32 in place of a 16-bit floating type."""
    return features.float() if features.dtype in (torch.float16, torch.bfloat16) else features


def widened_under_autocast(features: Tensor) -> Tensor:
    """The terms of a sum, which autocast gives in fp32."""
    return features if autocast_dtype(features) is None else features.float()


def room_for(tensor: Tensor | None, wanted: bool) -> Tensor | None:
    """Room for a gradient."""
    return tensor.new_empty(tensor.shape) if wanted and tensor is not None else None


class Operator(Function):
    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        raise NotImplementedError(
            "voxconv's operators have no forward-mode derivatives; use torch.autograd.functional.jvp"
        )


class LinearMap(Operator):
    """A linear map, given with its adjoint. Each is the other's gradient."""

    @staticmethod
    def forward(
        ctx: Any, input: Tensor, function: Callable[[Tensor], Tensor], adjoint: Callable[[Tensor], Tensor]
    ) -> Tensor:
        ctx.pair = adjoint, function
        return function(input)

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        plain = is_plain_inference()
        return ctx.pair[0](grad_out) if plain else LinearMap.apply(grad_out, *ctx.pair), None, None


def is_unwatched(module: torch.nn.Module) -> bool:
    """Whether inference can do the module's work unnoticed without calling it, which saves host time."""
    return not (
        module._forward_hooks
        or module._forward_pre_hooks
        or _global_forward_hooks
        or _global_forward_pre_hooks
        or "forward" in module.__dict__
    )
