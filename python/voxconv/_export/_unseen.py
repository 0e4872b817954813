"""Brings before the tracer what a torch function mode does not see by itself."""

import builtins
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import _C
from torch.overrides import TorchFunctionMode, handle_torch_function, has_torch_function_unary
from torch.utils._python_dispatch import TorchDispatchMode, _pop_mode

from .._core.observed import observed
from .._core.undo import Result, Undo, hold, outside_inference_mode, undoing
from ._counts import least

GET_ITEM, SET_ITEM = torch.Tensor.__getitem__, torch.Tensor.__setitem__  # which a trace may replace
TRACING = threading.RLock()


class _Relay(TorchDispatchMode):
    """Repeats from Python each operator that C++ called, which shows it to a function mode that missed it.

    Those are the operators of compiled extensions, and in PyTorch 2.1 most kinds of indexing.
    """

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or PyTorch imports its compiler, which takes seconds.

    def __torch_dispatch__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return func(*args, **(kwargs or {}))


@observed
def torchscript(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Compiled code is one step, since neither its branches nor the sizes that it reads can be seen."""
    return call(*args, **kwargs)


def _call_script(call: Callable[..., Any], script: object, /, *args: Any, **kwargs: Any) -> Any:
    """A compiled function still knows its Python source, which can be traced."""
    source = getattr(script, "_torchdynamo_inline", None)
    return source(*args, **kwargs) if source else torchscript(call, script, *args, **kwargs)


def _shown(method: Callable[..., Any], *args: Any) -> Any:
    return handle_torch_function(method, (), *args) if has_torch_function_unary(None) else method(*args)


def _divert(undo: Undo, owner: object, name: str, handler: Callable[..., Any]) -> None:
    """In this thread, a call of the attribute becomes `handler(original, ...)`."""
    stored, original, thread = vars(owner).get(name), getattr(owner, name), threading.get_ident()

    def call(*args: Any, **kwargs: Any) -> Any:
        return (
            handler(original, *args, **kwargs)
            if threading.get_ident() == thread
            else original(*args, **kwargs)
        )

    def restore() -> None:
        nonlocal thread
        thread = 0  # for a module that has imported `call` meanwhile
        if stored:
            setattr(owner, name, stored)
        elif name in vars(owner):  # It was inherited.
            delattr(owner, name)

    undo.append(restore)
    setattr(owner, name, call)


def _stop_compiler(undo: Undo) -> None:
    """Under the relay the compiler would fail, or give up for good on each function that it met."""
    frames = sys.modules.get("torch._dynamo.eval_frame")
    if frames and hasattr(frames, "_stance"):
        undo.append(partial(setattr, frames, "_stance", frames._stance))
        torch.compiler.set_stance("force_eager")
    elif frames:  # Before PyTorch 2.6, a compiled function calls this to switch the compiler on.
        name = "_maybe_set_eval_frame" if hasattr(frames, "_maybe_set_eval_frame") else "set_eval_frame"
        _divert(undo, frames, name, lambda switch, callback: switch(None))


def tracing(work: Callable[[], Result], grad_mode: bool) -> Result:
    """Runs `work()` out of inference mode, with no compiler, and with no other thread's trace beside it."""

    def prepared(undo: Undo) -> Result:
        hold(undo, TRACING)
        _stop_compiler(undo)
        with outside_inference_mode():
            torch.set_grad_enabled(grad_mode)
            return work()

    return undoing(prepared)


def _pop_modes(function_modes: int, dispatch_modes: int) -> None:
    """Down to those counts. PyTorch takes a mode off while that runs, and may not have put it back."""
    while _C._len_torch_function_stack() > function_modes:
        _C._pop_torch_function_stack()
    while _C._len_torch_dispatch_stack() > dispatch_modes:
        _pop_mode()


def reveal_to(
    undo: Undo, mode: TorchFunctionMode, length: Callable[[Callable[[Any], int], Any], int]
) -> None:
    """Inside `tracing()`. `length(len, value)` stands in for len(), which would make a count a plain int."""
    _divert(undo, _C.ScriptFunction, "__call__", _call_script)
    _divert(undo, _C.ScriptMethod, "__call__", _call_script)
    if torch.__version__ < "2.6":  # In 2.1 a mode does not see most kinds of indexing whole.
        _divert(undo, torch.Tensor, "__getitem__", _shown)
        _divert(undo, torch.Tensor, "__setitem__", _shown)
    _divert(undo, builtins, "len", length)
    _divert(undo, builtins, "min", least)
    undo.append(partial(_pop_modes, _C._len_torch_function_stack(), _C._len_torch_dispatch_stack()))
    _C._push_on_torch_dispatch_stack(_Relay())
    _C._push_on_torch_function_stack(mode)
