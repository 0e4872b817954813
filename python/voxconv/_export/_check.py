"""Runs a traced model in the C runtime, on an input that is not the example, and compares with PyTorch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core.maps import Reduction
from .._core.model import Model, OutputRows
from .._core.plan import Inputs, Plan
from .._core.sets import VoxelSet
from ._example import Example, opened
from ._file import blamed_on
from ._outputs import Leaf

_UNSEEN = "it has a step that tracing cannot see, such as a compiled extension or work in another thread"


class Mismatch(Exception):
    """Its text goes on from "on a test input"."""


def _source(seed: int) -> dict[str, Any]:
    return {"generator": torch.Generator("cpu").manual_seed(seed), "device": "cpu"}


def _features_like(example: Example, points: int, source: dict[str, Any]) -> Tensor:
    """They have the example's size but any sign, so that an example of zeros or ones hides nothing."""
    given = example.features.detach().cpu().double().nan_to_num(0, 0, 0)
    size = given.square().mean(0).sqrt()
    features = given.mean(0) + torch.randn(points, len(size), **source) * size.where(size > 0, 1)
    return features.to(example.features.dtype)


class Probe(NamedTuple):
    """Points on the CPU, in units of voxels."""

    positions: Tensor
    batch: Tensor
    features: Tensor
    batch_size: int

    @staticmethod
    def unlike(example: Example, points: int, batch_size: int, seed: int, compact: bool) -> "Probe":
        """Each item has a core in which points share voxels, and a halo that reaches the coarsest levels.

        A `compact` one has no halo and lies in one octant, since a generative decoder may fill each coarse
        voxel with a million fine ones.
        """
        source = _source(seed)
        batch = torch.arange(points, dtype=torch.int32, device="cpu")[:, None] % batch_size
        spread = 2 ** ((2 if compact else 7) * torch.rand(points, 1, **source) ** 3)
        positions = torch.randn(points, example.dims, **source) * spread
        stride = torch.tensor(example.rows.stride, device="cpu")
        positions = ((positions.abs() if compact else positions) * stride).float()
        return Probe(positions, batch, _features_like(example, points, source), batch_size)

    @staticmethod
    def within(example: Example, points: int, seed: int) -> "Probe":
        """Some of the example's own places, in the same batch, with other features."""
        source = _source(seed)
        rows = example.rows.coordinates().detach().cpu().double()
        rows = rows[rows.isfinite().all(1)]
        chosen = torch.randperm(len(rows), **source)[: min(points, 3 * len(rows) // 4)]
        rows = rows[torch.cat((chosen, rows[:, 0].argmax()[None])).unique()]
        positions = (
            rows[:, 1:] if isinstance(example.rows, VoxelSet) else rows[:, 1:].to(example.rows.rows.dtype)
        )
        batch = rows[:, :1].int()
        return Probe(positions, batch, _features_like(example, len(rows), source), int(batch.max()) + 1)

    def input_like(self, example: Example, reduction: Reduction) -> Example:
        device, positions = example.features.device, self.positions
        if isinstance(example.rows, VoxelSet):
            stride = torch.tensor(example.rows.stride, dtype=torch.int32, device="cpu")
            positions = positions.floor().int() // stride * stride
        coordinates = torch.cat((self.batch, positions), 1).to(device)
        return example.rebuilt(self.features.to(device, copy=True), coordinates, reduction)


class Output(NamedTuple):
    """A float64 matrix on the CPU. Rows that belong to voxels are sorted by their coordinates."""

    values: Tensor
    voxels: Tensor | None
    ranks: Tensor | None = None  # where each row went

    @staticmethod
    def of(values: Tensor, voxels: Tensor | None) -> "Output":
        values = values.detach().cpu().double()
        if voxels is None or len(voxels) != len(values) or not len(voxels):
            return Output(values, None)
        voxels, ranks = voxels.cpu().unique(dim=0, return_inverse=True)
        return Output(values[ranks.argsort()], voxels, ranks)

    @staticmethod
    def of_model(leaf: Leaf, value: Any, probe: Probe) -> "Output":
        """`value` is what the model gave where a traced run of the same probe gave `leaf`."""
        features, rows = opened(torch.cat(value) if leaf.is_split else value)
        if leaf.grid:  # Past the probe's batch items it has only zeros.
            return Output.of(features[: probe.batch_size].flatten(0, 1).flatten(1), None)
        features = features.reshape(-1, leaf.node.channels)
        own = leaf.node.rows
        voxels = (rows or own.as_shown()).coordinates() if isinstance(own, VoxelSet) else None
        if leaf.is_split:
            items = probe.batch.to(features.device) if voxels is None else voxels
            features = features[items[:, 0].argsort(stable=True).argsort()]
        return Output.of(features, voxels)

    def fits(self, other: "Output") -> bool:
        """Whether the two have the same rows."""
        if self.values.shape != other.values.shape:
            return False
        return self.voxels is None or other.voxels is None or torch.equal(self.voxels, other.voxels)

    def has_order_of(self, other: "Output") -> bool:
        return self.ranks is None or other.ranks is None or torch.equal(self.ranks, other.ranks)


def _run(model: Model, probe: Probe, dtype: torch.dtype) -> list[Output]:
    inputs = Inputs(probe.positions, features=probe.features, batch=probe.batch)
    with blamed_on(None):
        plan = Plan(model, torch.device("cpu"), 0, batch_size=probe.batch_size, dtype=dtype, sample=inputs)
        rooms = plan.rooms(len(probe.batch), torch.float64)
        plan.run(inputs, rooms)
        plan.wait()
    outputs, stages = [], plan.stages()
    for info, (out, voxels, _) in zip(plan.outputs, rooms, strict=True):
        rows = stages[info.stage].rows if info.rows == OutputRows.PER_VOXEL else len(out)
        outputs.append(Output.of(out[:rows], None if voxels is None else voxels[:rows]))
    return outputs


def _rounding(model: Model, probe: Probe, index: int, exact: Output, dtype: torch.dtype) -> float:
    """How far arithmetic in `dtype` moves one of the outputs. With depth or cancellation, any amount.

    It is the worst of three runs on features that differ in their last bit, since one may be lucky.
    """
    errors = [torch.zeros_like(exact.values)]
    for nudge in (0, 1, -1):
        nudged = probe._replace(features=probe.features.double() * (1 + nudge * torch.finfo(dtype).eps))
        rounded = _run(model, nudged, dtype)[index]
        if rounded.fits(exact):
            errors.append((rounded.values - exact.values).abs())
    worst = torch.stack(errors)[:, exact.values.isfinite()]
    if dtype == torch.float16 and not worst.isfinite().all():
        return _rounding(model, probe, index, exact, torch.bfloat16)
    return float(worst.nan_to_num(0, 0, 0).max()) if worst.numel() else 0


def compare(
    model: Model, probe: Probe, expected: list[Output], dtypes: Sequence[torch.dtype]
) -> list[Output]:
    """Raises unless the runtime, in float64, gives `expected` but for the rounding of PyTorch's `dtypes`."""
    outputs = _run(model, probe, torch.float64)
    dtype = max((torch.float32, *dtypes), key=lambda dtype: torch.finfo(dtype).eps)
    eps = torch.finfo(dtype).eps
    for index, (found, wanted) in enumerate(zip(outputs, expected, strict=True)):
        if not found.fits(wanted):
            raise Mismatch(f", the file's output is on other voxels than the model's; {_UNSEEN}")
        if not len(wanted.values):
            continue
        finite = wanted.values.isfinite()
        if not finite.any():
            raise Mismatch(" of the example's size, its output is not finite, so the file cannot be checked")
        errors = (found.values - wanted.values).abs().where(finite, 0)
        largest = wanted.values.abs().where(finite, 0).amax(0)
        excess = float((errors - max(1e-4, 4 * eps) * largest - eps * largest.max()).max())
        if not (excess <= 0 or excess <= 8 * _rounding(model, probe, index, found, dtype)):
            raise Mismatch(
                f", the file differs from the model by {errors.max():.3g}, in outputs of up to "
                f"{largest.max():.3g}; {_UNSEEN}"
            )
    return outputs


def _on_common_voxels(a: Output, b: Output) -> tuple[Tensor, Tensor]:
    """The rows of both on their union, with zeros where one has none."""
    if a.fits(b):
        return a.values, b.values
    sets = [output.voxels for output in (a, b) if output.voxels is not None]
    union, ranks = torch.cat(sets).unique(dim=0, return_inverse=True)
    empty = a.values.new_zeros((len(union), a.values.shape[1]))
    first, second = ranks.split([len(a.values), len(b.values)])
    return empty.index_copy(0, first, a.values), empty.index_copy(0, second, b.values)


def compare_narrowed(model: Model, probe: Probe, outputs: list[Output], dtype: torch.dtype) -> None:
    """16-bit weights cost a few digits, but all of them if they underflow or their differences matter."""
    for pair in zip(_run(model, probe, torch.float64), outputs, strict=True):
        narrow, wide = _on_common_voxels(*pair)
        finite = wide.isfinite()
        error, size = (narrow - wide)[finite].norm(), wide[finite].norm()
        if not error <= 0.1 * size:
            raise ValueError(
                f"cannot export the model: weights in {dtype} change its output on a test input by "
                f"{error / size:.0%}; use dtype=torch.float32"
            )
