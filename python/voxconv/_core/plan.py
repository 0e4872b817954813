"""A model made ready to run frame after frame. See docs/plans.md."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .. import _native
from .context import DTYPES, context_for
from .model import Model, OutputRows
from .observed import observed, refuse_tracing


class OutputInfo(NamedTuple):
    """A vxc_output_info."""

    name: str
    capacity: int
    channels: int
    rows: int
    stage: int


class Stage(NamedTuple):
    """A vxc_stage_info."""

    name: str
    capacity: int
    rows: int


class Inputs(NamedTuple):
    """Those of a vxc_frame. The points come as `points`, with `batch` if need be, or as `coordinates`."""

    points: Tensor | None = None
    coordinates: Tensor | None = None
    buffer: None = None
    features: Tensor | None = None
    batch: Tensor | None = None
    top_k: Tensor | None = None


class Room(NamedTuple):
    """A vxc_frame_output."""

    out: Tensor
    voxels: Tensor | None = None
    rows: Tensor | None = None


class Plan:
    """It runs on PyTorch's current stream, in PyTorch's memory. A frame is right only if `wait()` returns."""

    def __init__(
        self,
        model: Model,
        device: torch.device,
        max_points: int,
        *,
        batch_size: int = 1,
        dtype: torch.dtype = torch.float32,
        allow_tf32: bool = False,
        per_voxel: bool = False,
        capacities: Sequence[int] = (),
        sample: Inputs | None = None,
        margin: float = 0,
    ) -> None:
        """With a `sample` the capacities are fitted to that, as by vxc_plan_fit()."""
        options = max_points, batch_size, DTYPES.index(dtype), allow_tf32, per_voxel, tuple(capacities)
        if sample is None:
            self._handle = _native.plan_create(context_for(device), model.handle, *options)
        else:
            self._handle = _native.plan_fit(context_for(device), model.handle, *options, margin, *sample)
        self._device, self._dims = device, model.input().dims
        self._recorded: object = None
        _, self._stages, self.steps, outputs, _ = _native.plan_get_info(self._handle)
        self.outputs = [OutputInfo(*_native.plan_get_output(self._handle, index)) for index in range(outputs)]

    def rooms(self, points: int, dtype: torch.dtype) -> tuple[Room, ...]:
        """For each output of a frame with that many points, and for any voxels."""
        made = []
        for info in self.outputs:
            rows = points if info.rows == OutputRows.PER_POINT else info.capacity
            out = torch.empty((rows, info.channels), dtype=dtype, device=self._device)
            per_voxel = info.rows == OutputRows.PER_VOXEL
            made.append(
                Room(out, out.new_empty((rows, 1 + self._dims), dtype=torch.int32) if per_voxel else None)
            )
        return tuple(made)

    @observed
    def run(self, inputs: Inputs, rooms: tuple[Room, ...]) -> None:
        refuse_tracing()
        _native.plan_run(self._handle, *inputs, rooms)

    def capture(self, inputs: Inputs, rooms: tuple[Room, ...]) -> None:
        """Records a run as a CUDA graph. The plan keeps the tensors."""
        _native.plan_capture(self._handle, *inputs, rooms)
        self._recorded = inputs, rooms

    def replay(self, points: int) -> None:
        """Runs the recorded frame on its first `points` rows."""
        _native.plan_replay(self._handle, points)

    def wait(self) -> None:
        """Raises the latest frame's fault, such as a stage that overflowed."""
        _native.plan_wait(self._handle)

    def stages(self) -> list[Stage]:
        """Their rows are as of `wait()`."""
        return [Stage(*_native.plan_get_stage(self._handle, stage)) for stage in range(self._stages)]
