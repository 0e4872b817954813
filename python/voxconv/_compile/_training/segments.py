"""Runs a tape's steps: fused where they can be, and several as one node of autograd's graph.

A segment is a run of steps that has one result. Nobody can reach its other values, so to a hook or to
`autograd.grad()` it looks as its layers would.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from ..._core.ops.modes import is_plain_inference
from ..._core.profiling import named
from .steps import Convolution, Norm, Plain, Slots, Step, Value

# Without it, a backward pass cannot tell that it is the last.
_keeps_graph = getattr(torch._C._autograd, "_get_current_graph_task_keep_graph", lambda: True)


def _absorbs(norm: Norm, step: Plain) -> bool:
    """Makes the step part of the norm that comes just before it, if it can."""
    others = [x for x in step.inputs if x is not norm.out]
    if norm.relu or norm.out.is_held or norm.out.readers > 1 or len(others) == len(step.inputs):
        return False
    if not others:
        norm.relu = True
    elif norm.inputs[3] is None:
        norm.inputs[3] = others[0]
    else:
        return False
    norm.out = step.out
    return True


def _fused(steps: list[Step]) -> list[Step]:
    kept: list[Step] = []
    for step in steps:
        if not (type(step) is Plain and kept and type(last := kept[-1]) is Norm and _absorbs(last, step)):
            kept.append(step)
        for value in step.inputs:
            if type(value) is Value:
                value.last_reader = len(kept) - 1
    return kept


def _segments(steps: list[Step]) -> Iterator[list[Any]]:
    """The last first."""
    end = len(steps)
    for start in range(end - 1, 0, -1):
        before = steps[start - 1]
        value = before.out
        if (
            value.is_held
            or not start <= value.last_reader < end
            or Plain in (type(before), type(steps[start]))
        ):
            yield steps[start:end]
            end = start
    yield steps[:end]


def _give_slots(segment: list[Step]) -> list[Tensor]:
    """Returns the tensors that come from outside. Those fill the slots from 1 on, and the steps the last."""
    outside: list[Tensor] = []
    slots = {id(None): 0}
    for slot, step in enumerate(segment, -len(segment)):
        step.slots = []
        for given in step.inputs:
            operand = given.tensor if type(given) is Value and given.tensor is not None else given
            found = slots.get(id(operand))
            if found is None:
                outside.append(operand)  # type: ignore[arg-type]
                found = slots[id(operand)] = len(outside)
            step.slots.append(found)
        slots[id(step.out)] = slot
    return outside


def _run_segment(segment: list[Step], outside: list[Tensor]) -> Tensor:
    return _Segment.apply(segment, *outside)


def run_steps(steps: list[Step]) -> None:
    """Afterwards each value that is held has its tensor."""
    for segment in reversed(list(_segments(_fused(steps)))):
        outside, last = _give_slots(segment), segment[-1]
        if type(last) is Plain:
            last.out.tensor = last.function(*[outside[slot - 1] for slot in last.slots])
        else:
            last.out.tensor = named("fused_layers", _run_segment)(segment, outside)
        for step in segment:
            del step.inputs, step.out


def _narrowed(segment: list[Convolution | Norm], values: Slots) -> dict[int, Tensor]:
    """The weights in autocast's type, by their step's id, from one launch."""
    narrow, wide = {}, []
    for step in segment:
        if type(step) is Convolution and step.dtype is not None and step.dtype != step.weights_dtype:
            wide.append(values[step.slots[1]])
            narrow[id(step)] = torch.empty_like(
                wide[-1], dtype=step.dtype, memory_format=torch.contiguous_format
            )
    if wide:
        torch._foreach_copy_(list(narrow.values()), wide)
    return narrow


class _Segment(Function):
    @staticmethod
    def forward(ctx: Any, segment: list[Convolution | Norm], *outside: Tensor) -> Tensor:
        values: Slots = [None, *outside, *[None] * len(segment)]
        needs = [*ctx.needs_input_grad, *[False] * len(segment)]
        narrow = _narrowed(segment, values)
        saved: list[Tensor | None] = []
        for slot, step in enumerate(segment, -len(segment)):
            values[slot], operands = step.forward(values, narrow)
            needs[slot] = True in [needs[operand] for operand in step.slots]
            saved += operands
        ctx.save_for_backward(*saved)
        # Only second derivatives read these. As with the plain layers, some may change in the meantime.
        ctx.outside = [(tensor, 0 if tensor.is_inference() else tensor._version) for tensor in outside]
        ctx.segment, ctx.needs = segment, needs
        return values[-1]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        differentiate = _gradients if is_plain_inference() else _recorded_gradients
        gradients = named("fused_layers_backward", differentiate)(ctx, ctx.saved_tensors, grad)
        if not _keeps_graph():
            ctx.outside = ctx.segment = None
        return None, *gradients


def _gradients(ctx: Any, saved: Slots, grad: Tensor) -> Slots:
    segment, needs = ctx.segment, ctx.needs
    gradients: Slots = [None] * len(needs)
    gradients[-1], end = grad, len(saved)
    for slot in range(-1, -len(segment) - 1, -1):
        step = segment[slot]
        if needs[slot]:
            step.backward(saved[end - step.SAVED : end], gradients[slot], slot < -1, needs, gradients)
            gradients[slot] = None
        end -= step.SAVED
    return gradients[1 : -len(segment)]


def _recorded_gradients(ctx: Any, saved: Slots, grad: Tensor) -> Sequence[Tensor | None]:
    """Runs the layers again as they would without a tape, and has autograd record their gradients."""
    if any(not tensor.is_inference() and tensor._version != version for tensor, version in ctx.outside):
        raise RuntimeError(
            "a weight or an input of a compiled module's layers has been modified by an inplace operation, "
            "but its second derivatives need it"
        )
    segment, recording = ctx.segment, torch.is_grad_enabled()
    with torch.enable_grad():
        # Views, so that a gradient does not also flow from one of them to another.
        outside = [tensor.view_as(tensor) for tensor, _ in ctx.outside]
        values: Slots = [None, *outside, *[None] * len(segment)]
        for slot, step in enumerate(segment, -len(segment)):
            values[slot], saved = step.recorded(values, saved), saved[step.SAVED :]
    wanted = [need and x.requires_grad for need, x in zip(ctx.needs_input_grad[1:], outside, strict=True)]
    leaves = [tensor for tensor, is_wanted in zip(outside, wanted, strict=True) if is_wanted]
    found = iter(torch.autograd.grad(values[-1], leaves, grad, create_graph=recording))
    return [next(found) if is_wanted else None for is_wanted in wanted]
