"""A plan that grows to fit its frames, with the buffers that its recorded graph uses."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _native
from .._core.model import Model, OutputRows
from .._core.plan import Inputs, Plan, Room
from .._core.sets import PointSet, ascending
from .._core.undo import outside_inference_mode
from .._export._example import Example
from ._call import Eager

_MARGIN = 0.25


class Result(NamedTuple):
    """Views of an output's buffers, which the next frame overwrites."""

    values: Tensor
    voxels: Tensor | None

    def sorted(self) -> "Result":
        assert self.voxels is not None
        order = ascending(self.voxels)
        return Result(self.values[order], self.voxels[order])


class _Recorded(NamedTuple):
    plan: Plan
    inputs: Inputs
    rooms: tuple[Room, ...]


def _buffers_for(input: Example, rows: int) -> Inputs:
    features = input.features.new_zeros((rows, input.features.shape[1]))
    if isinstance(input.rows, PointSet):
        positions, batch = input.rows.positions, input.rows.batch
        return Inputs(
            positions.new_zeros((rows, input.dims)), features=features, batch=batch.new_zeros((rows, 1))
        )
    return Inputs(
        coordinates=features.new_zeros((rows, 1 + input.dims), dtype=torch.int32), features=features
    )


def _fill(buffers: Any, input: Example) -> None:
    rows = input.rows
    if isinstance(rows, PointSet):
        buffers.points[: rows.count].copy_(rows.positions)
        buffers.batch[: rows.count, 0].copy_(rows.batch)
    else:
        _native.coords_read(rows.handle, buffers.coordinates[: rows.count])
    buffers.features[: rows.count].copy_(input.features.detach())


class Frames:
    def __init__(self, model: Model, dtype: torch.dtype, allow_tf32: bool) -> None:
        self._model, self._dtype, self._allow_tf32 = model, dtype, allow_tf32
        self._recorded: _Recorded | None = None
        self._batch_size = 0
        self._capacities = [0]  # by stage

    def run(self, input: Example, check: Callable[[], None]) -> list[Result]:
        """`check()` runs while the device works, and may raise."""
        points, batch_size = input.rows.count, input.rows.batch_size
        if points > self._capacities[0] or batch_size > self._batch_size:
            self._recorded = None
        if not self._recorded or not self._replay(self._recorded, input, check):
            check()
            self._recorded = None  # Its memory goes first.
            self._recorded = self._record(input, points, batch_size)
            self._recorded.plan.replay(points)
            self._recorded.plan.wait()
        plan, _, rooms = self._recorded
        rows = [stage.rows for stage in plan.stages()]
        if not all(rows):  # A model may test for that.
            raise Eager("a layer's output is empty")
        results = []
        for info, (out, voxels, _) in zip(plan.outputs, rooms, strict=True):
            counts = {OutputRows.PER_POINT: points, OutputRows.PER_BATCH_ITEM: batch_size}
            count = rows[info.stage] if voxels is not None else counts.get(OutputRows(info.rows))
            results.append(Result(out[:count], None if voxels is None else voxels[:count]))
        return results

    def _replay(self, recorded: _Recorded, input: Example, check: Callable[[], None]) -> bool:
        """Whether the frame fitted."""
        _fill(recorded.inputs, input)
        recorded.plan.replay(input.rows.count)
        check()
        try:
            recorded.plan.wait()
        except _native.Error as error:
            if error.status != "VXC_ERR_OVERFLOW":
                raise
            return False
        return True

    def _record(self, input: Example, points: int, batch_size: int) -> _Recorded:
        most = max(self._capacities[0], points + int(points * _MARGIN))
        batch_size = max(self._batch_size, batch_size)
        with outside_inference_mode():  # Later calls may be outside it.
            inputs = _buffers_for(input, most)
            _fill(inputs, input)
            plan = Plan(
                self._model,
                input.features.device,
                most,
                batch_size=batch_size,
                dtype=self._dtype,
                allow_tf32=self._allow_tf32,
                capacities=self._capacities[1:],
                sample=Inputs._make(x if x is None else x[:points] for x in inputs),
                margin=_MARGIN,
            )
            rooms = plan.rooms(most, self._dtype)
        plan.capture(inputs, rooms)
        self._batch_size, self._capacities = batch_size, [most, *(s.capacity for s in plan.stages()[1:])]
        return _Recorded(plan, inputs, rooms)
