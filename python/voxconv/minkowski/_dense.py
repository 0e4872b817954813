"""From a sparse tensor to PyTorch's dense and COO tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._core.maps import Axes
from .._core.ops.dense import dense_array, grid_around, to_coo
from .._core.sets import VoxelSet
from ._common import PerAxis, per_axis


def _corner(value: PerAxis, voxels: VoxelSet, name: str) -> Axes:
    corner = per_axis(value.flatten() if isinstance(value, Tensor) else value, len(voxels.stride), name)
    if any(x % max(step, 1) for x, step in zip(corner, voxels.stride, strict=True)):
        raise ValueError(
            f"{name} {list(corner)} must be a multiple of the tensor stride {list(voxels.stride)}"
        )
    return corner


def _step(voxels: VoxelSet, contract: bool) -> Axes:
    if contract:
        voxels.lattice()
    return tuple(max(stride, 1) if contract else 1 for stride in voxels.stride)


def _int32(values: Sequence[object], device: torch.device | str) -> Tensor:
    return torch.tensor(values, dtype=torch.int32, device=device)


def as_dense(
    features: Tensor, voxels: VoxelSet, shape: Sequence[int] | None, minimum: "PerAxis | None", contract: bool
) -> tuple[Tensor, Tensor, Tensor]:
    dims = len(voxels.stride)
    if shape is not None and len(shape) != 2 + dims:
        raise ValueError(f"shape must be [B, C] and {dims} sizes, not {list(shape)}")
    origin = _corner(0 if minimum is None else minimum, voxels, "min_coordinate")
    batch_size, extent = (
        (voxels.batch_size, None) if shape is None else (int(shape[0]), [*map(int, shape[2:])])
    )
    dense = dense_array(features, voxels, batch_size, origin, _step(voxels, contract), extent)
    return dense, _int32([origin], voxels.device), _int32(voxels.stride, "cpu")


def as_torch_sparse(
    features: Tensor, voxels: VoxelSet, minimum: "PerAxis | None", maximum: "PerAxis | None", contract: bool
) -> tuple[Tensor, Tensor, Tensor]:
    rows = voxels.coordinates()
    if minimum is None:
        minimum = rows[:, 1:].amin(0) if len(rows) else 0
    origin, step = _corner(minimum, voxels, "min_coords"), _step(voxels, contract)
    extent = None
    if maximum is not None:
        last = _corner(maximum, voxels, "max_coords")
        extent = [(x - first) // size + 1 for x, first, size in zip(last, origin, step, strict=True)]
    coo = to_coo(features, rows, grid_around(rows, voxels.batch_size, origin, step, extent))
    return (
        coo,
        _int32([tuple(map(int.__floordiv__, origin, step))], voxels.device),
        _int32(voxels.stride, "cpu"),
    )
