"""Containers, and PyTorch's row-wise layers for sparse tensors."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from torch import nn

from ..._core.ops.modes import is_unwatched
from .core import SparseConvTensor

__all__ = [
    "Identity",
    "RemoveGrid",
    "SparseBatchNorm",
    "SparseIdentity",
    "SparseModule",
    "SparseReLU",
    "SparseSequential",
    "SparseSyncBatchNorm",
    "ToDense",
    "assign_name_for_sparse_modules",
    "is_spconv_module",
]


class SparseModule(nn.Module):
    """Marks a module to which SparseSequential gives the sparse tensor, and not its features."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name
        self._sparse_unique_name = ""


def is_spconv_module(module: nn.Module) -> bool:
    return isinstance(module, SparseModule | SparseBatchNorm | SparseReLU)


def is_sparse_conv(module: nn.Module) -> bool:
    return isinstance(module, SparseModule) and hasattr(module, "conv1x1")


def assign_name_for_sparse_modules(module: nn.Module) -> None:
    for name, inner in module.named_modules():
        if isinstance(inner, SparseModule):
            inner._sparse_unique_name = name


def _on_features(module: nn.Module, input: SparseConvTensor) -> SparseConvTensor:
    """With no rows a module runs only if other ranks wait for it: for its gradients, or its statistics."""
    if type(module) is nn.BatchNorm1d:
        return input._normalized(module)
    if type(module) is nn.ReLU and is_unwatched(module):
        return input._rectified(module.inplace)
    if input._F.shape[0] or isinstance(module, nn.SyncBatchNorm) or any(True for _ in module.parameters()):
        return input._with(module(input._F))
    return input


class SparseSequential(SparseModule):
    """Takes modules, an OrderedDict of them, or keywords. PyTorch's own are given the features."""

    def __init__(self, *args: Any, **kwargs: nn.Module) -> None:
        super().__init__()
        is_named = len(args) == 1 and isinstance(args[0], OrderedDict)
        for name, module in args[0].items() if is_named else enumerate(args):
            self.add_module(str(name), module)
        for name, module in kwargs.items():
            if name in self._modules:
                raise ValueError(f"there is already a module named {name!r}")
            self.add_module(name, module)

    def __getitem__(self, idx: int) -> Any:
        return list(self._modules.values())[idx]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def __len__(self) -> int:
        return len(self._modules)

    def add(self, module: nn.Module, name: str | None = None) -> None:
        if name is None and str(len(self)) in self._modules:
            raise KeyError(f"there is already a module named '{len(self)}'")
        self.add_module(str(len(self)) if name is None else name, module)

    def forward(self, input: Any) -> Any:
        for module in self:
            is_dense = isinstance(input, SparseConvTensor) and not is_spconv_module(module)
            input = _on_features(module, input) if is_dense else module(input)
        return input


class SparseBatchNorm(nn.BatchNorm1d):
    def forward(self, input: Any) -> Any:
        plain = super().forward
        return input._normalized(self, plain) if isinstance(input, SparseConvTensor) else plain(input)


class SparseSyncBatchNorm(nn.SyncBatchNorm):
    def forward(self, input: Any) -> Any:
        plain = super().forward
        return input._with(plain(input._F)) if isinstance(input, SparseConvTensor) else plain(input)


class SparseReLU(nn.ReLU):
    def forward(self, input: Any) -> Any:
        return (
            input._rectified(self.inplace) if isinstance(input, SparseConvTensor) else super().forward(input)
        )


class SparseIdentity(nn.Identity):
    def forward(self, input: Any) -> Any:
        return input.shadow_copy() if isinstance(input, SparseConvTensor) else input


class Identity(nn.Module):
    def forward(self, input: Any) -> Any:
        return input

    def input_spatial_size(self, out_size: Any) -> Any:
        return out_size


class ToDense(SparseModule):
    def forward(self, x: SparseConvTensor) -> Any:
        return x.dense()


class RemoveGrid(SparseModule):
    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        x.grid = None
        return x
