"""Finding PyTorch's functions by name."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor
from torch.nn import functional

from ..._core.graph import Rule, export_rule


def functions_named(names: str) -> Iterator[object]:
    """Each as a function and as a method, in place too. A name that this PyTorch lacks is skipped."""
    for name in names.split():
        for owner in (torch, Tensor, functional, torch.special):
            yield from filter(callable, (getattr(owner, name, None), getattr(owner, f"{name}_", None)))


def register(rules: Mapping[str, Rule]) -> set[object]:
    """Returns the functions."""
    for names, rule in rules.items():
        export_rule(*functions_named(names))(rule)
    return set(functions_named(" ".join(rules)))
