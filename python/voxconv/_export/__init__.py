"""Writes a PyTorch model as the file that the C plan runs."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch.nn import Module

from .._core.context import FLOATING_TYPES
from .._core.maps import Reduction, VoxelGrid
from .._core.model import ModelInput
from .._core.sets import VoxelSet
from ._check import compare, compare_narrowed
from ._example import Example
from ._file import blamed_on, build
from ._grid import choice, numbers, rounding_of
from ._trace import Trace
from ._unseen import uncompiled


def export(
    model: Module,
    example: object,
    path: str | os.PathLike[str],
    *,
    voxel_size: float | Sequence[float],
    origin: float | Sequence[float] = 0.0,
    lower: float | Sequence[float | None] | None = None,
    upper: float | Sequence[float | None] | None = None,
    voxel_precision: str | None = None,
    voxel_scaling: str | None = None,
    features: Sequence[str] | None = None,
    feature_scales: float | Sequence[float] = 1.0,
    reduction: str | None = None,
    classes: Sequence[str] | None = None,
    dtype: torch.dtype = torch.float32,
) -> None:
    """Traces `model(example)` in eval mode, and writes the model file that `voxconv run` and C plans load.

    `example` is a front end's tensor, such as a SparseTensor or a TensorField.

    The keywords say how a cloud becomes an input like `example`. Point p falls in the voxel
    `floor((p - origin) / voxel_size)`, and is kept if `lower <= p < upper`. `voxel_precision` and
    `voxel_scaling` say how that is rounded: in "float32", "float64", "float64_then_float32", the type of the
    "points" or "points_then_float32"; and by "divide", "multiply" or "multiply_float32". By default it is as
    the coordinates of a TensorField show, and else a division in the type of the points.

    Channel i is the cloud's field `features[i]`, or the constant "one", times `feature_scales[i]`; by default
    the fields are the columns after the position: "column3", "column4" and so on. `reduction` merges the
    points of a voxel: "first", "sum", "mean" or "max", by default as the example's were merged. `classes`
    names the output channels, and `dtype` is the stored type of the convolutions' and linear layers' weights.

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
    fields = _names(
        "features", [f"column{dims + i}" for i in range(channels)] if features is None else features, channels
    )
    scales = numbers("feature_scales", feature_scales, channels)
    if isinstance(model, torch.nn.parallel.DistributedDataParallel):
        model = model.module

    with _evaluating(model), uncompiled():
        trace = Trace(model, given, torch.promote_types(dtype, torch.float32))
        merging = _reduction(reduction, trace.reduction, given)
        named = () if classes is None else _names("classes", classes, trace.channels)
        input = ModelInput(dims, grid, merging, fields, scales, named)
        entries = trace.entries_in(dtype)
        file = build(input, entries)
        probe, expected = trace.confirm(merging)
    # The probe is in units of voxels, so that none of it is cropped.
    in_voxels = input._replace(grid=VoxelGrid())
    found = compare(build(in_voxels, trace.entries), probe, expected, trace.dtypes)
    if entries != trace.entries:
        compare_narrowed(build(in_voxels, entries), probe, found, dtype)
    with blamed_on(None):
        file.save(path)


def _checked_example(model: object, tensor: object, dtype: object) -> Example:
    if not isinstance(model, Module):
        raise TypeError(f"model must be a torch.nn.Module, not a {type(model).__name__}")
    example = Example.of(tensor)
    if not example.features.numel() or not example.features.is_floating_point():
        raise ValueError("example must have at least one row of floating-point features")
    if set(example.rows.stride) != {1}:
        raise ValueError(f"example must have tensor stride 1, not {list(example.rows.stride)}")
    if dtype not in FLOATING_TYPES:
        raise ValueError(f"dtype must be one of {', '.join(map(str, FLOATING_TYPES))}, not {dtype!r}")
    return example


def _names(name: str, value: Sequence[str], count: int) -> tuple[str, ...]:
    if isinstance(value, str) or len(value) != count or not all(isinstance(item, str) for item in value):
        raise ValueError(f"{name} must be a name for each of the {count} channels, not {value!r}")
    return tuple(value)


def _reduction(given: str | None, traced: Reduction | None, example: Example) -> Reduction:
    if given is not None:
        chosen = choice("reduction", given, Reduction)
        if traced is not None and traced != chosen:
            raise ValueError(
                f"reduction is {given!r}, but the model merges its points by {traced.name.lower()!r}"
            )
        return chosen
    known = example.rows.reduction if isinstance(example.rows, VoxelSet) else traced
    if known is None:
        raise ValueError(
            "the example does not show how the points of a voxel are merged; give reduction='first', 'sum', "
            "'mean' or 'max', as your data loader does it"
        )
    return known


@contextmanager
def _evaluating(model: Module) -> Iterator[None]:
    """Afterwards each module has its own mode again, and each buffer its values."""
    modes = [(module, module.training) for module in model.modules()]
    buffers = [(buffer, buffer.clone()) for buffer in model.buffers() if buffer.layout == torch.strided]
    try:
        with torch.inference_mode(False), torch.no_grad():
            model.eval()
            yield
    finally:
        for module, training in modes:
            module.training = training
        for buffer, values in buffers:
            buffer.data.copy_(values)  # unseen by autograd, which may have saved the buffer
