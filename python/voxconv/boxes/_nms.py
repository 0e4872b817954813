"""Non-maximum suppression. Indices are int64, by falling score, and a tie goes to the lower index."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from .._core.boxes import BoxKind, Decay, Suppression
from .._core.boxes import nms as suppress
from ._arguments import as_boxes, as_floats, for_each_box, turned

_METHODS = {decay.name.lower(): decay for decay in Decay}


def _scores(scores: Any, boxes: Tensor) -> Tensor:
    return for_each_box("scores", as_floats("scores", scores), boxes)


def _classes(name: str, given: Tensor | None, boxes: Tensor) -> Tensor | None:
    """Any values will do, such as labels in floating point."""
    if given is None:
        return None
    classes = for_each_box(name, torch.as_tensor(given, device=boxes.device), boxes)
    return classes.unique(return_inverse=True)[1] if classes.is_floating_point() else classes


def _widened(boxes: Tensor, offset: int) -> Tensor:
    if offset not in (0, 1):
        raise ValueError(f"offset must be 0 or 1, not {offset!r}")
    return torch.cat((boxes[:, :2].double(), boxes[:, 2:].double() + 1), 1) if offset else boxes


def _survivors(
    boxes: Tensor, compared: Tensor, scores: Tensor, classes: Tensor | None, options: Suppression
) -> tuple[Tensor, Tensor]:
    """The surviving boxes with their scores, and their indices."""
    is_recorded = (boxes.requires_grad or scores.requires_grad) and torch.is_grad_enabled()
    keep, dets = suppress(compared, scores, classes, options, None if is_recorded else boxes)
    return torch.cat((boxes[keep], scores[keep].view(-1, 1)), 1) if dets is None else dets, keep


def _as_given(given: Any, dets: Tensor, keep: Tensor) -> tuple[Any, Any]:
    return (dets, keep) if isinstance(given, Tensor) else (dets.detach().numpy(), keep.numpy())


def _nms(
    boxes: Any,
    scores: Any,
    classes: Tensor | None,
    iou_threshold: float,
    offset: int = 0,
    score_threshold: float = 0,
    max_num: int = -1,
) -> tuple[Any, Any]:
    own = as_boxes("boxes", boxes, 4)
    scores, least = _scores(scores, own), -math.inf
    if score_threshold > 0:  # As PyTorch compares: in the type of the scores.
        least = math.nextafter(
            torch.tensor(score_threshold, dtype=scores.dtype, device="cpu").item(), math.inf
        )
    options = Suppression(BoxKind.UPRIGHT, iou_threshold, least, 0, max(max_num, 0))
    return _as_given(
        boxes, *_survivors(own, _widened(own, offset), scores, _classes("idxs", classes, own), options)
    )


def nms(
    boxes: Any,
    scores: Any,
    iou_threshold: float,
    offset: int = 0,
    score_threshold: float = 0,
    max_num: int = -1,
) -> tuple[Any, Any]:
    """The surviving boxes (x1, y1, x2, y2), each followed by its score, and their indices.

    `offset` is added to each width and height. A positive `score_threshold` keeps only the scores above it,
    and a positive `max_num` only that many survivors. NumPy arrays give NumPy arrays.
    """
    return _nms(boxes, scores, None, iou_threshold, offset, score_threshold, max_num)


def _soft_nms(
    boxes: Any,
    scores: Any,
    classes: Tensor | None,
    iou_threshold: float = 0.3,
    sigma: float = 0.5,
    min_score: float = 1e-3,
    method: str = "linear",
    offset: int = 0,
) -> tuple[Any, Any]:
    if method not in _METHODS:
        raise ValueError(f"method must be one of {', '.join(map(repr, _METHODS))}, not {method!r}")
    own = as_boxes("boxes", boxes, 4)
    given = _widened(own, offset), _scores(scores, own), _classes("idxs", classes, own)
    options, decay = Suppression(BoxKind.UPRIGHT, iou_threshold, min_score), (_METHODS[method], sigma)
    keep, dets = suppress(*given, options, own, decay)
    if len(own) and not len(keep):  # mmcv keeps the best box whatever its score.
        keep, dets = suppress(*given, Suppression(BoxKind.UPRIGHT, iou_threshold, max_kept=1), own)
    assert dets is not None
    return _as_given(boxes, dets, keep)


def soft_nms(
    boxes: Any,
    scores: Any,
    iou_threshold: float = 0.3,
    sigma: float = 0.5,
    min_score: float = 1e-3,
    method: str = "linear",
    offset: int = 0,
) -> tuple[Any, Any]:
    """As `nms()`, but a kept box lowers the others' scores. `method` is "naive", "linear" or "gaussian"."""
    return _soft_nms(boxes, scores, None, iou_threshold, sigma, min_score, method, offset)


