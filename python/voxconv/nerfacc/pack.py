"""Between nerfacc's two descriptions of packed samples and the library's ragged rows.

Making ragged rows from a tensor waits for the GPU. So the latest tensors that were made from rows are
remembered for as long as they are unchanged. On a GPU only their version can show that.
"""

from collections import deque
from typing import NamedTuple
from weakref import ref

import torch
from torch import Tensor

from .._core.context import context_for
from .._core.ragged import RaggedRows


class _Known(NamedTuple):
    tensor: ref[Tensor]
    state: tuple[int, int, int]
    copy: Tensor | None
    rows: RaggedRows


_known: deque[_Known] = deque(maxlen=8)


def _state_of(tensor: Tensor) -> tuple[int, int, int]:
    return tensor._version, tensor.data_ptr(), id(context_for(tensor.device))


def _remember(tensor: Tensor, rows: RaggedRows) -> Tensor:
    if not tensor.is_inference():  # which has no version to show a change
        _known.appendleft(
            _Known(ref(tensor), _state_of(tensor), tensor.clone() if tensor.is_cpu else None, rows)
        )
    return tensor


def known_rows(tensor: Tensor, n_rays: int | None) -> RaggedRows | None:
    for entry in tuple(_known):
        if (
            entry.tensor() is tensor
            and entry.state == _state_of(tensor)
            and n_rays in (None, entry.rows.segments)
            and (entry.copy is None or entry.copy.equal(tensor))
        ):
            return entry.rows
    return None


def indices_of(rows: RaggedRows) -> Tensor:
    return _remember(rows.segment_of_rows().long(), rows)


def info_of(rows: RaggedRows, dtype: torch.dtype = torch.int64) -> Tensor:
    starts = rows.starts().to(dtype)
    return _remember(torch.stack((starts[:-1], starts.diff()), dim=1), rows)


def _rows_from_indices(indices: Tensor, n_rays: int | None) -> RaggedRows:
    if indices.ndim != 1 or indices.is_floating_point():
        raise ValueError(
            f"ray_indices must be a vector of integers, not {indices.dtype} {list(indices.shape)}"
        )
    first, last, descends = 0, -1, 0
    if len(indices):
        first, last, descends = torch.stack(
            (indices[0], indices[-1], (indices[1:] < indices[:-1]).any())
        ).tolist()
    if descends:
        raise ValueError("ray_indices must be sorted, so that each ray's samples are together")
    rays = last + 1 if n_rays is None else int(n_rays)
    if first < 0 or last >= rays:
        raise ValueError(f"ray_indices must lie in [0, {rays}), but span {first} to {last}")
    borders = torch.arange(rays + 1, device=indices.device)
    return RaggedRows.of_lengths(torch.searchsorted(indices.long().contiguous(), borders).diff())


def _rows_from_info(info: Tensor) -> RaggedRows:
    if info.ndim != 2 or info.shape[1] != 2:
        raise ValueError(f"packed_info must be [rays, 2], not {list(info.shape)}")
    starts, counts = info.unbind(1)
    rows = RaggedRows.of_lengths(counts)
    if ((starts != rows.starts()[:-1]) & (counts > 0)).any():
        raise ValueError("in packed_info, each ray's samples must start where those of the ray before end")
    return rows


def rows_of(
    packed_info: Tensor | None, ray_indices: Tensor | None, n_rays: int | None = None
) -> RaggedRows | None:
    """None for batched samples, which have neither description."""
    given = ray_indices if packed_info is None else packed_info
    if given is None:
        return None
    rows = known_rows(given, n_rays if packed_info is None else None)
    if rows is None:
        rows = _rows_from_indices(given, n_rays) if packed_info is None else _rows_from_info(given)
    return rows


def pack_info(ray_indices: Tensor, n_rays: int | None = None) -> Tensor:
    """[rays, 2]: the first sample of each ray and their number. Without `n_rays`, the last index decides."""
    if n_rays is None and ray_indices.ndim == 1:
        n_rays = int(ray_indices[-1]) + 1 if len(ray_indices) else 0
    rows = rows_of(None, ray_indices, n_rays)
    assert rows is not None
    return info_of(rows, ray_indices.dtype)
