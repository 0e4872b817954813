"""Quantising and collating, for data loaders."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from ._tensor import AnyTensor, SparseTensorBase

Array: TypeAlias = "np.ndarray[Any, Any]"


def ravel_hash(x: Array) -> Array:
    """Numbers the rows of whole numbers by their place in the least box around them, last axis fastest."""
    if not len(x):
        return np.zeros(0, np.uint64)
    shifted = x.astype(np.int64) - x.min(0).astype(np.int64)
    return np.ravel_multi_index(tuple(shifted.T), shifted.max(0) + 1).astype(np.uint64)


def quantize(coords: Any, voxel_size: Any, from_zero: bool, return_index: bool, return_inverse: bool) -> Any:
    """The sorted voxels, each with its first point. `from_zero` moves their least corner to 0."""
    cells = np.floor(np.asarray(coords) / np.broadcast_to(np.array(voxel_size), 3))
    if not (np.abs(cells) < 2**31).all():
        raise ValueError("the coordinates over voxel_size must be finite and fit in int32")
    cells = cells.astype(np.int32)
    if from_zero and len(cells):
        cells -= cells.min(0)
    order = np.lexsort(cells.T[::-1])
    is_first = np.ones(len(order), bool)
    is_first[1:] = (cells[order[1:]] != cells[order[:-1]]).any(1)
    firsts, inverse = order[is_first], np.empty_like(order)
    inverse[order] = is_first.cumsum() - 1
    results = [cells[firsts], *[firsts] * return_index, *[inverse] * return_inverse]
    return results if results[1:] else results[0]


def _as_tensor(values: Any) -> Tensor:
    return torch.from_numpy(np.array(values, order="C")) if isinstance(values, np.ndarray) else values


def sparse_collate(inputs: Sequence[AnyTensor]) -> AnyTensor:
    """One batch of tensors whose coordinates are [N, 3]."""
    if len(strides := {input.stride for input in inputs}) != 1:
        raise ValueError(f"a batch needs tensors of one stride, not of {sorted(strides)}")
    rows = []
    for item, input in enumerate(inputs):
        coords = _as_tensor(input.coords)
        batch = torch.full((len(coords), 1), item, dtype=torch.int32, device=coords.device)
        rows.append(torch.cat((coords, batch) if input._SPELLING.batch_last else (batch, coords), 1))
    return inputs[0]._anew(torch.cat([_as_tensor(input.feats) for input in inputs]), torch.cat(rows))


def _collated(values: list[Any]) -> Any:
    if isinstance(values[0], SparseTensorBase):
        return sparse_collate(values)
    if isinstance(values[0], np.ndarray | Tensor):
        return torch.stack(list(map(_as_tensor, values)))
    return sparse_collate_fn(values)


def sparse_collate_fn(inputs: list[Any]) -> Any:
    """Collates dictionaries by key: it stacks arrays, batches sparse tensors, and lists all else."""
    if not isinstance(inputs[0], dict):
        return inputs
    return {key: _collated([input[key] for input in inputs]) for key in inputs[0]}
