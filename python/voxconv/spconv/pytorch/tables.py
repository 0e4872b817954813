"""Modules that make and join lists of tensors."""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from .core import SparseConvTensor
from .functional import sparse_add
from .modules import SparseModule

__all__ = ["AddTable", "AddTableMisaligned", "ConcatTable", "JoinTable"]


class _Join(SparseModule):
    def input_spatial_size(self, out_size: Any) -> Any:
        return out_size

    def _aligned(self, tensors: Sequence[SparseConvTensor]) -> list[Tensor]:
        first = tensors[0]
        for other in tensors[1:]:
            ours, theirs = first._sites(), other._sites()
            if not (ours.voxels is theirs.voxels or torch.equal(first.indices, other.indices)):
                raise ValueError(
                    f"{type(self).__name__} needs tensors with the same indices in the same order; "
                    "AddTableMisaligned takes any"
                )
        return [tensor._F for tensor in tensors]


class JoinTable(_Join):
    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return input[0]._with(torch.cat(self._aligned(input), 1))


class AddTable(_Join):
    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return input[0]._with(reduce(operator.add, self._aligned(input)))


class AddTableMisaligned(_Join):
    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return sparse_add(*input)


class ConcatTable(SparseModule):
    """Gives the list of its modules' results."""

    def add(self, module: nn.Module) -> "ConcatTable":
        self.add_module(str(len(self._modules)), module)
        return self

    def forward(self, input: Any) -> list[Any]:
        return [module(input) for module in self._modules.values() if module is not None]

    def input_spatial_size(self, out_size: Any) -> Any:
        first: Any = self._modules["0"]
        return first.input_spatial_size(out_size)
