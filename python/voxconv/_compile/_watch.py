"""Sees which of the user's code a call runs, and whether that has effects which a plan would leave out."""

import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import torch
from torch.nn import Module

from ._call import Eager

LIBRARIES = ("torch", "voxconv", "numpy")
_PURE = (
    *LIBRARIES,
    "builtins",
    "math",
    "itertools",
    "collections",
    "_collections",
    "_operator",
    "_functools",
    "_abc",
)
_IMPURE = ("numpy.random", "torch.distributed", "torch.nn.parallel", "torch.serialization")
_IMPURE_BUILTINS = (
    print,
    input,
    open,
    exec,
    eval,
    globals,
    torch.is_inference_mode_enabled,
    torch._assert_async,
)


def package_of(module: object) -> str:
    return str(module).partition(".")[0]


def profiled(see: Callable[[FrameType, str, Any], None], run: Callable[[], Any]) -> Any:
    try:
        sys.setprofile(see)
        return run()
    finally:
        sys.setprofile(None)


class Watch:
    """The user's code is all but the libraries', and the standard library's where they call it."""

    def __init__(self) -> None:
        if sys.getprofile() is not None:
            raise Eager("a Python profiler is active, so its calls cannot be watched")
        self.codes: set[CodeType] = set()
        self._is_users = [False]  # for each frame
        self._made: dict[int, object] = {}  # the modules that were made during the call
        self._objection = ""

    def over(self, run: Callable[[], Any]) -> Any:
        return profiled(self._see, run)

    def check(self) -> None:
        if self._objection:
            raise Eager(self._objection)

    def _see(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "call":
            self._see_python(frame)
        elif event == "return":
            self._is_users[1:] = self._is_users[1:-1]
        elif event == "c_call" and self._is_users[-1]:
            owner = function.__self__
            module = function.__module__ or (owner if isinstance(owner, type) else type(owner)).__module__
            if package_of(module) not in _PURE or module.startswith(_IMPURE) or function in _IMPURE_BUILTINS:
                self._object(f"it calls {function.__qualname__}(), which a plan would not")

    def _see_python(self, frame: FrameType) -> None:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        package = package_of(module)
        is_users = package not in LIBRARIES and (self._is_users[-1] or package not in sys.stdlib_module_names)
        self._is_users.append(is_users)
        if is_users:
            self.codes.add(code)
        elif module.startswith(_IMPURE):
            self._object(f"it calls {module}, which a plan would not")
        elif code is Module.__init__.__code__:
            self._made[id(frame.f_locals["self"])] = frame.f_locals["self"]
        elif code is Module.__setattr__.__code__ and id(frame.f_locals["self"]) not in self._made:
            owner, name = type(frame.f_locals["self"]).__name__, frame.f_locals["name"]
            self._object(f"it assigns to {owner}.{name}, which a plan would not")

    def _object(self, reason: str) -> None:
        self._objection = self._objection or reason