def _nms_rotated(
    dets: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float, clockwise: bool = True
) -> tuple[Tensor, Tensor]:
    boxes, options = as_boxes("dets", dets, 5), Suppression(BoxKind.ROTATED, iou_threshold)
    return _survivors(
        boxes, turned(boxes, clockwise), _scores(scores, boxes), _classes("labels", labels, boxes), options
    )


def nms_rotated(
    dets: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None = None, clockwise: bool = True
) -> tuple[Tensor, Tensor]:
    """As `nms()`, for boxes (x, y, w, h, angle). A box suppresses only those with its own label."""
    return _nms_rotated(dets, scores, labels, iou_threshold, clockwise)


_BY_CLASS: dict[object, Callable[..., tuple[Any, Any]]] = {
    key: by_class
    for plain, by_class in ((nms, _nms), (soft_nms, _soft_nms), (nms_rotated, _nms_rotated))
    for key in (plain, plain.__name__)
}


def batched_nms(
    boxes: Tensor,
    scores: Tensor,
    idxs: Tensor,
    nms_cfg: Mapping[str, Any] | None,
    class_agnostic: bool = False,
) -> tuple[Tensor, Tensor]:
    """NMS in which a box suppresses only those with its own value in `idxs`.

    `nms_cfg` has the "type", which is "nms", "soft_nms" or "nms_rotated", and that function's keywords. With
    None the boxes are only sorted.
    """
    if nms_cfg is None:
        scores, order = for_each_box("scores", scores, boxes).view(-1).sort(descending=True, stable=True)
        return torch.cat((boxes[order], scores[:, None]), 1), order
    keywords = {"iou_threshold" if key == "iou_thr" else key: value for key, value in nms_cfg.items()}
    keywords.pop("split_thr", None)  # It only chooses between two of mmcv's methods.
    kind, most = keywords.pop("type", "nms"), keywords.pop("max_num", -1)
    classes = None if keywords.pop("class_agnostic", class_agnostic) else idxs
    if kind not in _BY_CLASS:
        raise ValueError(f"nms_cfg['type'] must be 'nms', 'soft_nms' or 'nms_rotated', not {kind!r}")
    if "iou_threshold" not in keywords and _BY_CLASS[kind] is not _soft_nms:
        raise ValueError("nms_cfg needs an 'iou_threshold'")
    dets, keep = _BY_CLASS[kind](boxes, scores, classes, **keywords)
    return (dets[:most], keep[:most]) if most > 0 else (dets, keep)


def _of_3d(boxes: Tensor, scores: Tensor, threshold: float, use_yaw: bool, most: int | None = None) -> Tensor:
    own = as_boxes("boxes", boxes, 7)
    if most is not None and most <= 0:
        raise ValueError(f"pre_maxsize must be positive or None, not {most}")
    if not use_yaw:
        own = torch.nn.functional.pad(own[:, :6], (0, 1))
    return suppress(
        own, _scores(scores, own), None, Suppression(BoxKind.GROUND, threshold, max_candidates=most or 0)
    )[0]


def nms3d(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The indices of the surviving boxes (x, y, z, dx, dy, dz, yaw), by their IoU when seen from above."""
    return _of_3d(boxes, scores, iou_threshold, use_yaw=True)


def nms3d_normal(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The same with every yaw taken as 0."""
    return _of_3d(boxes, scores, iou_threshold, use_yaw=False)


def nms_gpu(
    boxes: Tensor, scores: Tensor, thresh: float, pre_maxsize: int | None = None, **kwargs: Any
) -> tuple[Tensor, None]:
    """OpenPCDet's `nms3d()`, among the `pre_maxsize` best boxes. Further keywords are ignored."""
    return _of_3d(boxes, scores, thresh, use_yaw=True, most=pre_maxsize), None


def nms_normal_gpu(boxes: Tensor, scores: Tensor, thresh: float, **kwargs: Any) -> tuple[Tensor, None]:
    """OpenPCDet's `nms3d_normal()`."""
    return _of_3d(boxes, scores, thresh, use_yaw=False), None


def circle_nms(dets: Any, thresh: float, post_max_size: int = 83) -> Any:
    """The indices of the surviving rows (x, y, score). `thresh` is a squared distance."""
    rows = as_boxes("dets", dets, 3)
    if post_max_size <= 0:
        raise ValueError(f"post_max_size must be positive, not {post_max_size}")
    keep = suppress(
        rows[:, :2], rows[:, 2], None, Suppression(BoxKind.CENTER, thresh, max_kept=post_max_size)
    )[0]
    return keep if isinstance(dets, Tensor) else keep.numpy()
