"""Keeping one point of each voxel."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import torch

from ..._core.context import serial_after_fork
from ..._core.sets import distinct_rows
from .._common import PerAxis, convert_to_int_list
from .._manager import CoordinateManager
from ._arrays import Array, Device, as_cells, as_torch, check_array, check_matrix
from ._hashes import fnv_hash_vec, ravel_hash_vec

__all__ = [
    "convert_to_int_list",
    "fnv_hash_vec",
    "quantize",
    "quantize_label",
    "ravel_hash_vec",
    "sparse_quantize",
    "unique_coordinate_map",
]


def _check_points(coordinates: Array) -> None:
    check_matrix(coordinates, "coordinates")
    if not coordinates.shape[1]:
        raise ValueError("coordinates must have at least one column")


def _like(coordinates: Array, results: Sequence[torch.Tensor]) -> list[Any]:
    """For NumPy's coordinates, int32 arrays."""
    return [result.int().numpy() if isinstance(coordinates, np.ndarray) else result for result in results]


def _labelled(cells: torch.Tensor, labels: Array, ignore_label: int) -> tuple[torch.Tensor, ...]:
    check_array(labels, "labels")
    if labels.shape not in ((len(cells),), (len(cells), 1)):
        raise ValueError(f"there are {len(cells)} points, but labels of shape {list(labels.shape)}")
    given = as_torch(labels).to(cells.device, torch.int64).flatten()
    first, inverse = distinct_rows(cells)
    agreed = given[first]
    agreed[inverse[given != agreed[inverse]]] = ignore_label
    return first, inverse, agreed


def _scaled(coordinates: Array, size: Any) -> Any:
    """The quotients, in the types that MinkowskiEngine divides in: they decide the voxel at a boundary."""
    if isinstance(size, np.ndarray | torch.Tensor) and not size.ndim:
        size = size.item()
    if not isinstance(size, Real | Sequence | np.ndarray | torch.Tensor) or isinstance(size, str):
        raise TypeError(f"quantization_size must be a number, or one for each axis, not {size!r}")
    sizes = [float(size)] if isinstance(size, Real) else [float(value) for value in size]
    if not all(0 < value < math.inf for value in sizes):
        raise ValueError(f"quantization_size must be positive and finite, not {size}")
    if isinstance(size, Real):
        return coordinates if sizes == [1] else coordinates / size
    if len(sizes) != coordinates.shape[1]:
        raise ValueError(f"quantization_size has {len(sizes)} values for {coordinates.shape[1]} axes")
    if isinstance(coordinates, np.ndarray):
        return coordinates / np.asarray(size.cpu() if isinstance(size, torch.Tensor) else size)
    return coordinates / torch.tensor(sizes, dtype=torch.float32, device=coordinates.device)


@serial_after_fork()
def sparse_quantize(
    coordinates: Array,
    features: "Array | None" = None,
    labels: "Array | None" = None,
    ignore_label: int = -100,
    return_index: bool = False,
    return_inverse: bool = False,
    return_maps_only: bool = False,
    quantization_size: "float | Sequence[float] | Array | None" = None,
    device: Device = "cpu",
) -> Any:
    """Keeps the first of the points [N, D] in each voxel floor(point / quantization_size), in their order.

    Returns the int32 voxels, then those that were given or asked for of: the kept features; the labels, with
    `ignore_label` where a voxel's points disagree; the index of each kept point; each point's voxel. A single
    result comes without a tuple. `return_maps_only` leaves the index and, if asked for, the inverse.

    Features stay NumPy's or PyTorch's. Without labels the rest are PyTorch's, on `device`. With labels they
    are of the kind and on the device of `coordinates`, and `return_maps_only` has no effect.
    """
    _check_points(coordinates)
    if return_inverse and not return_index:
        raise ValueError("return_inverse needs return_index")
    if features is not None:
        check_matrix(features, "features")
        if len(features) != len(coordinates):
            raise ValueError(f"there are {len(features)} rows of features, but {len(coordinates)} points")
    cells = as_cells(coordinates if quantization_size is None else _scaled(coordinates, quantization_size))
    if labels is None:
        cells = cells.to(device)
        first, inverse = distinct_rows(cells)
        if return_maps_only:
            return (first, inverse) if return_inverse else first
        results, maps = [cells[first]], [first, inverse]
    else:
        first, inverse, agreed = _labelled(cells, labels, ignore_label)
        results, maps = _like(coordinates, (cells[first], agreed)), _like(coordinates, (first, inverse))
    if features is not None:
        index: Any = first.cpu().numpy() if isinstance(features, np.ndarray) else first.to(features.device)
        results.insert(1, features[index])
    results += maps[: bool(return_index) + bool(return_inverse)]
    return results[0] if len(results) == 1 else tuple(results)


@serial_after_fork()
def quantize(coords: Array) -> list[Any]:
    """The index and the inverse of `sparse_quantize`, of the kind of `coords`."""
    _check_points(coords)
    return _like(coords, distinct_rows(as_cells(coords)))


@serial_after_fork()
def quantize_label(coords: Array, labels: Array, ignore_label: int) -> list[Any]:
    """The index, the inverse and the labels of `sparse_quantize`, of the kind of `coords`."""
    _check_points(coords)
    return _like(coords, _labelled(as_cells(coords), labels, ignore_label))


@serial_after_fork()
def unique_coordinate_map(
    coordinates: torch.Tensor, tensor_stride: PerAxis = 1
) -> tuple[torch.Tensor, torch.Tensor]:
    """The index and the inverse that a SparseTensor at these coordinates [N, 1 + D] would have."""
    check_matrix(coordinates, "coordinates")
    return CoordinateManager(coordinates.shape[1] - 1).insert_and_map(coordinates, tensor_stride)[1]
