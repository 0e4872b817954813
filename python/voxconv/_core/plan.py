"""A model made ready to run frame after frame. See docs/plans.md."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from .. import _native
from .context import DTYPES, context_for
from .model import Model
from .observed import observed, refuse_tracing


class OutputRows(IntEnum):
    PER_POINT = 0
    PER_VOXEL = 1
    PER_BATCH_ITEM = 2


class PlanInfo(NamedTuple):
    """A vxc_plan_info."""

    workspace_bytes: int
    stages: int
    steps: int
    out_capacity: int
    out_channels: int
    out_rows: int
    out_stage: int


class Stage(NamedTuple):
    """A vxc_stage_info."""

    name: str
    capacity: int
    rows: int


class Frame(NamedTuple):
    """A vxc_frame."""

    points: Tensor
    features: Tensor
    batch: Tensor | None
    point_count: Tensor | None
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
    ) -> None:
        options = max_points, batch_size, DTYPES.index(dtype), allow_tf32, per_voxel, tuple(capacities)
        self._handle = _native.plan_create(context_for(device), model.handle, *options)
        self._dims = model.input().dims
        self._recorded: Frame | None = None
        self.info = PlanInfo(*_native.plan_get_info(self._handle))

    def frame(
        self, points: Tensor, features: Tensor, batch: Tensor | None = None, dtype: torch.dtype | None = None
    ) -> Frame:
        """These inputs, with room for the output, in `dtype` or the features', and for any voxels."""
        info = self.info
        rows = len(points) if info.out_rows == OutputRows.PER_POINT else info.out_capacity
        out = features.new_empty((rows, info.out_channels), dtype=dtype)
        per_voxel = info.out_rows == OutputRows.PER_VOXEL
        voxels = out.new_empty((rows, 1 + self._dims), dtype=torch.int32) if per_voxel else None
        return Frame(points, features, batch, None, out, voxels)

    @observed
    def run(self, frame: Frame) -> None:
        refuse_tracing()
        _native.plan_run(self._handle, *frame)

    def capture(self, frame: Frame) -> None:
        """Records a run as a CUDA graph. The plan keeps the frame's tensors."""
        _native.plan_capture(self._handle, *frame)
        self._recorded = frame

    def replay(self, points: int) -> None:
        """Runs the recorded frame on its first `points` rows."""
        _native.plan_replay(self._handle, points)

    def wait(self) -> None:
        """Raises the latest frame's fault, such as a stage that overflowed."""
        _native.plan_wait(self._handle)

    def stages(self) -> list[Stage]:
        """Their rows are as of `wait()`."""
        return [Stage(*_native.plan_get_stage(self._handle, stage)) for stage in range(self.info.stages)]
