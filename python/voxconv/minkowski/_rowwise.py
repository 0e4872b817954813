"""The input checks of layers that work on sparse tensors and tensor fields alike."""

from typing import Any, TypeVar

import torch

from .._core.deferred import Deferred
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


def deferred_in(input: object) -> Deferred | None:
    features = input._operand() if isinstance(input, Tensor) else None
    return features if type(features) is Deferred else None


def relu_later(input: AnyTensor, in_place: bool) -> AnyTensor | None:
    features = deferred_in(input)
    made = features.tape.relu(features, in_place) if features else None
    return input._on(made, input._rows, input._manager) if made else None
