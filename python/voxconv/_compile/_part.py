"""Decides for one module when to make a plan, when to run it and when to drop it."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

from .._export._example import Example
from ._call import Call, Eager, Refusal
from ._program import Outline, Program, Stale
from ._snapshot import Snapshot
from ._watch import Watch

PLANNED = "planned"
_LEARNING = "its plan is not ready; that takes two calls"
_CHANGES = "a weight, an attribute or a global that it can reach keeps changing"
_MOST_VARIANTS = 8
_LONGEST_REST = 1023
_WORTH_A_PLAN = 200  # calls


class _Variant:
    """What is known for one kind of call.

    The first call is watched, and a snapshot is taken of all that it may have read. If that still holds after
    the second, the module is traced. Each setback is followed by a longer rest.
    """

    def __init__(self) -> None:
        self.snapshot: Snapshot | None = None
        self.program: Program | None = None
        self.verified: Outline | None = None
        self.reason = _LEARNING
        self.rest: float = 0
        self.next_rest = 0

    def drop(self) -> None:
        if self.program and self.program.served >= _WORTH_A_PLAN:
            self.next_rest = 0
        self.snapshot = self.program = None

    def pause(self, reason: str) -> None:
        self.drop()
        self.reason, self.rest = reason, self.next_rest
        self.next_rest = min(2 * self.next_rest + 1, _LONGEST_REST)


class Part:
    """`outcome` is that of its latest call."""

    def __init__(self, is_whole: bool) -> None:
        self._is_whole = is_whole
        self._variants: defaultdict[Hashable, _Variant] = defaultdict(_Variant)
        self.outcome = ""

    @property
    def has_plan(self) -> bool:
        return any(variant.program and variant.program.served for variant in self._variants.values())

    def release(self, if_moved: bool = False) -> None:
        for variant in self._variants.values():
            if not if_moved or (variant.snapshot and not variant.snapshot.has_its_objects()):
                variant.drop()

    def run(self, call: Call, by_parts: Callable[[], Any]) -> Any:
        """`by_parts()` runs the module as it is, but for those of its submodules that have plans."""
        try:
            input, key = call.opened()
            if key not in self._variants and len(self._variants) == _MOST_VARIANTS:
                raise Eager(f"it has been called with over {_MOST_VARIANTS} kinds of arguments")
        except Eager as reason:
            self.outcome = str(reason)
        else:
            return self._run(self._variants[key], input, key, call, by_parts)
        return by_parts()

    def _run(
        self, variant: _Variant, input: Example, key: Hashable, call: Call, by_parts: Callable[[], Any]
    ) -> Any:
        if variant.program and variant.snapshot:
            try:
                result = variant.program.run(input, variant.snapshot)
            except Stale:
                variant.pause(_CHANGES)
            except Eager as reason:
                self.outcome = str(reason)
            else:
                self.outcome = PLANNED
                return result
        if variant.program:
            return call.run()
        if variant.rest:
            variant.rest -= 1
        else:
            try:
                call.check_modules()
                watch = Watch()
            except Eager as reason:
                variant.pause(str(reason))
            else:
                return self._learn(variant, input, key, call, watch)
        self.outcome = variant.reason
        return by_parts()

    def _learn(self, variant: _Variant, input: Example, key: Hashable, call: Call, watch: Watch) -> Any:
        result = watch.over(call.run)
        variant.reason = _LEARNING
        try:
            watch.check()
            if call.opened()[1] != key:
                raise Eager("it changes its arguments")
            if variant.snapshot is None or not watch.codes <= variant.snapshot.codes:
                variant.snapshot = Snapshot(call.module, call.forward.func, watch.codes)
            elif not variant.snapshot.holds():
                raise Eager(_CHANGES)
            else:
                variant.program = Program(call, input, variant.snapshot, self._is_whole, variant.verified)
                variant.verified = variant.program.outline
        except Refusal as refusal:
            variant.drop()
            variant.reason, variant.rest = str(refusal), float("inf")
        except Eager as reason:
            variant.pause(str(reason))
        except (RuntimeError, ReferenceError) as error:  # such as a lack of memory
            variant.pause(f"its state could not be recorded: {error}")
        self.outcome = variant.reason
        return result
