"""Finds the largest modules of a model that plans can run."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch.nn import Module

from .._core.front_ends import tensor_type_of
from ._call import Call, Eager, check_modes
from ._part import PLANNED, Part
from ._split import split
from ._training import Training

# A plan has a cost of its own, and builds maps that a layer would share with its neighbours.
_LEAST_LAYERS = 8


def _is_large(module: Module) -> bool:
    matrices = (any(p.ndim > 1 for p in inner.parameters(recurse=False)) for inner in module.modules())
    return "forward" not in vars(module) and sum(matrices) >= _LEAST_LAYERS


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
        with self._lock:
            for part in (self._whole, *self._inner.values()):
                part.release(if_moved)

    def report(self, model: Module) -> dict[str, str]:
        with self._lock:
            if self._reason:
                return {"": self._reason}
            parts = {name: self._inner.get(module) for name, module in model.named_modules()}
            return {
                name: part.outcome
                for name, part in {**parts, "": self._whole}.items()
                if part and part.outcome
            }

    def call(self, model: Module, forward: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        call = Call(model, partial(forward, model), args, kwargs)
        try:
            check_modes()
        except Eager as reason:
            self._reason = str(reason)
        else:
            with self._lock:
                self._reason = ""
                self._calls += 1
                if self._calls.bit_count() == 1:  # Modules may be replaced.
                    self._survey(model)
                for part in self._inner.values():
                    part.outcome = ""
                return self._run(self._whole, call)
        return call.run()

    def _survey(self, model: Module) -> None:
        large = [module for module in model.modules() if module is not model and _is_large(module)]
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
            with self._diverted(below, divert=False):
                return self._run_on_tensor(
                    part, Call(call.module, partial(found.inner, call.module), (tensor,), {})
                )

        part.outcome = "it did not get through its sparse layers"
        with self._diverted(below):
            return found.outer(run_inner, call.module, *call.args, **call.kwargs)

    def _run_on_tensor(self, part: Part, call: Call) -> Any:
        below = self._below.get(part, [])

        def by_parts() -> Any:
            with self._diverted(below):
                return call.run()

        was_planned = part.has_plan
        result = part.run(call, by_parts)
        if part.outcome == PLANNED and not was_planned:
            for module in below:
                self._inner[module].release()
        return result

    def _enter(self, module: Module, /, *args: Any, **kwargs: Any) -> Any:
        """Stands in for a submodule's forward(), which another thread may call too."""
        call = Call(module, partial(type(module).forward, module), args, kwargs)
        if not self._lock.acquire(blocking=False):
            return call.run()
        try:
            part = self._inner[module]
            with self._diverted([module, *self._below[part]], divert=False):
                return self._run(part, call)
        finally:
            self._lock.release()

    @contextmanager
    def _diverted(self, modules: list[Module], divert: bool = True) -> Iterator[None]:
        """For a while, calls of these modules come here, or if not `divert` go their own way."""
        changed = [module for module in modules if self._set(module, divert)]
        try:
            yield
        finally:
            for module in changed:
                self._set(module, not divert)

    def _set(self, module: Module, divert: bool) -> bool:
        attributes = vars(module)
        if divert and "forward" not in attributes:
            attributes["forward"] = partial(self._enter, module)
        elif not divert and getattr(attributes.get("forward"), "func", None) == self._enter:
            del attributes["forward"]
        else:
            return False
        return True
