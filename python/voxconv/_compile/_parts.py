"""Finds the largest modules of a model that plans can run."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from torch.nn import Module

from .._core.front_ends import tensor_type_of
from .._core.undo import Undo, hold, undoing
from ._call import Call, Eager, check_modes
from ._part import PLANNED, Part
from ._split import split
from ._training import Training

# A plan has a cost of its own, and builds maps that a layer would share with its neighbours.
_LEAST_LAYERS = 8


def _is_large(module: Module) -> bool:
    matrices = (any(p.ndim > 1 for p in inner.parameters(recurse=False)) for inner in module.modules())
    return sum(matrices) >= _LEAST_LAYERS


class Parts:
    """It does not hold the model, so that the plans' memory goes as soon as that does."""

    def __init__(self) -> None:
        self.training = Training()
        self._lock = threading.RLock()
        self._whole = Part(is_whole=True)
        self._inner: dict[Module, Part] = {}
        self._below: dict[Part, list[Module]] = {}
        self._calls = 0
        self._reason = "its forward() has not been called in eval mode; other methods run as before"

    def release(self, if_moved: bool = False) -> None:
        undoing(self._release, if_moved)

    def _release(self, undo: Undo, if_moved: bool) -> None:
        hold(undo, self._lock)
        for part in (self._whole, *self._inner.values()):
            part.release(if_moved)

    def report(self, model: Module) -> dict[str, str]:
        return undoing(self._report, model)

    def _report(self, undo: Undo, model: Module) -> dict[str, str]:
        hold(undo, self._lock)
        if self._reason:
            return {"": self._reason}
        parts = {name: self._inner.get(module) for name, module in model.named_modules()}
        return {
            name: part.outcome for name, part in {**parts, "": self._whole}.items() if part and part.outcome
        }

    def call(self, model: Module, forward: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        call = Call(model, partial(forward, model), args, kwargs)
        try:
            check_modes()
        except Eager as reason:
            self._reason = str(reason)
        else:
            return undoing(self._call, call)
        return call.run()

    def _call(self, undo: Undo, call: Call) -> Any:
        hold(undo, self._lock)
        self._reason = ""
        self._calls += 1
        if self._calls.bit_count() == 1:  # Modules may be replaced.
            self._survey(call.module)
        for part in self._inner.values():
            part.outcome = ""
        return self._run(self._whole, call)

    def _survey(self, model: Module) -> None:
        plain = (m for m in model.modules() if "forward" not in vars(m) or self._is_diverted(m))
        large = [module for module in plain if module is not model and _is_large(module)]
        self._inner = {module: self._inner.get(module) or Part(is_whole=False) for module in large}
        self._below = {self._whole: large}
        for module, part in self._inner.items():
            self._below[part] = [
                inner for inner in module.modules() if inner in large and inner is not module
            ]

    def _run(self, part: Part, call: Call) -> Any:
        """A module that is given no sparse tensor may make one, and have a plan for what follows."""
        takes_one = any(map(tensor_type_of, (*call.args, *call.kwargs.values())))
        found = None if takes_one else split(call.forward.func)
        if found is None:
            return self._run_on_tensor(part, call)
        below = self._below.get(part, [])

        def run_inner(tensor: Any) -> Any:
            inner = Call(call.module, partial(found.inner, call.module), (tensor,), {})
            return self._diverting(below, partial(self._run_on_tensor, part, inner), divert=False)

        part.outcome = "it did not get through its sparse layers"
        return self._diverting(below, partial(found.outer, run_inner, call.module, *call.args, **call.kwargs))

    def _run_on_tensor(self, part: Part, call: Call) -> Any:
        below = self._below.get(part, [])
        was_planned = part.has_plan
        result = part.run(call, partial(self._diverting, below, call.run))
        if part.outcome == PLANNED and not was_planned:
            for module in below:
                self._inner[module].release()
        return result

    def _enter(self, module: Module, /, *args: Any, **kwargs: Any) -> Any:
        """Stands in for a submodule's forward(), which another thread may call too."""
        call = Call(module, partial(type(module).forward, module), args, kwargs)
        if not self._lock._is_owned():  # type: ignore[attr-defined]
            return call.run()
        part = self._inner[module]
        return self._diverting([module, *self._below[part]], partial(self._run, part, call), divert=False)

    def _diverting(self, modules: list[Module], run: Callable[[], Any], divert: bool = True) -> Any:
        """During `run()`, calls of these modules come here, or if not `divert` go their own way."""

        def changed(undo: Undo) -> Any:
            for module in modules:
                if self._is_diverted(module) != divert:
                    undo.append(partial(self._set, module, not divert))
                    self._set(module, divert)
            return run()

        return undoing(changed)

    def _is_diverted(self, module: Module) -> bool:
        return getattr(vars(module).get("forward"), "func", None) == self._enter

    def _set(self, module: Module, divert: bool) -> None:
        if divert:
            vars(module).setdefault("forward", partial(self._enter, module))
        elif self._is_diverted(module):
            del vars(module)["forward"]
