"""Heights above the local ground, the same in training and in the runtime."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _native
from ._arrays import Array, on_host

HEIGHT = "height_above_ground"


def heights_above_ground(positions: Any, cell: float) -> Array:
    """float64 [N], for x, y and z in the first columns of `positions`, in host memory.

    The ground is the lowest point of each square of side `cell`, interpolated between the squares' centres.
    Leave out noise first, as the tool does. A point that is not finite gets NaN.
    """
    given = on_host(positions)
    if given.ndim != 2 or given.shape[1] < 3:
        raise ValueError(f"positions must be [N, 3 or more], not {list(given.shape)}")
    points = np.ascontiguousarray(given[:, :3], np.float64)
    heights = np.empty(len(points))
    _native.heights_above_ground(points.ctypes.data, len(points), cell, heights.ctypes.data)
    return heights


def with_heights(points: Any, columns: Sequence[str], items: "Array | None", cell: float) -> Array:
    """The points as a structured array that has the heights too. Each batch item has a ground of its own."""
    if getattr(points, "__dlpack_device__", lambda: (1,))()[0] != 1:
        raise ValueError(
            f"points on a GPU need the column {HEIGHT!r}; heights_above_ground() computes it on the host"
        )
    given = on_host(points)
    fields = (
        dict(zip(columns, given.T, strict=True))
        if columns
        else {name: given[name] for name in given.dtype.names or ()}
    )
    if not fields.keys() >= {"x", "y", "z"}:
        raise ValueError(f"{HEIGHT!r} needs x, y and z, but the points have {', '.join(fields)}")
    if items is not None and len(items) != len(given):
        raise ValueError(f"batch has {len(items)} values for {len(given)} points")
    positions, fields[HEIGHT] = np.stack([fields[axis] for axis in "xyz"], 1), np.empty(len(given))
    for rows in [slice(None)] if items is None else (items[:, 0] == item for item in np.unique(items)):
        fields[HEIGHT][rows] = heights_above_ground(positions[rows], cell)
    return np.rec.fromarrays(
        list(fields.values()), [(name, values.dtype, values.shape[1:]) for name, values in fields.items()]
    )
