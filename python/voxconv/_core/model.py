"""A model of the C library: its input, its graph and its weights. See docs/model-format.md."""

import os
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _native
from .boxes import Decoder
from .context import DTYPES
from .maps import Axes, Combination, KernelShape, Precision, Reduction, Scaling, VoxelGrid


def _numbered(names: str, first: int = 0) -> dict[str, int]:
    return {name: number for number, name in enumerate(names.split(), first)}


# A node's fields that are given by name, with the values of their enums.
_CHOICES = {
    "output": _numbered("strided reached target grid"),
    "activation": _numbered("relu leaky_relu elu gelu silu sigmoid"),
    "function": {
        **_numbered("abs sign floor ceil round trunc square sqrt exp expm1 log log1p sin cos tan"),
        **_numbered("asin acos atan tanh erf softplus", 15),
        **_numbered("add subtract multiply divide power minimum maximum atan2", 64),
        **_numbered("less less_equal equal not_equal mask", 72),
        **_numbered("sum mean max min logsumexp norm", 128),
        **_numbered("softmax log_softmax normalize", 160),
    },
}


class OutputRows(IntEnum):
    PER_POINT = 0
    PER_VOXEL = 1
    PER_BATCH_ITEM = 2
    DENSE = 3
    PER_BOX = 4


class Matrix(NamedTuple):
    """A copy of a tensor in host memory, as the binding takes it. Equal ones compare equal."""

    data: bytes
    rows: int
    channels: int
    dtype: int

    @staticmethod
    def of(tensor: Tensor) -> "Matrix":
        """A vector becomes a row."""
        flat = tensor.detach().cpu().flatten().clone(memory_format=torch.contiguous_format)
        data = flat.view(torch.uint8).numpy().tobytes() if len(flat) else b""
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
    axes: tuple[str, ...] = ()
    unit: float = 0
    feature_ranges: Sequence[float] = ()  # two numbers for each feature
    tensor_stride: Axes = ()
    max_points_per_voxel: int = 0
    max_voxels: int = 0
    class_codes: Sequence[int] = ()
    ground_cell: float = 0


class ModelOutput(NamedTuple):
    """A vxc_model_output."""

    name: str
    node: str
    rows: OutputRows
    extent: Axes = ()
    origin: Axes = ()


def _doubles(values: Sequence[float]) -> Matrix:
    return Matrix.of(torch.tensor(values, dtype=torch.float64, device="cpu"))


class Model:
    """For one thread at a time."""

    def __init__(self, handle: "_native.Model") -> None:
        self.handle = handle

    @staticmethod
    def create(input: ModelInput) -> "Model":
        scales, ranges = _doubles(input.feature_scales), _doubles(input.feature_ranges)
        codes = Matrix.of(torch.tensor(input.class_codes, dtype=torch.int32, device="cpu"))
        return Model(
            _native.model_create(
                *input[:4], scales, *input[5:8], ranges, *input[9:12], codes, input.ground_cell
            )
        )

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Model":
        return Model(_native.model_load(os.fsencode(path)))

    def save(self, path: str | os.PathLike[str]) -> None:
        _native.model_save(self.handle, os.fsencode(path))

    def add_tensor(self, name: str, values: Matrix) -> None:
        _native.model_add_tensor(self.handle, name, values)

    def add_node(self, **fields: Any) -> None:
        """The fields of a vxc_node, whose shape is `kernel`. Ops and their like go by name."""
        for key in _CHOICES.keys() & fields.keys():
            if fields[key] not in _CHOICES[key]:
                raise ValueError(f"a model has no {key} {fields[key]!r}")
            fields[key] = _CHOICES[key][fields[key]]
        _native.model_add_node(self.handle, **fields)

    def add_output(self, output: ModelOutput) -> None:
        _native.model_add_output(self.handle, *output)

    def input(self) -> ModelInput:
        given = _native.model_get_input(self.handle)
        dims, grid, reduction = given[:3]
        voxels = VoxelGrid(*grid[:4], Precision(grid[4]), Scaling(grid[5]))
        return ModelInput(dims, voxels, Reduction(reduction), *given[3:])

    def nodes(self) -> list[dict[str, Any]]:
        """Each as `add_node()` takes it, with the "channels" of its result."""
        count = _native.model_node_count(self.handle)
        return [_named(_native.model_get_node(self.handle, index)) for index in range(count)]

    def tensor(self, name: str) -> Tensor:
        return Matrix(*_native.model_get_tensor(self.handle, name)).tensor()


def _named(node: dict[str, Any]) -> dict[str, Any]:
    for key, numbers in _CHOICES.items():
        node[key] = next(name for name, number in numbers.items() if number == node[key])
    node.update(reduction=Reduction(node["reduction"]), combination=Combination(node["combination"]))
    node["kernel"] = node["kernel"] and KernelShape(*node["kernel"])
    node["decoder"] = node["decoder"] and Decoder(*node["decoder"])
    return {key: value for key, value in node.items() if value is not None}
