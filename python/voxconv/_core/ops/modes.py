"""What every operator needs of autograd and autocast."""

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _is_tracing, is_grad_enabled
from torch.autograd import forward_ad
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks

from ..precision import autocast_dtype


def is_plain_inference() -> bool:
    """Whether no gradient, tangent, transform or trace needs to see an operator, or a backward pass."""
    return not (
        is_grad_enabled()
        or forward_ad._current_level >= 0
        or _are_functorch_transforms_active()
        or _is_tracing()
    )


def is_transformed() -> bool:
    """Whether forward mode or `torch.func` is at work. They need an operator built from multilinear.py."""
    return forward_ad._current_level >= 0 or _are_functorch_transforms_active()


def widened(features: Tensor) -> Tensor:
    """fp32 in place of a 16-bit floating type."""
    return features.float() if features.dtype in (torch.float16, torch.bfloat16) else features


def widened_under_autocast(features: Tensor) -> Tensor:
    """The terms of a sum, which autocast gives in fp32."""
    return features if autocast_dtype(features) is None else features.float()


def room_for(tensor: Tensor | None, wanted: bool) -> Tensor | None:
    """Room for a gradient."""
    return tensor.new_empty(tensor.shape) if wanted and tensor is not None else None


def is_unwatched(module: torch.nn.Module) -> bool:
    """Whether inference can do the module's work unnoticed without calling it, which saves host time."""
    return not (
        module._forward_hooks
        or module._forward_pre_hooks
        or _global_forward_hooks
        or _global_forward_pre_hooks
        or "forward" in module.__dict__
    )
