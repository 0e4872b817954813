"""Arguments that may be NumPy's or PyTorch's."""

from typing import Any, TypeAlias

import numpy as np
import torch

from ..._core.integers import as_int32

Array: TypeAlias = "np.ndarray[Any, Any] | torch.Tensor"
Device: TypeAlias = torch.device | str | int


def check_array(array: object, name: str) -> None:
    if not isinstance(array, np.ndarray | torch.Tensor):
        raise TypeError(f"{name} must be a NumPy array or a torch.Tensor, not a {type(array).__name__}")


def check_matrix(array: Array, name: str) -> None:
    check_array(array, name)
    if array.ndim != 2:
        raise ValueError(f"{name} must be a matrix, not of shape {list(array.shape)}")


def as_torch(array: Array) -> torch.Tensor:
    """Shares the memory, unless PyTorch cannot: read-only, reversed, byte-swapped or a structure's field."""
    if isinstance(array, torch.Tensor):
        return array
    regular = all(step >= 0 and step % array.itemsize == 0 for step in array.strides)
    if not (regular and array.flags.writeable and array.dtype.isnative):
        array = np.array(array, array.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(array)


def as_cells(coordinates: Array) -> torch.Tensor:
    """int32, rounded down."""
    if isinstance(coordinates, np.ndarray) and coordinates.dtype.kind == "u":
        coordinates = coordinates.astype(np.float64)  # PyTorch has few operators for unsigned types.
    return as_int32(as_torch(coordinates))
