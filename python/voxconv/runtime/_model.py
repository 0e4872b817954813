"""A model file, and the plan that grows to fit its frames."""

import os
import re
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from ._arrays import CPU, Array, DeviceArray, Memory, View, as_int32, fetched
from ._ground import HEIGHT, with_heights

_PRECISIONS = {"fp32": 0, "fp64": 1, "fp16": 2, "bf16": 3, "tf32": 0}  # vxc_dtype
_PER_POINT, _PER_VOXEL, _PER_BATCH_ITEM, _DENSE, _PER_BOX = range(5)
_MARGIN = 0.25


class Output(NamedTuple):
    """One result of a frame, in host memory."""

    values: Array
    """[rows, C], with a row for each point, voxel, batch item or box. A dense output is [B, C, X1..XD]."""
    voxels: "Array | None"
    """If the rows are voxels, int32 [rows, 1 + D]: the batch item and the coordinates of each."""
    kept: "Array | None"
    """If the rows are points, bool [rows]. A point that was dropped, or is in no output voxel, has zeros."""
    batch: "Array | None" = None
    """If the rows are boxes, int32 [rows]: the batch item of each."""


class Dropped(NamedTuple):
    """What a frame left out of the model's input. No point is counted twice."""

    non_finite: int
    cropped: int
    voxels: int
    """Those past the model's `max_voxels`."""
    points_of_voxels: int
    surplus_points: int
    """Those past its `max_points_per_voxel`."""


class Results(dict[str, Output]):
    """The outputs of a frame, by name."""

    dropped: Dropped


def _ordinal(device: str) -> int:
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    return CPU if device == "cpu" else int(device.partition(":")[2] or 0)


def _open(device: str) -> Memory:
    try:
        return Memory(_ordinal("cuda" if device == "auto" else device))
    except _native.Error as error:
        if device != "auto" or error.status != "VXC_ERR_NO_DEVICE":
            raise
    return Memory(CPU)


