"""How a module gives each output: its shape, its type, its wrapping, and the memory that it shares."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .._core.maps import Axes
from .._core.sets import PointSet
from .._export._example import Example, opened
from .._export._memory import storage_of
from .._export._outputs import Leaf
from ._call import Refusal


class Form(NamedTuple):
    """The last two are places in a list of the input and then the outputs, or None if it has its own."""

    shape: tuple[int, ...]  # with -1 for the rows, where their number may differ
    dtype: torch.dtype
    make: Callable[..., Any] | None  # for a front end's tensor
    split: type | None  # the kind of list that has a tensor for each batch item
    is_global: bool
    same_object: int | None
    same_features: int | None


def _features_of(value: Any) -> Tensor:
    return opened(value[0] if isinstance(value, list | tuple) else value)[0]


def _are_same(a: Tensor, b: Tensor) -> bool:
    """But perhaps for their shapes."""
    return a.is_set_to(b) or (a.is_contiguous() and b.is_contiguous() and a.view(-1).is_set_to(b.view(-1)))


def _overlap(a: Tensor, b: Tensor) -> bool:
    if storage_of(a) != storage_of(b):
        return False
    marks = torch.zeros(a.untyped_storage().nbytes() // a.element_size(), dtype=torch.bool, device="cpu")
    first, second = (marks.as_strided(x.shape, x.stride(), x.storage_offset()) for x in (a, b))
    first.fill_(True)
    return bool(second.any())


def _form_of(leaf: Leaf, given: Example, earlier: Sequence[Any]) -> Form:
    features, rows = _features_of(leaf.value), opened(leaf.value)[1]
    what = f"its output {leaf.name!r}"
    if features.device != given.features.device:
        raise Refusal(f"{what} is on another device than its input")
    placing = Example.of(leaf.value).placing() if rows else None
    if placing and placing.attributes:
        raise Refusal(f"{what} has an attribute of your own, {next(iter(placing.attributes))!r}")
    if placing and (
        placing.store is not given.placing().store or (isinstance(rows, PointSet) and rows is not given.rows)
    ):
        raise Refusal(f"{what} has coordinates of its own making")
    others = list(map(_features_of, earlier))
    same = next((index for index, other in enumerate(others) if _are_same(features, other)), None)
    if same is None and any(_overlap(features, other) for other in others):
        raise Refusal(f"{what} shares a part of its memory with its input or another output")
    is_fixed = leaf.grid or (leaf.node.rows is None and given.rows.batch_size == 1)  # It may lack an axis.
    return Form(
        tuple(features.shape) if is_fixed else (-1, *leaf.node.shape),
        features.dtype,
        placing.make if placing else None,
        type(leaf.value) if leaf.is_split else None,
        leaf.node.rows is None,
        next((index for index, other in enumerate(earlier) if other is leaf.value), None),
        same,
    )


def forms_of(leaves: Sequence[Leaf], given: Example) -> list[Form]:
    values = [given.tensor, *(leaf.value for leaf in leaves)]
    return [_form_of(leaf, given, values[: 1 + index]) for index, leaf in enumerate(leaves)]


def formed(
    form: Form, values: Tensor, voxels: Any, input: Example, earlier: Sequence[Any], extent: Axes
) -> Any:
    """One output, from a view of the plan's buffer. `earlier` has the input and the outputs before it.

    `voxels` and `extent` are as `Placing.make` takes them, with None for the input's rows.
    """
    if form.same_object is not None:
        return earlier[form.same_object]
    if form.same_features is not None and not form.split:
        features = _features_of(earlier[form.same_features])
        shaped = features.view(form.shape)
        features = features if shaped.shape == features.shape else shaped
    else:
        features = values.to(form.dtype, copy=True)
        if form.shape and form.shape[0] > 0 and (spare := prod(form.shape) - features.numel()):
            # A dense array may have room for more batch items than there are.
            features = functional.pad(features.flatten(), (0, spare))
        features = features.view(form.shape)
    if form.split:
        return form.split(features[items] for items in (voxels or input.rows).batch_map.split())
    if form.make is None:
        return features
    if form.is_global and (store := input.placing().store):
        voxels = store.origin(input.rows.batch_size)
    return form.make(input.tensor, features, input.rows if voxels is None else voxels, extent)
