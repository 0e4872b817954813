"""Writes a PyTorch model as the file that the C plan runs."""

import math
import os
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import torch
from torch.nn import Module

from .._core.context import FLOATING_TYPES
from .._core.maps import Reduction, VoxelGrid
from .._core.model import Model, ModelInput, OutputRows
from .._core.sets import VoxelSet
from ._check import compare_narrowed
from ._example import Example
from ._file import Listing, blamed_on, build
from ._grid import choice, numbers, rounding_of, within_its_cells
from ._trace import Trace, evaluating, for_probes

_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "km": 1000.0, "ft": 0.3048, "us-ft": 1200 / 3937, "in": 0.0254}
_HEIGHT = "height_above_ground"


def export(
    model: Module,
    example: object,
    path: str | os.PathLike[str],
    *,
    voxel_size: float | Sequence[float],
    unit: str | None = "m",
    axes: Sequence[str] | None = None,
    origin: float | Sequence[float] = 0.0,
    lower: float | Sequence[float | None] | None = None,
    upper: float | Sequence[float | None] | None = None,
    voxel_precision: str | None = None,
    voxel_scaling: str | None = None,
    features: Sequence[str] | None = None,
    feature_scales: float | Sequence[float] = 1.0,
    feature_ranges: bool = False,
    reduction: str | None = None,
    max_points_per_voxel: int | None = None,
    max_voxels: int | None = None,
    forward: Callable[[Any], Any] | None = None,
    outputs: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    class_codes: Sequence[int] | None = None,
    ground_cell: float | None = None,
    dtype: torch.dtype = torch.float32,
) -> None:
    """Traces `model(example)` in eval mode, and writes the model file that `voxconv run` and C plans load.

    `example` is a front end's tensor, such as a SparseTensor or a TensorField. `forward(example)` is
    traced instead if it is given: it calls the model with any other arguments, and returns the outputs that
    the file is to have. Those are the tensors in any lists, tuples and dictionaries, and are named by their
    keys unless `outputs` names them.

    The keywords say how a cloud becomes an input like `example`. Point p falls in the voxel
    `floor((p - origin) / voxel_size)`, and is kept if `lower <= p < upper`. `voxel_precision` and
    `voxel_scaling` say how that is rounded: in "float32", "float64", "float64_then_float32", the type of the
    "points" or "points_then_float32"; and by "divide", "multiply" or "multiply_float32". By default it is as
    the coordinates of a TensorField show, and else a division in the type of the points. `unit` is that of
    the positions, or None if it is no length, and `axes` names the field of each axis.

    Channel i is the cloud's field `features[i]`, or the constant "one", times `feature_scales[i]`; by default
    the fields are the columns after the position: "column3", "column4" and so on. `reduction` merges the
    points of a voxel: "first", "sum", "mean" or "max", by default as the example's were merged. Only a
    voxel's first `max_points_per_voxel` points are merged, and only a cloud's first `max_voxels` voxels kept.
    With `feature_ranges` the file keeps each channel's least and greatest value in the example, so that the
    tool can refuse a cloud on another scale. With `ground_cell`, the field "height_above_ground" is
    `voxconv.runtime.heights_above_ground(positions, ground_cell)`.

    `classes` names the first output's channels, or the classes of its boxes. `class_codes` gives each
    its code in LAS files. `dtype` is the stored type of the convolutions' and linear layers' weights.

    Raises ValueError, naming the module, for what a file cannot express. It also does if the C runtime
    disagrees with the model on a test input, and raises OSError if `path` cannot be written. In all cases
    `path` is left as it was. The model and the example are never changed.
    """
    given = _checked_example(model, example, dtype)
    dims, channels = given.dims, given.features.shape[1]
    sizes = numbers("voxel_size", voxel_size, dims)
    if min(sizes) <= 0:
        raise ValueError(f"voxel_size must be positive, not {voxel_size!r}")
    origins = numbers("origin", origin, dims)
    grid = VoxelGrid(
        sizes,
        origins,
        numbers("lower", lower, dims, -math.inf),
        numbers("upper", upper, dims, math.inf),
        *rounding_of(given, sizes, origins, voxel_precision, voxel_scaling),
    )
    if given.kind.placing and given.placing().extent:
        grid = within_its_cells(grid)
    caps = _cap("max_points_per_voxel", max_points_per_voxel), _cap("max_voxels", max_voxels)
    fields = _names(
        "features", [f"column{dims + i}" for i in range(channels)] if features is None else features, channels
    )
    scales = numbers("feature_scales", feature_scales, channels)
    if unit is not None and unit not in _METRES:
        raise ValueError(f"unit must be None or one of {', '.join(map(repr, _METRES))}, not {unit!r}")
    axis_names = () if axes is None else _names("axes", axes, dims, "axes")
    codes = _codes(class_codes, classes)
    if ground_cell is not None and not (0 < ground_cell < math.inf and _HEIGHT in (*fields, *axis_names)):
        raise ValueError(
            f"ground_cell is {ground_cell!r}, but must be positive, and needs the field {_HEIGHT!r}"
        )
    if isinstance(model, torch.nn.parallel.DistributedDataParallel):
        model = model.module

    def checked_file() -> Model:
        trace = Trace(model, forward or model, given, torch.promote_types(dtype, torch.float32))
        merging = _reduction(reduction, trace.reduction, given)
        first = trace.leaves[0]
        channels_out = (first.maps[0] if first.maps else first).node.channels
        input = ModelInput(
            dims,
            grid,
            merging,
            fields,
            scales,
            ()
            if classes is None
            else _names("classes", classes, channels_out, "classes" if first.maps else "channels"),
            axis_names,
            _METRES[unit] if unit else 0,
            _ranges(given, merging) if feature_ranges else (),
            given.rows.stride,
            *caps,
            codes,
            float(ground_cell or 0),
        )
        listing = trace.listing_in(dtype)
        file = build(input, _for_clouds(listing, trace, outputs))
        checked = trace.verify(input)
        if listing != trace.listing:
            compare_narrowed(build(for_probes(input), trace.checked_listing(dtype)), *checked, dtype)
        return file

    file = evaluating(model, checked_file)
    with blamed_on(None):
        file.save(path)


