"""Writes a PyTorch model as the file that the C plan runs."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from torch.nn import Module

from .._maps import Reduction
from ..minkowski import CoordinateManager, SparseTensor, TensorField
from ..minkowski._tensor import _REDUCTIONS
from ._file import TYPE_NAMES, Entry, entries_of, write
from ._tracer import Tracer


def export(
    model: Module,
    example: SparseTensor | TensorField,
    path: str | os.PathLike[str],
    *,
    voxel_size: float | Sequence[float] = 1.0,
    origin: float | Sequence[float] = 0.0,
    lower: float | Sequence[float | None] | None = None,
    upper: float | Sequence[float | None] | None = None,
    features: Sequence[str] | None = None,
    feature_scales: float | Sequence[float] = 1.0,
    reduction: str | None = None,
    classes: Sequence[str] | None = None,
    dtype: torch.dtype = torch.float32,
) -> None:
    """Traces `model(example)` in eval mode, and writes the model file that `voxconv run` and C plans load.

    The keywords say how a cloud becomes an input like `example`. Point p falls in the voxel
    `floor((p - origin) / voxel_size)`, and is kept if `lower <= p < upper`. Channel i is the cloud's field
    `features[i]`, or the constant "one", times `feature_scales[i]`; by default the fields are the columns
    after the position: "column3", "column4" and so on. `reduction` merges the points of a voxel: "first",
    "sum", "mean" or "max", by default as the example's quantization mode does. `classes` names the output
    channels, and `dtype` is the stored type of the convolutions' and linear layers' weights.

    Raises ValueError, naming the module, for what a file cannot express, and OSError if `path` cannot be
    written. In both cases `path` is left as it was. The model and the example are never changed.
    """
    if not isinstance(model, Module):
        raise TypeError(f"model must be a torch.nn.Module, not a {type(model).__name__}")
    if not isinstance(example, SparseTensor | TensorField):
        raise TypeError(f"example must be a SparseTensor or a TensorField, not a {type(example).__name__}")
    if not example.F.numel() or not example.F.is_floating_point():
        raise ValueError("example must have at least one row of floating-point features")
    if set(example.tensor_stride) != {1}:
        raise ValueError(f"example must have tensor stride 1, not {example.tensor_stride}")
    if dtype not in TYPE_NAMES:
        raise ValueError(f"dtype must be one of {', '.join(map(str, TYPE_NAMES))}, not {dtype!r}")
    dims, channels = example.D, example.F.shape[1]
    if features is None:
        features = [f"column{dims + i}" for i in range(channels)]
    grid = {"size": _numbers("voxel_size", voxel_size, dims), "origin": _numbers("origin", origin, dims)}
    grid.update(
        lower=_numbers("lower", lower, dims, -math.inf), upper=_numbers("upper", upper, dims, math.inf)
    )
    input = {"dims": dims, "grid": grid, "features": _names("features", features, channels)}
    input["feature_scales"] = _numbers("feature_scales", feature_scales, channels)
    if isinstance(model, torch.nn.parallel.DistributedDataParallel):
        model = model.module

    with _evaluating(model):
        entries, outputs, merged_by = _trace(model, _copy_of(example, False), dtype)
        # Counts of rows reach Python as plain numbers, which a trace cannot follow.
        for first, second in zip_longest(entries, _trace(model, _copy_of(example, True), dtype)[0]):
            if first != second:
                raise (first or second).place.refusal(
                    "it computes differently on another input: it depends on a count of rows, or is random"
                )
    input["reduction"] = _reduction(reduction, merged_by, example)
    named = {} if classes is None else {"classes": _names("classes", classes, outputs)}
    write({"input": input, **named}, entries, path)


def _numbers(name: str, value: Any, count: int, no_bound: float | None = None) -> list[float | None]:
    """`count` numbers, from that many or from one."""
    given = value.tolist() if isinstance(value, np.ndarray | np.generic | torch.Tensor) else value
    values = list(given) if isinstance(given, Sequence) else [given] * count
    bounds = [v for v in values if no_bound is None or v not in (None, no_bound)]
    if len(values) != count or not all(
        isinstance(v, int | float | np.number) and math.isfinite(v) for v in bounds
    ):
        raise ValueError(f"{name} must be a finite number, or {count} of them, not {value!r}")
    return [float(v) if v in bounds else None for v in values]


def _names(name: str, value: Sequence[str], count: int) -> list[str]:
    if isinstance(value, str) or len(value) != count or not all(isinstance(item, str) for item in value):
        raise ValueError(f"{name} must be a name for each of the {count} channels, not {value!r}")
    return list(value)


def _reduction(given: str | None, traced: Reduction | None, example: SparseTensor | TensorField) -> str:
    if traced is not None and given not in (None, traced.name.lower()):
        raise ValueError(
            f"reduction is {given!r}, but the model merges its points by {traced.name.lower()!r}"
        )
    if given is None:
        own = _REDUCTIONS.get(example.quantization_mode, Reduction.FIRST)
        return (own if traced is None else traced).name.lower()
    if given not in [reduction.name.lower() for reduction in Reduction]:
        raise ValueError(f"reduction must be 'first', 'sum', 'mean' or 'max', not {given!r}")
    return given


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


def _copy_of(example: SparseTensor | TensorField, varied: bool) -> SparseTensor | TensorField:
    """On a manager with no history. If varied, it has more batch items, and each other rows."""
    coordinates, features = example._rows.coordinates(), example.F.detach().clone()
    if varied:
        rows = (coordinates[:, 0] == coordinates[0, 0]).nonzero()[::2, 0]
        coordinates, features = (torch.cat((part, part[rows])) for part in (coordinates, features))
        coordinates[len(example) :, 0] = example._rows.batch_size
        # Apart from the rest at every tensor stride, so that each level's counts change.
        lowest, highest = coordinates[:, 1].aminmax()
        far = coordinates[: len(example)].clone()
        far[:, 1] += (highest - lowest + 4096) * (1 if highest < 0 else -1)
        coordinates, features = torch.cat((coordinates, far)), torch.cat((features, example.F.detach()))
    kind = SparseTensor if isinstance(example, SparseTensor) else TensorField
    manager = CoordinateManager(example.D)
    return kind(
        features, coordinates, coordinate_manager=manager, quantization_mode=example.quantization_mode
    )


def _trace(
    model: Module, input: SparseTensor | TensorField, dtype: torch.dtype
) -> tuple[list[Entry], int, Reduction | None]:
    """The nodes, the number of output channels, and how the model merged a field's points."""
    tracer = Tracer(model, input)
    output = tracer.run()
    return entries_of(tracer.graph, output, dtype), output.channels, tracer.sparse.reduction
