"""Runs a traced model in the C runtime, on an input that is not the example, and compares with PyTorch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _native
from .._core.maps import Reduction
from .._core.model import Model
from .._core.plan import Plan
from .._core.sets import VoxelSet
from ._example import Example
from ._file import blamed_on


class Probe(NamedTuple):
    """Points on the CPU, in units of voxels."""

    positions: Tensor
    batch: Tensor
    features: Tensor
    batch_size: int

    @staticmethod
    def unlike(example: Example, points: int, batch_size: int) -> "Probe":
        """Each item has a core in which points share voxels, and a halo that reaches the coarsest levels.

        The features have the example's size but any sign, so that an example of zeros or ones hides nothing.
        """
        source: dict[str, Any] = {"generator": torch.Generator("cpu").manual_seed(0), "device": "cpu"}
        batch = torch.arange(points, dtype=torch.int32, device="cpu")[:, None] % batch_size
        spread = 2 ** (7 * torch.rand(points, 1, **source) ** 3)
        positions = (torch.randn(points, example.dims, **source) * spread).float()
        given = example.features.detach().cpu().double().nan_to_num(0, 0, 0)
        size = given.square().mean(0).sqrt()
        features = given.mean(0) + torch.randn(points, len(size), **source) * size.where(size > 0, 1)
        return Probe(positions, batch, features.to(example.features.dtype), batch_size)

    def input_like(self, example: Example, reduction: Reduction) -> Example:
        device = example.features.device
        coordinates = torch.cat((self.batch, self.positions), 1).to(device)
        if isinstance(example.rows, VoxelSet):
            coordinates = coordinates.floor().int()
        return example.rebuilt(self.features.to(device, copy=True), coordinates, reduction)


class Output(NamedTuple):
    """float64 on the CPU. Rows that belong to voxels are sorted by their coordinates."""

    values: Tensor
    voxels: Tensor | None

    @staticmethod
    def of(values: Tensor, voxels: Tensor | None) -> "Output":
        values = values.detach().cpu().double()
        if voxels is None or len(voxels) != len(values):
            return Output(values, None)
        voxels, ranks = voxels.cpu().unique(dim=0, return_inverse=True)
        return Output(values[ranks.argsort()], voxels)


def _run(model: Model, probe: Probe, like: Output, dtype: torch.dtype) -> Output:
    """Sets start with room for the points: all that generative layers could make might not fit."""
    capacity = points = len(probe.batch)
    options: dict[str, Any] = {
        "batch_size": probe.batch_size,
        "dtype": dtype,
        "per_voxel": like.voxels is not None,
    }
    most_sets = 1 + len(model.nodes())
    with blamed_on(None):
        while True:
            try:
                plan = Plan(model, torch.device("cpu"), points, capacities=[capacity] * most_sets, **options)
                frame = plan.frame(probe.positions, probe.features, probe.batch, torch.float64)
                plan.run(frame)
                plan.wait()
                break
            except _native.Error as error:
                if error.status != "VXC_ERR_OVERFLOW":
                    raise
                capacity *= 4
    if frame.voxels is None:
        return Output.of(frame.out, None)
    rows = plan.stages()[plan.info.out_stage].rows
    return Output.of(frame.out[:rows], frame.voxels[:rows])


def _rounding(model: Model, probe: Probe, exact: Output, dtype: torch.dtype) -> float:
    """How far arithmetic in `dtype` moves this model's output. With depth or cancellation, any amount.

    It is the worst of three runs on features that differ in their last bit, since one may be lucky.
    """
    errors = []
    for nudge in (0, 1, -1):
        nudged = probe._replace(features=probe.features.double() * (1 + nudge * torch.finfo(dtype).eps))
        errors.append((_run(model, nudged, exact, dtype).values - exact.values).abs())
    worst = torch.stack(errors)[:, exact.values.isfinite()]
    if dtype == torch.float16 and not worst.isfinite().all():
        return _rounding(model, probe, exact, torch.bfloat16)
    return float(worst.nan_to_num(0, 0, 0).max()) if worst.numel() else 0


def compare(model: Model, probe: Probe, expected: Output, dtypes: Sequence[torch.dtype]) -> Output:
    """Raises unless the runtime, in float64, gives `expected` but for the rounding of PyTorch's `dtypes`."""
    found = _run(model, probe, expected, torch.float64)
    start = "cannot export the model: on a test input"
    cause = "it has a step that tracing cannot see, such as a compiled extension or work in another thread"
    if found.values.shape != expected.values.shape or (
        found.voxels is not None
        and expected.voxels is not None
        and not torch.equal(found.voxels, expected.voxels)
    ):
        raise ValueError(f"{start}, the file's output is on other voxels than the model's; {cause}")
    finite = expected.values.isfinite()
    if not finite.any():
        raise ValueError(
            f"{start} of the example's size, its output is not finite, so the file cannot be checked"
        )
    dtype = max((torch.float32, *dtypes), key=lambda dtype: torch.finfo(dtype).eps)
    eps = torch.finfo(dtype).eps
    errors = (found.values - expected.values).abs().where(finite, 0)
    largest = expected.values.abs().where(finite, 0).amax(0)
    excess = float((errors - max(1e-4, 4 * eps) * largest - eps * largest.max()).max())
    if not (excess <= 0 or excess <= 8 * _rounding(model, probe, found, dtype)):
        raise ValueError(
            f"{start}, the file differs from the model by {errors.max():.3g}, in outputs of up to "
            f"{largest.max():.3g}; {cause}"
        )
    return found


def compare_narrowed(model: Model, probe: Probe, wide: Output, dtype: torch.dtype) -> None:
    """16-bit weights cost a few digits, but all of them if they underflow or their differences matter."""
    finite = wide.values.isfinite()
    error, size = (
        (_run(model, probe, wide, torch.float64).values - wide.values)[finite].norm(),
        wide.values[finite].norm(),
    )
    if not error <= 0.1 * size:
        raise ValueError(
            f"cannot export the model: weights in {dtype} change its output on a test input by "
            f"{error / size:.0%}; use dtype=torch.float32"
        )