class Model:
    """What `load()` gives. Threads may share one, and then take turns."""

    def __init__(self, path: str | os.PathLike[str], device: str, precision: str, per_voxel: bool) -> None:
        if precision not in _PRECISIONS:
            raise ValueError(f"precision must be one of {', '.join(_PRECISIONS)}, not {precision!r}")
        self._handle = _native.model_load(os.fsencode(path))
        self._memory = _open(device)
        self._settings = _PRECISIONS[precision], precision == "tf32", bool(per_voxel)
        self._dtype = np.float64 if precision == "fp64" else np.float32
        self._outputs = _native.model_get_outputs(self._handle)
        self._lock = threading.Lock()
        self._plan: _native.Plan | None = None
        self._batch_size = 1
        self._capacities = [0]  # by stage

        described = _native.model_get_input(self._handle)
        _, grid, _, features, _, classes, axes, unit, _, stride, *caps, codes, ground_cell = described
        self.device: str = "cpu" if self._memory.device == CPU else f"cuda:{self._memory.device}"
        self.axes: tuple[str, ...] = axes
        self.features: tuple[str, ...] = features
        self.classes: tuple[str, ...] = classes
        self.outputs: tuple[str, ...] = tuple(output[0] for output in self._outputs)
        self.voxel_size: tuple[float, ...] = tuple(grid[0])
        self.origin: tuple[float, ...] = tuple(grid[1])
        self.tensor_stride: tuple[int, ...] = tuple(stride)
        self.unit: float | None = unit or None
        self.max_points_per_voxel: int | None = caps[0] or None
        self.max_voxels: int | None = caps[1] or None
        self.class_codes: tuple[int, ...] = codes
        self.ground_cell: float | None = ground_cell or None

    def run(
        self, points: Any, columns: str | Sequence[str] | None = None, *, batch: Any = None, top_k: Any = None
    ) -> Results:
        """Runs the model on a structured array [N], or on a matrix [N, C] whose `columns` are named.

        By default the columns are the model's axes, and then "column3", "column4" and so on by their place.
        `batch` [N] gives each point's batch item. `top_k` [batch size, stages] replaces each top-k node's k.
        """
        with self._lock:
            cloud = self._memory.take("points", points)
            names = self._column_names(cloud, columns)
            count = cloud.shape[0]
            items = None if batch is None else as_int32("batch", batch).reshape(-1, 1)
            if self.ground_cell and HEIGHT not in (names or cloud.dtype.names or ()):
                cloud, names = (
                    self._memory.take("points", with_heights(points, names, items, self.ground_cell)),
                    (),
                )
            fields = tuple(cloud.fields(names))
            batch_size = 1 if items is None else int(items.max(initial=0)) + 1
            view = None if items is None else self._memory.take("batch", items).view("batch")
            buffer = cloud.address, cloud.bytes, count, fields
            return self._run((None, None, buffer, None, view), count, batch_size, top_k)

    def run_voxels(self, coordinates: Any, features: Any, *, top_k: Any = None) -> Results:
        """Runs it on integer `coordinates` [N, 1 + D], batch index first, and their `features` [N, C]."""
        with self._lock:
            rows = as_int32("coordinates", coordinates)
            voxels = self._memory.take("coordinates", rows).view("coordinates")
            if rows.shape[1] == 1 + len(self.axes) and (rows[:, 1:] % self.tensor_stride).any():
                raise ValueError(f"coordinates must be multiples of the tensor stride {self.tensor_stride}")
            values = self._memory.take("features", features)
            batch_size = int(rows[:, :1].max(initial=0)) + 1
            return self._run(
                (None, voxels, None, values.view("features"), None), len(rows), batch_size, top_k
            )

    def _column_names(self, cloud: DeviceArray, columns: str | Sequence[str] | None) -> Sequence[str]:
        if cloud.dtype.fields and len(cloud.shape) == 1 and columns is None:
            return ()
        if cloud.dtype.fields or len(cloud.shape) != 2:
            raise ValueError(
                "points must be a matrix, or a structured array with one axis and no columns, not "
                f"{cloud.dtype} {list(cloud.shape)}"
            )
        width = cloud.shape[1]
        if columns is None:
            return [*self.axes, *(f"column{index}" for index in range(len(self.axes), width))][:width]
        names = [name.strip() for name in columns.split(",")] if isinstance(columns, str) else columns
        if len(names) != width:
            raise ValueError(f"columns has {len(names)} names, but the points have {width} columns")
        return names

    def _top_k(self, given: Any, batch_size: int, planned: int) -> View | None:
        """The plan may have more batch items than the frame."""
        if given is None:
            return None
        counts = as_int32("top_k", given)
        if counts.ndim != 2 or len(counts) != batch_size:
            raise ValueError(
                f"top_k must have a row for each of the {batch_size} batch items, not {counts.shape}"
            )
        padded = np.pad(counts, ((0, planned - batch_size), (0, 0)))
        return self._memory.take("top_k", padded).view("top_k")

    def _fit(self, inputs: tuple[Any, ...], points: int, batch_size: int) -> _native.Plan:
        most = max(self._capacities[0], points + int(points * _MARGIN) + 1)
        options = most, batch_size, *self._settings, tuple(self._capacities[1:])
        self._plan = None  # Its memory goes first.
        plan = _native.plan_fit(self._memory.context, self._handle, *options, _MARGIN, *inputs)
        stages = range(_native.plan_get_info(plan)[1])
        self._plan, self._capacities = plan, [_native.plan_get_stage(plan, stage)[1] for stage in stages]
        self._batch_size = batch_size
        return plan

    def _run(self, given: tuple[Any, ...], points: int, batch_size: int, top_k: Any) -> Results:
        if batch_size > self._batch_size or points > self._capacities[0]:
            self._plan = None
        planned = max(batch_size, self._batch_size)
        inputs = *given, self._top_k(top_k, batch_size, planned)
        if self._plan is not None:
            try:
                return self._run_frame(self._plan, inputs, points, batch_size)
            except _native.Error as error:
                if error.status != "VXC_ERR_OVERFLOW":
                    raise
        return self._run_frame(self._fit(inputs, points, planned), inputs, points, batch_size)

    def _run_frame(self, plan: _native.Plan, inputs: Any, points: int, batch_size: int) -> Results:
        infos = [_native.plan_get_output(plan, index) for index in range(len(self._outputs))]
        rooms, views = [], []
        for index, (_, capacity, channels, kind, _) in enumerate(infos):
            rows = points if kind == _PER_POINT else capacity
            out = self._memory.empty(f"out {index}", (rows, channels), self._dtype)
            width = {_PER_POINT: 1, _PER_VOXEL: 1 + len(self.axes), _PER_BOX: 1}.get(kind, 0)
            places = self._memory.empty(f"places {index}", (rows, width), np.int32)
            rooms.append((out, places))
            view = places.view("places") if width else None
            voxels, targets = (None, view) if kind == _PER_POINT else (view, None)
            views.append((out.view("out"), voxels, targets))
        points_view, coordinates, buffer, features, batch, top_k = inputs
        _native.plan_run(plan, points_view, coordinates, buffer, features, batch, top_k, tuple(views))
        _native.plan_wait(plan)

        results = Results()
        results.dropped = Dropped(*_native.plan_get_dropped(plan))
        for (name, _, _, kind, stage), (out, places), described in zip(
            infos, rooms, self._outputs, strict=True
        ):
            if kind == _PER_POINT:
                results[name] = Output(fetched(out, points), None, fetched(places, points)[:, 0] >= 0)
            elif kind == _PER_VOXEL:
                rows = _native.plan_get_stage(plan, stage)[2]
                results[name] = Output(fetched(out, rows), fetched(places, rows), None)
            elif kind == _PER_BOX:  # The plan's further batch items have no voxels, and so no boxes.
                rows = _native.plan_get_stage(plan, stage)[2]
                results[name] = Output(fetched(out, rows), None, None, fetched(places, rows)[:, 0])
            else:
                channels, extent = described[-1], filter(None, described[3])
                values = fetched(out, batch_size * (channels if kind == _DENSE else 1))
                results[name] = Output(values.reshape(batch_size, channels, *extent), None, None)
        return results


def load(
    path: str | os.PathLike[str], *, device: str = "auto", precision: str = "fp32", per_voxel: bool = False
) -> Model:
    """Reads a model file.

    `device` is "cpu", "cuda", "cuda:N", or "auto" for the first GPU if it is usable; the model's `device`
    says which. `precision` is "fp32", "tf32", "fp16", "bf16" or "fp64". With `per_voxel`, each output that is
    on voxels has a row for each of those, and not for each point.
    """
    return Model(path, device, precision, per_voxel)
