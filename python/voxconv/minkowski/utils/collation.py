"""Joining samples into a batch."""

import logging
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch

from ._arrays import Array, Device, as_cells, as_torch, check_array, check_matrix

__all__ = ["SparseCollation", "batch_sparse_collate", "batched_coordinates", "sparse_collate"]


def _check_samples(samples: object, name: str, count: int | None = None) -> None:
    if not isinstance(samples, Sequence):
        raise TypeError(
            f"{name} must be a list with an entry for each sample, not a {type(samples).__name__}"
        )
    if not samples:
        raise ValueError(f"{name} has no samples; a sample may have no points")
    if count not in (None, len(samples)):
        raise ValueError(f"{name} has {len(samples)} samples, but coords has {count}")


def batched_coordinates(
    coords: Sequence[Array], dtype: torch.dtype = torch.int32, device: Device | None = None
) -> torch.Tensor:
    """[N, 1 + D] from each sample's [n, D], with its index first; on the CPU unless `device` is given.

    `dtype` is int32, which rounds down, or float32.
    """
    _check_samples(coords, "coords")
    if dtype not in (torch.int32, torch.float32):
        raise ValueError(f"dtype must be torch.int32 or torch.float32, not {dtype}")
    for sample in coords:
        check_matrix(sample, "a sample's coordinates")
    widths = sorted({sample.shape[1] for sample in coords})
    if len(widths) > 1:
        raise ValueError(f"the samples' coordinates must have one number of columns, not {widths}")
    shape = (sum(map(len, coords)), 1 + widths[0])
    batch = torch.empty(shape, dtype=dtype, device="cpu" if device is None else device)
    start = 0
    for index, sample in enumerate(coords):
        rows = slice(start, start + len(sample))
        batch[rows, 0] = index
        batch[rows, 1:] = as_cells(sample) if dtype == torch.int32 else as_torch(sample)
        start = rows.stop
    return batch


def sparse_collate(
    coords: Sequence[Array],
    feats: Sequence[Array],
    labels: Sequence[Any] | None = None,
    dtype: torch.dtype = torch.int32,
    device: Device | None = None,
) -> tuple[Any, ...]:
    """The `batched_coordinates`, the joined features and, if given, the labels: joined if they are arrays.

    `device` is for the coordinates alone, and defaults to that of the first sample's.
    """
    _check_samples(coords, "coords")
    _check_samples(feats, "feats", len(coords))
    if device is None and isinstance(coords[0], torch.Tensor):
        device = coords[0].device
    coordinates = batched_coordinates(coords, dtype, device)
    for index, (points, features) in enumerate(zip(coords, feats, strict=True)):
        check_array(features, "a sample's features")
        if features.shape[:1] != points.shape[:1]:
            raise ValueError(f"sample {index} has {len(points)} points, but features {list(features.shape)}")
    batch = coordinates, torch.cat([as_torch(features) for features in feats])
    if labels is None:
        return batch
    _check_samples(labels, "labels", len(coords))
    if all(isinstance(label, np.ndarray | torch.Tensor) for label in labels):
        return *batch, torch.cat([torch.atleast_1d(as_torch(label)) for label in labels])
    return *batch, list(labels)


def batch_sparse_collate(
    data: Iterable[Sequence[Any]], dtype: torch.dtype = torch.int32, device: Device | None = None
) -> tuple[Any, ...]:
    """A DataLoader's `collate_fn` for samples (coordinates, features) or (coordinates, features, labels)."""
    samples = list(data)
    _check_samples(samples, "the batch")
    if {len(sample) for sample in samples} not in ({2}, {3}):
        raise ValueError("the samples must all be (coordinates, features) or (coordinates, features, labels)")
    coords, feats, *labels = zip(*samples, strict=True)
    return sparse_collate(coords, feats, labels[0] if labels else None, dtype, device)


class SparseCollation:
    """`batch_sparse_collate` of as many leading samples as fit in `limit_numpoints`, if that is positive."""

    def __init__(
        self, limit_numpoints: int = -1, dtype: torch.dtype = torch.int32, device: Device | None = None
    ) -> None:
        self.limit_numpoints = limit_numpoints
        self.dtype = dtype
        self.device = device

    def __call__(self, list_data: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
        totals = list(accumulate(len(sample[0]) for sample in list_data))
        kept = bisect_right(totals, self.limit_numpoints) if self.limit_numpoints > 0 else len(totals)
        if kept < len(totals):
            logging.getLogger(__name__).warning(
                "%d points exceed the limit of %d; keeping %d of %d samples",
                *(totals[-1], self.limit_numpoints, kept, len(totals)),
            )
        batch = batch_sparse_collate(list_data[: max(kept, 1)], self.dtype, self.device)
        return batch if kept else tuple(part[:0] for part in batch)
