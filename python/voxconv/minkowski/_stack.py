"""Joining tensors that share their rows. Each function takes them one by one, or as one list."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import torch

from ._rowwise import AnyTensor, features_of

_Matrices = list[torch.Tensor]


def _join(given: Sequence[Any], name: str, operation: Callable[[_Matrices], torch.Tensor]) -> Any:
    tensors = given[0] if len(given) == 1 and isinstance(given[0], list | tuple) else given
    if not tensors:
        raise ValueError(f"{name} needs at least one tensor")
    matrices = [features_of(tensor, name) for tensor in tensors]
    for tensor in tensors[1:]:
        tensors[0]._check_same_rows(tensor)
    return tensors[0]._with(operation(matrices))


def _total(matrices: _Matrices) -> torch.Tensor:
    widths = [matrix.shape[1] for matrix in matrices]
    if len({*widths} - {1}) > 1:
        raise ValueError(f"the tensors must have the same number of channels, not {widths}")
    return reduce(operator.add, matrices)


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
