"""Joining tensors that have the same coordinates. Each function takes them one by one, or as one list."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import torch

from .._core.ops.modes import widened_under_autocast
from ._rowwise import AnyTensor, features_of

__all__ = [
    "MinkowskiStackCat",
    "MinkowskiStackMean",
    "MinkowskiStackSum",
    "MinkowskiStackVar",
    "cat",
    "mean",
    "sum",
    "var",
]


_Matrices = list[torch.Tensor]


def _join(given: Sequence[Any], name: str, operation: Callable[[_Matrices], torch.Tensor]) -> Any:
    tensors = given[0] if len(given) == 1 and isinstance(given[0], list | tuple) else given
    if not tensors:
        raise ValueError(f"{name} needs at least one tensor")
    for tensor in tensors:
        features_of(tensor, name)
    return tensors[0]._with(operation([tensors[0]._row_by_row(tensor) for tensor in tensors]))


def _tuple_operator(*sparse_tensors: Any, operator: Callable[[_Matrices], torch.Tensor]) -> Any:
    """Joins the features by the caller's function."""
    return _join(sparse_tensors, "the operator", operator)


def _total(matrices: _Matrices) -> torch.Tensor:
    """In fp32 under autocast, as are the mean and the variance that follow from it."""
    widths = [matrix.shape[1] for matrix in matrices]
    if len({*widths} - {1}) > 1:
        raise ValueError(f"the tensors must have the same number of channels, not {widths}")
    return reduce(operator.add, map(widened_under_autocast, matrices))


def _average(matrices: _Matrices) -> torch.Tensor:
    return _total(matrices) / len(matrices)


def _variance(matrices: _Matrices) -> torch.Tensor:
    centre = _average(matrices)
    return _average([(matrix - centre).square() for matrix in matrices])


def cat(*sparse_tensors: AnyTensor | Sequence[AnyTensor]) -> AnyTensor:
    """The channels of all, in order."""
    return _join(sparse_tensors, "cat", lambda matrices: torch.cat(matrices, 1))


def _sum(*sparse_tensors: AnyTensor | Sequence[AnyTensor]) -> AnyTensor:
    """The sum, element by element."""
    return _join(sparse_tensors, "sum", _total)


def mean(*sparse_tensors: AnyTensor | Sequence[AnyTensor]) -> AnyTensor:
    """The mean, element by element."""
    return _join(sparse_tensors, "mean", _average)


def var(*sparse_tensors: AnyTensor | Sequence[AnyTensor]) -> AnyTensor:
    """The biased variance, element by element."""
    return _join(sparse_tensors, "var", _variance)


class _Stack(torch.nn.Sequential):
    """Gives its input to every module, and joins their outputs."""

    _join: Callable[..., Any]

    def forward(self, x: Any) -> Any:
        return self._join([module(x) for module in self])


class MinkowskiStackCat(_Stack):
    _join = staticmethod(cat)


class MinkowskiStackSum(_Stack):
    _join = staticmethod(_sum)


class MinkowskiStackMean(_Stack):
    _join = staticmethod(mean)


class MinkowskiStackVar(_Stack):
    _join = staticmethod(var)


sum = _sum
