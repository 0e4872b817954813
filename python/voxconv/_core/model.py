"""A model of the C library: its input, its graph and its weights. See docs/model-format.md."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _native
from .context import DTYPES
from .maps import Combination, KernelShape, Precision, Reduction, Scaling, VoxelGrid

# A node's fields that are given by name, in the order of their enums.
_CHOICES = {
    "output": ("strided", "reached", "target"),
    "activation": ("relu", "leaky_relu", "elu", "gelu", "silu", "sigmoid"),
}


class Matrix(NamedTuple):
    """A copy of a tensor in host memory, as the binding takes it. Equal ones compare equal."""

    data: bytes
    rows: int
    channels: int
    dtype: int

    @staticmethod
    def of(tensor: Tensor) -> "Matrix":
        """A vector becomes a row."""
        data = tensor.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().tobytes()
        return Matrix(data, tensor.shape[:-1].numel(), tensor.shape[-1], DTYPES.index(tensor.dtype))

    def tensor(self) -> Tensor:
        shape, dtype = (self.rows, self.channels), DTYPES[self.dtype]
        if not self.data:
            return torch.empty(shape, dtype=dtype, device="cpu")
        return torch.frombuffer(bytearray(self.data), dtype=dtype).view(shape)


class ModelInput(NamedTuple):
    """A vxc_model_input."""

    dims: int
    grid: VoxelGrid
    reduction: Reduction
    features: tuple[str, ...]
    feature_scales: Sequence[float]
    classes: tuple[str, ...] = ()


class Model:
    """For one thread at a time."""

    def __init__(self, handle: "_native.Model") -> None:
        self.handle = handle

    @staticmethod
    def create(input: ModelInput) -> "Model":
        dims, grid, reduction, features, scales, classes = input
        factors = Matrix.of(torch.tensor(scales, dtype=torch.float64, device="cpu"))
        return Model(_native.model_create(dims, grid, reduction, features, factors, classes))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Model":
        return Model(_native.model_load(os.fsencode(path)))

    def save(self, path: str | os.PathLike[str]) -> None:
        _native.model_save(self.handle, os.fsencode(path))

    def add_tensor(self, name: str, values: Matrix) -> None:
        _native.model_add_tensor(self.handle, name, values)

    def add_node(self, **fields: Any) -> None:
        """The fields of a vxc_node, whose shape is `kernel`. Ops, outputs and activations go by name."""
        for key in _CHOICES.keys() & fields.keys():
            if fields[key] not in _CHOICES[key]:
                raise ValueError(f"a model has no {key} {fields[key]!r}")
            fields[key] = _CHOICES[key].index(fields[key])
        _native.model_add_node(self.handle, **fields)

    def input(self) -> ModelInput:
        dims, grid, reduction, features, scales, classes = _native.model_get_input(self.handle)
        voxels = VoxelGrid(*grid[:4], Precision(grid[4]), Scaling(grid[5]))
        return ModelInput(dims, voxels, Reduction(reduction), features, scales, classes)

    def nodes(self) -> list[dict[str, Any]]:
        """Each as `add_node()` takes it, with the "channels" of its result."""
        count = _native.model_node_count(self.handle)
        return [_named(_native.model_get_node(self.handle, index)) for index in range(count)]

    def tensor(self, name: str) -> Tensor:
        return Matrix(*_native.model_get_tensor(self.handle, name)).tensor()


def _named(node: dict[str, Any]) -> dict[str, Any]:
    node.update({key: names[node[key]] for key, names in _CHOICES.items()})
    node.update(reduction=Reduction(node["reduction"]), combination=Combination(node["combination"]))
    node["kernel"] = node["kernel"] and KernelShape(*node["kernel"])
    return {key: value for key, value in node.items() if value is not None}
