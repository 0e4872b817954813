"""The library's operators on boxes. None has a gradient. See docs/boxes.md."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from .. import _native
from .building import building
from .context import DTYPES, context_for
from .integers import as_int32
from .observed import observed, refuse_tracing

_INT32 = DTYPES.index(torch.int32)
_SCORE, _CLASS, _EXTRAS = 7, 8, 9
_VALUES = 8  # that a centre head has in each cell, without its extras


class BoxKind(IntEnum):
    """A vxc_box_kind."""

    UPRIGHT = 0
    ROTATED = 1
    SOLID = 2
    GROUND = 3
    CENTER = 4


class Overlap(IntEnum):
    """A vxc_overlap."""

    IOU = 0
    IOF = 1
    INTERSECTION = 2


class Decay(IntEnum):
    """A vxc_decay."""

    NAIVE = 0
    LINEAR = 1
    GAUSSIAN = 2


class Suppression(NamedTuple):
    """A vxc_nms_options."""

    kind: BoxKind
    threshold: float
    min_score: float = -float("inf")
    max_candidates: int = 0
    max_kept: int = 0


class Decoder(NamedTuple):
    """A vxc_center_decoder."""

    classes: Sequence[int]
    threshold: Sequence[float]
    kind: int
    by_class: bool
    sine_first: bool
    x_first: bool
    cell_size: Sequence[float]
    origin: Sequence[float]
    lower: Sequence[float]
    upper: Sequence[float]
    min_score: float
    max_candidates: int
    max_kept: int

    def box_columns(self, value_channels: int) -> int:
        return _EXTRAS + value_channels // len(self.classes) - _VALUES


class Detections(NamedTuple):
    """The boxes of a batch, item after item. An item's come head by head, each by falling score."""

    values: Tensor
    """[N, 9 + E]: x, y, z, length, width, height, yaw, score, class, and extras such as a velocity."""
    batch: Tensor
    """int64 [N]: each box's batch item."""

    @property
    def boxes(self) -> Tensor:
        """[N, 7 + E], as OpenPCDet has them."""
        return torch.cat((self.values[:, :_SCORE], self.values[:, _EXTRAS:]), 1)

    @property
    def scores(self) -> Tensor:
        return self.values[:, _SCORE]

    @property
    def labels(self) -> Tensor:
        """int64 [N], from 0."""
        return self.values[:, _CLASS].long()


@observed
@building("box_overlap")
def box_overlap(
    kind: BoxKind, overlap: Overlap, a: Tensor, b: Tensor, paired: bool, dtype: torch.dtype
) -> Tensor:
    """[N, M], or if `paired` [N]."""
    refuse_tracing()
    out = torch.empty((len(a),) if paired else (len(a), len(b)), dtype=dtype, device=a.device)
    (_native.box_overlap_paired if paired else _native.box_overlap)(
        context_for(a.device), kind, overlap, a, b, out
    )
    return out


@observed
@building("points_in_boxes")
def points_in_boxes(kind: BoxKind, points: Tensor, boxes: Tensor, all_boxes: bool) -> Tensor:
    """int32 [B, N] with the first box of each point or -1, or uint8 [B, N, M] for `all_boxes`."""
    refuse_tracing()
    shape = (*points.shape[:2], boxes.shape[1]) if all_boxes else points.shape[:2]
    out = torch.empty(shape, dtype=torch.uint8 if all_boxes else torch.int32, device=points.device)
    for item in zip(points, boxes, out, strict=True):
        _native.points_in_boxes(context_for(points.device), kind, *item)
    return out


@observed
@building("nms")
def nms(
    boxes: Tensor,
    scores: Tensor,
    classes: Tensor | None,
    options: Suppression,
    shown: Tensor | None = None,
    decay: tuple[Decay, float] | None = None,
) -> tuple[Tensor, Tensor | None]:
    """The survivors' indices, and if there is `shown` their rows of that, each followed by its score.

    With a `decay` and its sigma this is soft NMS.
    """
    refuse_tracing()
    device, rows = boxes.device, boxes.shape[0]
    rows = min(rows, options.max_kept or rows)
    indices, out = torch.empty(rows, dtype=torch.int64, device=device), None
    if shown is not None:
        dtype = shown.dtype if shown.dtype is scores.dtype else torch.promote_types(shown.dtype, scores.dtype)
        out = torch.empty((rows, shown.shape[1] + 1), dtype=dtype, device=device)
    method, sigma = decay or (Decay.NAIVE, 0.0)
    count = _native.nms(
        context_for(device),
        boxes,
        scores,
        None if classes is None else as_int32(classes, "classes"),
        *options,
        method,
        sigma,
        scores.new_empty(scores.shape) if decay else None,
        (indices.data_ptr(), rows, 2, 2, _INT32),
        shown,
        out,
    )
    return indices[:count], None if out is None else out[:count]


@observed
@building("decode_centers")
def decode_centers(logits: Tensor, values: Tensor, decoder: Decoder) -> Detections:
    """Both maps are [B, C, H, W]."""
    refuse_tracing()
    heads, device = len(decoder.classes), logits.device
    shape = len(logits) * heads * decoder.max_kept, decoder.box_columns(values.shape[1])
    boxes = torch.empty(shape, dtype=torch.promote_types(values.dtype, torch.float32), device=device)
    cells = (maps.detach().movedim(1, -1) for maps in (logits, values))
    kept = _native.decode_centers(
        context_for(device), decoder, logits.shape[2:], next(cells), next(cells), boxes
    )
    batch = torch.empty(_native.coords_count(kept), dtype=torch.int32, device=device)
    _native.coords_read(kept, batch)
    return Detections(boxes[: len(batch)], batch.long())
