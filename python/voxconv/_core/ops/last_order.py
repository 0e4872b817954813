"""Marks gradients that have no derivative of their own.

PyTorch's `once_differentiable` looks only at the incoming gradient. If that is a constant, it silently drops
the terms through the saved inputs.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function


class _LastOrder(Function):
    @staticmethod
    def forward(ctx: Any, complaint: str, result: list[Tensor], *sources: Tensor | None) -> Tensor:
        ctx.complaint = complaint
        return result[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> None:
        raise RuntimeError(ctx.complaint)


def last_order(
    complaint: str, gradients: Sequence[Tensor | None], sources: Sequence[Tensor | None]
) -> Sequence[Tensor | None]:
    """The gradients, which raise the complaint if they are differentiated by any of their sources."""
    if not torch.is_grad_enabled():
        return gradients
    return [g if g is None else _LastOrder.apply(complaint, [g], *sources) for g in gradients]
