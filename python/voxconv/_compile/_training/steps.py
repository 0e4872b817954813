"""The layers that a tape holds, each with its two directions."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ... import _native
from ..._core.maps import KernelMap
from ..._core.ops.convolution import convolution_gradients, convolution_output, convolve
from ..._core.ops.modes import new_matrix, room_for

Slots = list[Any]
"""A tensor or None for each value of a segment. Slot 0 stays None, for an operand that is absent."""


class Value:
    """What a step gives."""

    __slots__ = ("is_held", "last_reader", "readers", "tensor")

    def __init__(self) -> None:
        self.readers = 0
        self.last_reader = -1
        self.is_held = False  # by a tensor that the user can still reach
        self.tensor: Tensor | None = None


class Step:
    """Once it is in a segment, `slots` says where its inputs are, and it holds none of them."""

    __slots__ = ("inputs", "out", "slots")
    inputs: list[Value | Tensor | None]
    out: Value
    slots: list[int]


class Plain(Step):
    """One of PyTorch's functions."""

    __slots__ = ("function",)

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function = function


def _accumulate(gradients: Slots, slot: int, gradient: Tensor | None) -> None:
    if gradient is not None:
        gradients[slot] = gradient if gradients[slot] is None else gradients[slot].add_(gradient)


class Convolution(Step):
    """Its inputs are the features, the weights and the bias. `dtype` is autocast's."""

    __slots__ = ("dtype", "pairs", "weights_dtype")
    SAVED = 3

    def __init__(
        self, pairs: KernelMap | _native.Context, dtype: torch.dtype | None, weights_dtype: torch.dtype
    ) -> None:
        self.pairs, self.dtype, self.weights_dtype = pairs, dtype, weights_dtype

    def forward(self, values: Slots, narrow: dict[int, Tensor]) -> tuple[Tensor, Sequence[Tensor | None]]:
        """The output, and what the backward direction needs."""
        features, weights, bias = self.slots
        operands: tuple[Any, Any, Any] = values[features], narrow.get(id(self), values[weights]), values[bias]
        return convolution_output(*operands, self.pairs, 1), operands

    def backward(
        self, saved: Slots, grad: Tensor, is_spare: bool, needs: list[bool], gradients: Slots
    ) -> None:
        features, weights, bias = self.slots
        layer, wanted = (self.pairs, 1, self.weights_dtype), (needs[features], needs[weights], needs[bias])
        gradients[features], of_weights, of_bias = convolution_gradients(
            saved[0], saved[1], saved[2], grad, layer, wanted, gradients[features]
        )
        _accumulate(gradients, weights, of_weights)
        _accumulate(gradients, bias, of_bias)

    def recorded(self, values: Slots, saved: Slots) -> Tensor:
        """The output again, from operators that have derivatives of every order."""
        features, weights, bias = (values[slot] for slot in self.slots)
        with torch.autocast(features.device.type, self.dtype, self.dtype is not None):
            return convolve(features, weights, bias, self.pairs)


class Norm(Step):
    """Batch norm. Its inputs are the features, the weight, the bias and a residual."""

    __slots__ = ("context", "epsilon", "momentum", "relu", "running", "training")
    SAVED = 5

    def __init__(
        self,
        context: _native.Context,
        running: tuple[Tensor | None, Tensor | None],
        training: bool,
        momentum: float,
        epsilon: float,
    ) -> None:
        self.context, self.running, self.training = context, running, training
        self.momentum, self.epsilon = momentum, epsilon
        self.relu = False

    def forward(self, values: Slots, narrow: dict[int, Tensor]) -> tuple[Tensor, Sequence[Tensor | None]]:
        features, weight, bias, residual = [values[slot] for slot in self.slots]
        rows, channels = features.shape
        out, statistics = (
            new_matrix(features, rows, channels),
            new_matrix(features, 3, channels, torch.float64),
        )
        _native.fused_batch_norm_forward(
            self.context,
            features,
            *self.running,
            weight,
            bias,
            self.epsilon,
            self.training,
            self.relu,
            statistics,
            self.momentum,
            residual,
            out,
        )
        return out, (features, weight, bias, statistics, out if self.relu and residual is not None else None)

    def backward(
        self, saved: Slots, grad: Tensor, is_spare: bool, needs: list[bool], gradients: Slots
    ) -> None:
        """With `is_spare`, nothing else reads `grad`."""
        features, weight, bias, statistics, out = saved
        slots = self.slots
        found = (
            None if not needs[slots[0]] else grad if is_spare else new_matrix(features, *features.shape),
            room_for(weight, needs[slots[1]]),
            room_for(bias, needs[slots[2]]),
            new_matrix(features, *features.shape) if needs[slots[3]] else None,
        )
        running = (None, None) if self.training else self.running
        _native.fused_batch_norm_backward(
            self.context,
            features,
            *running,
            weight,
            bias,
            self.epsilon,
            self.training,
            self.relu,
            statistics,
            out,
            grad,
            *found,
        )
        for slot, gradient in zip(slots, found, strict=True):
            _accumulate(gradients, slot, gradient)

    def recorded(self, values: Slots, saved: Slots) -> Tensor:
        features, weight, bias, residual = (values[slot] for slot in self.slots)
        if self.training:
            out = functional.batch_norm(features, None, None, weight, bias, True, 0, self.epsilon)
        else:  # The running statistics may have moved since.
            mean, _, scale = saved[3].to(torch.promote_types(features.dtype, torch.float32))
            out = (features - mean) * (scale if weight is None else scale * weight)
            out = (out if bias is None else out + bias).to(features.dtype)
        out = out if residual is None else out + residual
        return out.relu() if self.relu else out
