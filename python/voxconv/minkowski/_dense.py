"""From a sparse tensor to PyTorch's dense and COO tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .. import _ops
from .._maps import Axes, Grid
from ._common import PerAxis, per_axis
from ._sets import VoxelSet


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


def _grid(rows: Tensor, batch_size: int, origin: Axes, step: Axes, extent: Sequence[int] | None) -> Grid:
    """A grid that holds all the rows: the given one, or the smallest."""
    needed = [0] * len(step)
    if len(rows):
        (_, *lowest), (last_item, *highest) = torch.stack(rows.aminmax(dim=0)).tolist()
        if any(map(int.__lt__, lowest, origin)):
            raise ValueError(
                f"the coordinates start at {lowest}, below the first cell {list(origin)}; pass a minimum"
            )
        needed = [(x - first) // size + 1 for x, first, size in zip(highest, origin, step, strict=True)]
        if last_item >= batch_size or (extent is not None and any(map(int.__gt__, needed, extent))):
            raise ValueError(
                f"the coordinates need {last_item + 1} items of {needed} cells, but there is room for "
                f"{batch_size} of {list(extent or needed)}"
            )
    return Grid(batch_size, tuple(needed if extent is None else extent), origin, step)


def _int32(values: Sequence[object], device: torch.device | str) -> Tensor:
    return torch.tensor(values, dtype=torch.int32, device=device)


def _coo(features: Tensor, rows: Tensor, grid: Grid) -> Tensor:
    cells = (rows.long() - rows.new_tensor((0, *grid.origin))) // rows.new_tensor((1, *grid.step))
    size = (grid.batch_size, *grid.extent, features.shape[1])
    with torch.sparse.check_sparse_tensor_invariants(False):  # _grid() has checked the cells
        return torch.sparse_coo_tensor(cells.T, features, size)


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
    rows = voxels.coordinates()
    grid = _grid(rows, batch_size, origin, _step(voxels, contract), extent)
    if features.is_floating_point():
        dense = _ops.to_dense(features, voxels.handle, grid)
    else:
        dense = _coo(features, rows, grid).to_dense().movedim(-1, 1).contiguous()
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
    coo = _coo(features, rows, _grid(rows, voxels.batch_size, origin, step, extent))
    return (
        coo,
        _int32([tuple(map(int.__floordiv__, origin, step))], voxels.device),
        _int32(voxels.stride, "cpu"),
    )
