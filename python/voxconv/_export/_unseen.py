"""Brings before the tracer what a torch function mode does not see by itself."""

import builtins
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.overrides import handle_torch_function, has_torch_function_unary
from torch.utils._python_dispatch import TorchDispatchMode

from .._core.observed import observed
from ._counts import least

GET_ITEM, SET_ITEM = torch.Tensor.__getitem__, torch.Tensor.__setitem__  # which a trace may replace
_patching = threading.RLock()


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


@contextmanager
def _diverted(owner: object, name: str, handler: Callable[..., Any]) -> Iterator[None]:
    """In this thread, a call of the attribute becomes `handler(original, ...)`."""
    stored, original, thread = vars(owner).get(name), getattr(owner, name), threading.get_ident()

    def call(*args: Any, **kwargs: Any) -> Any:
        return (
            handler(original, *args, **kwargs)
            if threading.get_ident() == thread
            else original(*args, **kwargs)
        )

    try:
        setattr(owner, name, call)
        yield
    finally:
        thread = 0  # for a module that has imported `call` meanwhile
        if stored:
            setattr(owner, name, stored)
        else:  # It is inherited.
            delattr(owner, name)


@contextmanager
def uncompiled() -> Iterator[None]:
    """Under the relay the compiler would fail, or give up for good on each function that it met."""
    frames = sys.modules.get("torch._dynamo.eval_frame")
    with _patching, ExitStack() as stack:
        if frames and hasattr(torch.compiler, "set_stance"):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        elif frames:  # Before PyTorch 2.6, a compiled function calls this to switch the compiler on.
            name = "_maybe_set_eval_frame" if hasattr(frames, "_maybe_set_eval_frame") else "set_eval_frame"
            stack.enter_context(_diverted(frames, name, lambda switch, callback: switch(None)))
        yield


@contextmanager
def revealed(length: Callable[[Callable[[Any], int], Any], int]) -> Iterator[None]:
    """`length(len, value)` stands in for len(), which would turn a count into a plain int."""
    with _patching, ExitStack() as stack:
        stack.enter_context(_Relay())
        stack.enter_context(_diverted(torch._C.ScriptFunction, "__call__", _call_script))
        stack.enter_context(_diverted(torch._C.ScriptMethod, "__call__", _call_script))
        if torch.__version__ < "2.6":  # In 2.1 a mode does not see most kinds of indexing whole.
            stack.enter_context(_diverted(torch.Tensor, "__getitem__", _shown))
            stack.enter_context(_diverted(torch.Tensor, "__setitem__", _shown))
        stack.enter_context(_diverted(builtins, "len", length))
        stack.enter_context(_diverted(builtins, "min", least))
        yield
