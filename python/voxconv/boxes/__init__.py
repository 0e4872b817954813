"""Boxes for detectors, on the CPU and the GPU, with mmcv's and OpenPCDet's names. See docs/boxes.md."""

from .._core.boxes import Detections
from .._core.compiling import run_uncompiled as _run_uncompiled
from ._decoder import CenterDecoder
from ._nms import (
    batched_nms,
    circle_nms,
    nms,
    nms3d,
    nms3d_normal,
    nms_gpu,
    nms_normal_gpu,
    nms_rotated,
    soft_nms,
)
from ._overlap import (
    box_iou_rotated,
    boxes_aligned_iou3d_gpu,
    boxes_bev_iou_cpu,
    boxes_iou3d,
    boxes_iou3d_gpu,
    boxes_iou_bev,
    boxes_overlap_bev,
    boxes_overlap_bev_gpu,
    paired_boxes_iou3d_gpu,
    points_in_boxes_all,
    points_in_boxes_cpu,
    points_in_boxes_part,
)
from ._voxelization import Voxelization, voxelization

__all__ = [
    "CenterDecoder",
    "Detections",
    "Voxelization",
    "batched_nms",
    "box_iou_rotated",
    "boxes_aligned_iou3d_gpu",
    "boxes_bev_iou_cpu",
    "boxes_iou3d",
    "boxes_iou3d_gpu",
    "boxes_iou_bev",
    "boxes_overlap_bev",
    "boxes_overlap_bev_gpu",
    "circle_nms",
    "nms",
    "nms3d",
    "nms3d_normal",
    "nms_gpu",
    "nms_normal_gpu",
    "nms_rotated",
    "paired_boxes_iou3d_gpu",
    "points_in_boxes_all",
    "points_in_boxes_cpu",
    "points_in_boxes_part",
    "soft_nms",
    "voxelization",
]

_run_uncompiled(__name__)
