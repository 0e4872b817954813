"""What every operator needs of autograd and autocast."""

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _is_tracing, _len_torch_dispatch_stack, is_grad_enabled
from torch.autograd import forward_ad
from torch.nn.modules.module import (
    _global_backward_hooks,
    _global_backward_pre_hooks,
    _global_forward_hooks,
    _global_forward_pre_hooks,
)

from ..precision import autocast_dtype

_allocate_on_gpu = getattr(getattr(torch._C._dynamo, "guards", None), "_empty_strided_cuda", None)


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


def room_for(tensor: Tensor | None, wanted: bool, dtype: torch.dtype | None = None) -> Tensor | None:
    """Room for a gradient."""
    if not wanted or tensor is None:
        return None
    if dtype is None and tensor.is_contiguous():  # Each keyword takes time.
        return torch.empty_like(tensor)
    return tensor.new_empty(tensor.shape, dtype=dtype)


def new_matrix(like: Tensor, rows: int, channels: int, dtype: torch.dtype | None = None) -> Tensor:
    """`like.new_empty()`. On the current GPU it skips PyTorch's dispatcher, as compiled code does."""
    if (
        _allocate_on_gpu
        and type(like) is Tensor
        and like.is_cuda
        and like.get_device() == torch._C._cuda_getDevice()
        and not _len_torch_dispatch_stack()
    ):
        return _allocate_on_gpu((rows, channels), (channels or 1, 1), dtype or like.dtype)
    return like.new_empty((rows, channels), dtype=dtype)


def is_unwatched(module: torch.nn.Module) -> bool:
    """Whether the module's forward() can be done without calling it, and no hook would miss that."""
    return not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or _global_backward_hooks
        or _global_backward_pre_hooks
        or _global_forward_hooks
        or _global_forward_pre_hooks
        or "forward" in module.__dict__
    )
