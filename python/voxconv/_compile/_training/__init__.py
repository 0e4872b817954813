"""A compiled module's calls in training mode. See docs/compile.md."""

import sys
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

import torch

from ..._core.deferred import current_tape
from .._call import Eager, check_modes
from .._watch import profiled
from .levels import Chains, Levels
from .tape import Recorder

FUSED = "fused"
_EVENT_CALLS = ("record", "record_event", "wait_stream")
_EVENTS = "it records CUDA events, which deferred layers would come after"


class Training:
    """`outcome` is that of the latest call."""

    def __init__(self) -> None:
        self.outcome = "its forward() has not been called in training mode"
        self._chains: Chains = []
        self._lone: set[int] = set()
        self._is_watched = False
        self._uses_events = False

    def call(self, run: Callable[[], Any]) -> Any:
        try:
            self._check()
        except Eager as reason:
            self.outcome = str(reason)
        else:
            levels = Levels(self._chains)
            tape, self.outcome = Recorder(levels, self._lone), "its latest call failed"
            result = tape.run(
                run if self._is_watched or sys.getprofile() else partial(self._watch, run, tape)
            )
            self._chains = levels.asked
            fusion = FUSED if tape.has_recorded else "none of its layers could be fused"
            self.outcome = _EVENTS if self._uses_events else fusion
            return result
        return run()

    def _check(self) -> None:
        if current_tape():
            raise Eager("it is part of another compiled module")
        check_modes()
        if not torch.is_grad_enabled():
            raise Eager("it is in training mode, and records no gradients")
        if self._uses_events:
            raise Eager(_EVENTS)

    def _watch(self, run: Callable[[], Any], tape: Recorder) -> Any:
        result = profiled(partial(self._see, tape), run)
        self._is_watched = True
        return result

    def _see(self, tape: Recorder, frame: FrameType, event: str, function: Any) -> None:
        """Notices an event before it is recorded."""
        if event == "c_call" and function.__name__ in _EVENT_CALLS:
            kinds = type(function.__self__).__mro__
            if any(
                kind.__module__.startswith("torch") and kind.__name__ in ("Event", "Stream") for kind in kinds
            ):
                self._uses_events = True
                tape.close()