def _for_clouds(listing: Listing, trace: Trace, names: Sequence[str] | None) -> Listing:
    """An output on the input's voxels is per point. So is a lone one, unless pruning or decoding makes it."""
    lone = len(listing.outputs) == 1 and not listing.has("prune") and max(trace.example.rows.stride) == 1
    given = [output.name for output in listing.outputs] if names is None else names
    outputs = []
    for output, leaf, name in zip(
        listing.outputs, trace.leaves, _names("outputs", given, len(trace.leaves), "outputs"), strict=True
    ):
        per_point = output.rows == OutputRows.PER_VOXEL and (lone or leaf.node.rows is trace.input_voxels)
        outputs.append(output._replace(name=name, rows=OutputRows.PER_POINT if per_point else output.rows))
    return Listing(listing.entries, outputs)


def _cap(name: str, value: int | None) -> int:
    if value is not None and not (isinstance(value, Integral) and 0 < value <= 2**30):
        raise ValueError(f"{name} must be None or a whole number from 1 to 2^30, not {value!r}")
    return int(value or 0)


def _codes(codes: Sequence[int] | None, classes: Sequence[str] | None) -> tuple[int, ...]:
    if codes is None:
        return ()
    if len(codes) != len(classes or ()) or not all(isinstance(c, Integral) and 0 <= c <= 255 for c in codes):
        raise ValueError(
            f"class_codes must be a number from 0 to 255 for each of the `classes`, not {codes!r}"
        )
    return tuple(map(int, codes))


def _ranges(example: Example, merging: Reduction) -> list[float]:
    if merging == Reduction.SUM and isinstance(example.rows, VoxelSet):
        raise ValueError("feature_ranges needs the features of single points, but the example has their sums")
    values = example.features.detach().double()
    values = values[values.isfinite().all(1)]
    if not len(values):
        raise ValueError("feature_ranges needs an example with finite features")
    return torch.stack(values.aminmax(dim=0), 1).flatten().tolist()


def _checked_example(model: object, tensor: object, dtype: object) -> Example:
    if not isinstance(model, Module):
        raise TypeError(f"model must be a torch.nn.Module, not a {type(model).__name__}")
    example = Example.of(tensor)
    if not example.features.numel() or not example.features.is_floating_point():
        raise ValueError("example must have at least one row of floating-point features")
    if reason := example.misfit():
        raise ValueError(f"example {reason}")
    if dtype not in FLOATING_TYPES:
        raise ValueError(f"dtype must be one of {', '.join(map(str, FLOATING_TYPES))}, not {dtype!r}")
    return example


def _names(name: str, value: Sequence[str], count: int, of: str = "channels") -> tuple[str, ...]:
    if isinstance(value, str) or len(value) != count or not all(isinstance(item, str) for item in value):
        raise ValueError(f"{name} must be a name for each of the {count} {of}, not {value!r}")
    return tuple(value)


def _reduction(given: str | None, traced: Reduction | None, example: Example) -> Reduction:
    if given is not None:
        chosen = choice("reduction", given, Reduction)
        if traced is not None and traced != chosen:
            raise ValueError(
                f"reduction is {given!r}, but the model merges its points by {traced.name.lower()!r}"
            )
        return chosen
    if not isinstance(example.rows, VoxelSet):  # If the model does not merge them as they are, any will do.
        return Reduction.MEAN if traced is None else traced
    known = example.rows.reduction
    if known is None:
        raise ValueError(
            "the example does not show how the points of a voxel are merged; give reduction='first', 'sum', "
            "'mean' or 'max', as your data loader does it"
        )
    return known
