"""Who made the torch call that the tracer is looking at: the user's code, or the library on its behalf."""

import dis
import inspect
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise, takewhile
from pathlib import Path
from types import CodeType, FrameType
from typing import cast

from .._core.front_ends import TENSOR_TYPES

# These only hand a call on to the tracer.
_RELAYS = ("voxconv._export", "voxconv._core.observed", "torch.overrides", "torch._tensor", "torch._ops")
_PASSING_SIZES_ON = ("shape", "size", "__len__", "split", "__torch_function__")


def _is_in(frame: FrameType, *packages: str) -> bool:
    return f"{frame.f_globals.get('__name__')}.".startswith(tuple(f"{name}." for name in packages))


def _is_library(frame: FrameType, *others: str) -> bool:
    return _is_in(frame, "voxconv", *(kind.package for kind in TENSOR_TYPES.values()), *others)


def _frames() -> Iterator[FrameType]:
    """From the call outwards, as far as the model's forward."""
    frame = inspect.currentframe()
    while frame and not (frame.f_code.co_name == "_follow_forward" and _is_in(frame, "voxconv._export")):
        if not _is_in(frame, *_RELAYS):
            yield frame
        frame = frame.f_back


def user_line() -> str:
    """The innermost line of the user's, such as "model.py:57". There is none in a model of library layers."""
    frame = next((f for f in _frames() if not _is_library(f, "torch", "contextlib")), None)
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else ""


def library_operation() -> str:
    """What the user asked of the library, such as "SparseTensor.dense". Empty for a direct call."""
    inside = takewhile(lambda frame: _is_library(frame, "torch.autograd", "contextlib"), _frames())
    frames = [frame for frame in inside if _is_library(frame)]
    if not frames:
        return ""
    name, owner = frames[-1].f_code.co_name, frames[-1].f_locals.get("self")
    if owner is None:
        return name
    return type(owner).__name__ if name in ("__init__", "forward") else f"{type(owner).__name__}.{name}"


def user_reading_a_size() -> FrameType | None:
    """The frame that gets the size, if it is the user's. The library's own checks are no branches."""
    for frame in _frames():
        if not _is_library(frame, "torch"):
            return frame
        if frame.f_code.co_name not in _PASSING_SIZES_ON:
            break
    return None


@lru_cache(maxsize=256)
def _constants(code: CodeType) -> tuple[object, ...]:
    """From Python 3.14 on, small integers are in the instructions."""
    return (
        *code.co_consts,
        *(step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_SMALL_INT"),
    )


def numbers_in_reach() -> set[float]:
    """What the user's running functions could compare a count with: constants, variables and attributes."""
    values: list[object] = []
    for frame in _frames():
        if not _is_library(frame, "torch", "contextlib"):
            code, variables = frame.f_code, frame.f_locals
            values += [*_constants(code), *variables.values()]
            for names in (frame.f_globals, getattr(variables.get("self"), "__dict__", {})):
                values += [names.get(name) for name in code.co_names]
    values += [item for value in values if isinstance(value, list | tuple) for item in value[:8]]
    return {cast(float, value) for value in values if type(value) in (int, float)}


def goes_on_to_compare() -> bool:
    """Whether the rest of the calling function compares with anything but 0."""
    frame = next(_frames())
    return any(
        step.offset > frame.f_lasti and step.opname in ("COMPARE_OP", "CONTAINS_OP") and before.argval != 0
        for before, step in pairwise(dis.get_instructions(frame.f_code))
    )
