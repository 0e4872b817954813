"""From dense arrays to sparse tensors, and the modules that change one kind of tensor into another."""

from collections.abc import Sequence
from typing import Any

import torch

from .._core.maps import DenseGrid
from .._core.ops.dense import from_dense
from ._common import MinkowskiModuleBase
from ._field import TensorField
from ._manager import manager_for
from ._rowwise import features_of
from ._sparse_tensor import SparseTensor
from ._tensor import Tensor

__all__ = [
    "MinkowskiToDenseTensor",
    "MinkowskiToFeature",
    "MinkowskiToSparseTensor",
    "dense_coordinates",
    "to_sparse",
    "to_sparse_all",
]


def _check_shape(shape: Sequence[int]) -> None:
    if len(shape) < 3:
        raise ValueError(
            f"a dense array has a batch, a channel and at least one more axis, not {list(shape)}"
        )


def _check_dense(dense: object) -> None:
    if not isinstance(dense, torch.Tensor):
        raise TypeError(f"a dense array must be a torch.Tensor, not a {type(dense).__name__}")
    _check_shape(dense.shape)


def _cells(shape: Sequence[int], device: torch.device | str) -> torch.Tensor:
    axes = (torch.arange(size, dtype=torch.int32, device=device) for size in (shape[0], *shape[2:]))
    return torch.cartesian_prod(*axes)


def dense_coordinates(shape: Sequence[int]) -> torch.Tensor:
    """int32 [cells, 1 + D]: every cell of an array [B, C, X1..XD], in its order."""
    _check_shape(shape)
    return _cells(shape, "cpu")


def to_sparse(
    x: torch.Tensor,
    format: str | None = None,
    coordinates: torch.Tensor | None = None,
    device: torch.device | str | int | None = None,
) -> SparseTensor:
    """The cells in which some channel is not 0, in the array's order.

    `format` names the axes: "BCXX" unless given, "BXXC" for channels last. `coordinates` has no effect.
    """
    _check_dense(x)
    if format is not None:
        if len(format) != x.ndim or format.rfind("B") != 0 or format.count("C") != 1:
            raise ValueError(f"format must name {x.ndim} axes, B first and one of them C, not {format!r}")
        x = x.movedim(format.index("C"), 1)
    if device is not None:
        x = x.to(device)
    if not x.is_floating_point() or not x.numel():
        cells = (x != 0).any(1).nonzero()
        return SparseTensor(x.movedim(1, -1)[cells.unbind(1)], cells.int())
    dims = x.ndim - 2
    manager = manager_for(dims, None, None)
    store = manager._store
    if store.dims != dims:
        raise ValueError(f"the array has {dims} spatial axes, but the shared manager has {store.dims}")
    x = x.contiguous()
    grid = DenseGrid(x.shape[0], tuple(x.shape[2:]), (0,) * dims, (1,) * dims)
    voxels = store.occupied(x, grid)
    return SparseTensor._on(from_dense(x, voxels, grid), voxels, manager)


def to_sparse_all(dense_tensor: torch.Tensor, coordinates: torch.Tensor | None = None) -> SparseTensor:
    """Every cell of an array [B, C, X1..XD], at `coordinates` or else at `dense_coordinates()`."""
    _check_dense(dense_tensor)
    if coordinates is None:
        coordinates = _cells(dense_tensor.shape, dense_tensor.device)
    return SparseTensor(dense_tensor.movedim(1, -1).flatten(0, -2), coordinates, device=dense_tensor.device)


class MinkowskiToSparseTensor(MinkowskiModuleBase):
    """Quantises a field, or converts an array: by `to_sparse` if `remove_zeros`, else `to_sparse_all`."""

    def __init__(self, remove_zeros: bool = True, coordinates: torch.Tensor | None = None) -> None:
        super().__init__()
        self.remove_zeros = remove_zeros
        self.coordinates = coordinates

    def forward(self, input: TensorField | torch.Tensor) -> SparseTensor:
        if isinstance(input, torch.Tensor):
            return to_sparse(input) if self.remove_zeros else to_sparse_all(input, self.coordinates)
        if not isinstance(input, TensorField):
            raise TypeError(
                f"{type(self).__name__} takes a TensorField or a torch.Tensor, not a {type(input).__name__}"
            )
        return input.sparse()


class MinkowskiToDenseTensor(MinkowskiModuleBase):
    """The array [B, C, X1..XD] of `SparseTensor.dense()`."""

    def __init__(self, shape: torch.Size | None = None) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, input: SparseTensor) -> torch.Tensor:
        if not isinstance(input, SparseTensor):
            raise TypeError(f"{type(self).__name__} takes a SparseTensor, not a {type(input).__name__}")
        return input.dense(self.shape)[0]


class MinkowskiToFeature(MinkowskiModuleBase):
    """The feature matrix."""

    def forward(self, x: Tensor[Any]) -> torch.Tensor:
        return features_of(x, self)
