"""Checks of the boxes and scores that callers give."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


def as_floats(name: str, value: Any) -> Tensor:
    """Whole numbers are widened to double, in which they are exact."""
    if not isinstance(value, Tensor):
        if not isinstance(value, np.ndarray):
            raise TypeError(f"{name} must be a tensor or a NumPy array, not a {type(value).__name__}")
        value = torch.from_numpy(value.astype(value.dtype.newbyteorder("="), order="C"))
    return value if value.is_floating_point() or value.is_complex() else value.double()


def as_boxes(name: str, value: Any, columns: int) -> Tensor:
    boxes = as_floats(name, value)
    if boxes.shape[1:] == (columns,):
        return boxes
    if boxes.shape[:1] != (0,):
        raise ValueError(f"{name} must be [N, {columns}], not {list(boxes.shape)}")
    return boxes.reshape(0, columns)


def for_each_box(name: str, values: Tensor, boxes: Tensor) -> Tensor:
    shape, rows = values.shape, boxes.shape[0]
    if shape != (rows,) and shape != (rows, 1):
        raise ValueError(f"{name} must have one value for each of the {rows} boxes, but is {list(shape)}")
    return values


def turned(boxes: Tensor, clockwise: bool) -> Tensor:
    """mmcv calls our angles clockwise, since y points down in an image."""
    return boxes if clockwise else torch.cat((boxes[:, :4], -boxes[:, 4:]), 1)
