"""The overlap of boxes, and the points in them. No result has a gradient."""

from typing import Any

import torch
from torch import Tensor

from .._core.boxes import BoxKind, Overlap, box_overlap, points_in_boxes
from ._arguments import as_boxes, as_floats, turned

_MODES = {"iou": Overlap.IOU, "iof": Overlap.IOF}


def _measure(kind: BoxKind, overlap: Overlap, a: Tensor, b: Tensor, paired: bool) -> Tensor:
    if paired and len(a) != len(b):
        raise ValueError(f"pairs need equally many boxes, not {len(a)} and {len(b)}")
    return box_overlap(kind, overlap, a, b, paired, torch.promote_types(a.dtype, b.dtype))


def _of_3d(kind: BoxKind, overlap: Overlap, boxes_a: Any, boxes_b: Any, paired: bool = False) -> Tensor:
    return _measure(kind, overlap, as_boxes("boxes_a", boxes_a, 7), as_boxes("boxes_b", boxes_b, 7), paired)


def box_iou_rotated(
    bboxes1: Tensor, bboxes2: Tensor, mode: str = "iou", aligned: bool = False, clockwise: bool = True
) -> Tensor:
    """[N, M], or if `aligned` [N], for boxes (x, y, w, h, angle). "iof" divides by the area of the first."""
    if mode not in _MODES:
        raise ValueError(f"mode must be 'iou' or 'iof', not {mode!r}")
    a, b = (
        turned(as_boxes("bboxes1", bboxes1, 5), clockwise),
        turned(as_boxes("bboxes2", bboxes2, 5), clockwise),
    )
    return _measure(BoxKind.ROTATED, _MODES[mode], a, b, aligned)


def boxes_iou3d(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    """[N, M], of the volumes of boxes (x, y, z, dx, dy, dz, yaw) around their centres."""
    return _of_3d(BoxKind.SOLID, Overlap.IOU, boxes_a, boxes_b)


boxes_iou3d_gpu = boxes_iou3d


def paired_boxes_iou3d_gpu(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    """[N]: the diagonal of `boxes_iou3d()`."""
    return _of_3d(BoxKind.SOLID, Overlap.IOU, boxes_a, boxes_b, paired=True)


def boxes_aligned_iou3d_gpu(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    """The same as [N, 1]."""
    return paired_boxes_iou3d_gpu(boxes_a, boxes_b)[:, None]


def boxes_overlap_bev(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    """[N, M]: the area that 3D boxes share when seen from above."""
    return _of_3d(BoxKind.GROUND, Overlap.INTERSECTION, boxes_a, boxes_b)


def boxes_overlap_bev_gpu(boxes_a: Tensor, boxes_b: Tensor, out: Tensor) -> None:
    """The same into `out`, as OpenPCDet's extension has it."""
    out.copy_(boxes_overlap_bev(boxes_a, boxes_b))


def boxes_iou_bev(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    """[N, M]: the IoU of 3D boxes that are seen from above."""
    return _of_3d(BoxKind.GROUND, Overlap.IOU, boxes_a, boxes_b)


def boxes_bev_iou_cpu(boxes_a: Any, boxes_b: Any) -> Any:
    """The same, and a NumPy array if `boxes_b` is one."""
    iou = boxes_iou_bev(boxes_a, boxes_b)
    return iou if isinstance(boxes_b, Tensor) else iou.numpy()


def _holders(points: Any, boxes: Any, all_boxes: bool) -> Tensor:
    points, boxes = as_floats("points", points), as_floats("boxes", boxes)
    if points.shape[2:] != (3,) or boxes.shape[2:] != (7,) or len(points) != len(boxes):
        shapes = f"{list(points.shape)} and {list(boxes.shape)}"
        raise ValueError(f"points and boxes must be [B, N, 3] and [B, M, 7], not {shapes}")
    centred = boxes.detach().to(torch.float64, copy=True)
    bottom, height = centred[..., 2].clone(), centred[..., 5].abs()
    centre = centred[..., 2] = bottom + height / 2
    centred[..., 5] = 2 * torch.maximum(centre - bottom, bottom + height - centre)  # The centre was rounded.
    return points_in_boxes(BoxKind.SOLID, points, centred, all_boxes)


def points_in_boxes_part(points: Tensor, boxes: Tensor) -> Tensor:
    """int32 [B, N]: the first box that holds each point, or -1. Here a box's z is that of its bottom."""
    return _holders(points, boxes, all_boxes=False)


def points_in_boxes_all(points: Tensor, boxes: Tensor) -> Tensor:
    """int32 [B, N, M]: 1 where the box holds the point. Here a box's z is that of its bottom."""
    return _holders(points, boxes, all_boxes=True).int()


points_in_boxes_cpu = points_in_boxes_all
