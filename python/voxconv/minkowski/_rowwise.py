"""The input checks of layers that work on sparse tensors and tensor fields alike."""

from typing import Any, TypeVar

import torch
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks

from ._tensor import Tensor

AnyTensor = TypeVar("AnyTensor", bound=Tensor[Any])


def features_of(input: object, taker: object, channels: int | None = None) -> torch.Tensor:
    """`taker` is the layer, or a function's name."""
    if isinstance(input, Tensor) and channels in (None, input._F.shape[1]):
        return input._F
    name = taker if isinstance(taker, str) else type(taker).__name__
    if isinstance(input, Tensor):
        raise ValueError(f"{name} takes {channels} channels, but its input has {input._F.shape[1]}")
    kind = "torch.Tensor" if isinstance(input, torch.Tensor) else type(input).__name__
    raise TypeError(f"{name} takes a SparseTensor or a TensorField, not a {kind}")


def is_unwatched(module: torch.nn.Module) -> bool:
    """Whether inference can do the module's work unnoticed without calling it, which saves host time."""
    return not (
        module._forward_hooks
        or module._forward_pre_hooks
        or _global_forward_hooks
        or _global_forward_pre_hooks
        or "forward" in module.__dict__
    )
