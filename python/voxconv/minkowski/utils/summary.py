"""A table of a model's layers."""

from functools import partial
from typing import Any

import torch
from torch import nn

from ..._core.undo import Undo, add_hook, set_eval_mode, undoing
from .._sparse_tensor import SparseTensor
from .._tensor import Tensor

__all__ = ["SparseTensor", "minkowski_summary_string", "summary"]


def _matrices(output: object) -> list[torch.Tensor]:
    if isinstance(output, list | tuple):
        return [matrix for part in output for matrix in _matrices(part)]
    if isinstance(output, Tensor):
        return [output._F]
    return [output] if isinstance(output, torch.Tensor) else []


def _trace(model: nn.Module, input: object) -> list[tuple[nn.Module, str, int]]:
    """Each call's module, output shapes and output bytes. It runs in eval mode, to change no statistics."""
    calls = []

    def record(module: nn.Module, _: object, output: object) -> None:
        matrices = _matrices(output)
        shapes = ", ".join(str(list(matrix.shape)) for matrix in matrices)
        calls.append((module, shapes, sum(matrix.nbytes for matrix in matrices)))

    def run(undo: Undo) -> None:
        for module in model.modules():
            if type(module) is not nn.Sequential:
                add_hook(undo, nn.Module.register_forward_hook, module, record)
        undo.append(partial(torch.set_grad_enabled, torch.is_grad_enabled()))
        torch.set_grad_enabled(False)
        set_eval_mode(undo, model)
        model(input)

    undoing(run)
    return calls


def minkowski_summary_string(model: nn.Module, summary_input: Any) -> tuple[str, tuple[int, int]]:
    """What `summary` prints, and what it returns."""
    calls = _trace(model, summary_input)
    table = [("Layer", "Output shape", "Parameters")]
    for number, (module, shapes, _) in enumerate(calls, 1):
        own = sum(parameter.numel() for parameter in module.parameters(recurse=False))
        table.append((f"{type(module).__name__}-{number}", shapes, f"{own:,}"))
    first, second, third = (max(map(len, column)) for column in zip(*table, strict=True))
    lines = [f"{name:<{first}}  {shapes:>{second}}  {count:>{third}}" for name, shapes, count in table]
    parameters = list(model.parameters())
    total = sum(parameter.numel() for parameter in parameters)
    trainable = sum(parameter.numel() for parameter in parameters if parameter.requires_grad)
    outputs = sum(size for module, _, size in calls if next(module.children(), None) is None)
    lines += [
        "",
        f"Parameters: {total:,}, of which {trainable:,} are trainable",
        f"Parameter memory: {sum(parameter.nbytes for parameter in parameters) / 2**20:.2f} MiB",
        f"Outputs of all layers: {outputs / 2**20:.2f} MiB",
    ]
    return "\n".join(lines), (total, trainable)


def summary(model: nn.Module, summary_input: Any) -> tuple[int, int]:
    """Runs the model and prints its layers. Returns the number of parameters, and of trainable ones."""
    text, counts = minkowski_summary_string(model, summary_input)
    print(text)
    return counts
