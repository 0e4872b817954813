"""Layers that are noted first and run a little later, together with those that follow them.

A compiled module does that in training. Only a front end's tensor holds deferred features, and it gives
its user none before they are computed.
"""

from abc import ABC, abstractmethod
from threading import get_ident
from typing import Any
from weakref import ref

import torch
from torch import Tensor
from torch.nn import BatchNorm1d

from .. import _native
from .maps import Axes, KernelMap


class Deferred:
    """Stands for one tensor of features. An operation in place gives it another `value`."""

    __slots__ = ("dtype", "holders", "shape", "tape", "tensor", "value")

    def __init__(self, tape: "Tape", value: Any, shape: tuple[int, int], dtype: torch.dtype) -> None:
        self.tape, self.shape, self.dtype = tape, shape, dtype
        self.value = value  # the tape's own; None once that has run
        self.tensor: Tensor | None = None
        self.holders: list[ref[Any]] = []

    def give_to(self, holder: Any) -> None:
        holder._deferred = self
        self.holders.append(ref(holder))

    def is_held(self) -> bool:
        for holder in self.holders:  # noqa: SIM110 (a generator is slower)
            if holder() is not None:
                return True
        return False

    def settle(self, tensor: Tensor) -> None:
        self.tensor = tensor
        for holder in self.holders:
            if (held := holder()) is not None:
                vars(held).setdefault("_F", tensor)
                del held._deferred

    def result(self) -> Tensor:
        if self.tensor is None:
            self.tape.flush()
        if self.tensor is None:
            raise RuntimeError("these features were not computed, because a layer before them failed")
        return self.tensor


class Tape(ABC):
    """Each layer gives None if it cannot be deferred, and must then run at once."""

    @abstractmethod
    def convolve(
        self,
        features: Tensor | Deferred,
        weights: Tensor,
        bias: Tensor | None,
        pairs: KernelMap | _native.Context,
    ) -> Deferred | None: ...

    @abstractmethod
    def batch_norm(self, features: Deferred, bn: BatchNorm1d) -> Deferred | None: ...

    @abstractmethod
    def add(self, features: Deferred, other: Tensor | Deferred, in_place: bool) -> Deferred | None: ...

    @abstractmethod
    def relu(self, features: Deferred, in_place: bool) -> Deferred | None: ...

    @abstractmethod
    def stride(self, voxels: _native.Coords, factors: Axes) -> _native.Coords:
        """`_native.coords_stride()`, which it may have called ahead."""

    @abstractmethod
    def flush(self) -> None:
        """Runs all that has been deferred."""


TAPES: dict[int, Tape] = {}
"""By thread. A layer looks here first, since that is all that an eager call should pay."""


def current_tape() -> Tape | None:
    return TAPES.get(get_ident())
