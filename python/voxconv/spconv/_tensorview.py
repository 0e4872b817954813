"""The little of cumm that clients of spconv touch."""

from typing import Any, ClassVar

import numpy as np


class Tensor:
    """An array on the CPU."""

    def __init__(self, array: "np.ndarray[Any, Any]") -> None:
        self._array = array

    @property
    def shape(self) -> list[int]:
        return list(self._array.shape)

    def numpy(self) -> "np.ndarray[Any, Any]":
        return self._array.copy()

    def numpy_view(self) -> "np.ndarray[Any, Any]":
        return self._array

    def cpu(self) -> "Tensor":
        return self


def from_numpy(array: "np.ndarray[Any, Any]") -> Tensor:
    return Tensor(array)


class Activation:
    """No Enum, since a pickled layer of spconv's makes one with no value and then sets its state."""

    None_: ClassVar["Activation"]
    ReLU: ClassVar["Activation"]
    Sigmoid: ClassVar["Activation"]
    LeakyReLU: ClassVar["Activation"]

    def __init__(self, value: int) -> None:
        self.value = value

    def __setstate__(self, value: int) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return Activation, (self.value,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Activation) and self.value == other.value

    def __hash__(self) -> int:
        return self.value


Activation.None_, Activation.ReLU, Activation.Sigmoid, Activation.LeakyReLU = map(Activation, range(4))
