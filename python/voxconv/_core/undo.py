"""Temporary changes to a model or to the process, which Ctrl-C cannot leave in place.

A context manager will not do. A signal handler runs as a function starts or as a C function returns, which
may be just after `__enter__` has made its change, or just before `__exit__` undoes it.
"""

from collections.abc import Callable
from contextlib import ExitStack, _GeneratorContextManager
from functools import partial
from traceback import walk_tb
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

import torch
from torch.nn import Module

_CONTEXT_METHODS = (_GeneratorContextManager.__enter__.__code__, _GeneratorContextManager.__exit__.__code__)
_Args = ParamSpec("_Args")
Result = TypeVar("Result")
Undo: TypeAlias = list[Callable[[], object]]
"""A step is appended before its change is made. So it must do no harm without the change, or if run twice."""

outside_inference_mode = partial(torch._C._InferenceMode, False)
"""A context that turns gradients on, and restores both modes at the latest when its `with` is unwound.

`torch.inference_mode(False)` may leave its guard in the traceback, to restore them when that is dropped.
"""


def undoing(
    work: Callable[Concatenate[Undo, _Args], Result], /, *args: _Args.args, **kwargs: _Args.kwargs
) -> Result:
    """Runs `work(undo, ...)`, and then the steps that it has appended, last first."""
    undo: Undo = []
    try:
        try:
            return work(undo, *args, **kwargs)
        except BaseException as error:
            _close_contexts(error)
            raise
        finally:
            while undo:
                undo[-1]()
                undo.pop()
    finally:
        if undo:  # Ctrl-C or a step's own error has cut that short.
            with ExitStack() as rest:
                for step in undo:
                    rest.callback(step)


def _close_contexts(error: BaseException) -> None:
    """An interrupted `@contextmanager` would run its `finally` only when the traceback is dropped.

    PyTorch has one that would then put a mode back on its stack.
    """
    for passed, _ in walk_tb(error.__traceback__):
        for frame in (passed, passed.f_back):  # The handler may have run in a profile function.
            if frame and frame.f_code in _CONTEXT_METHODS:
                frame.f_locals["self"].gen.close()


def hold(undo: Undo, lock: Any) -> None:
    """Takes an RLock. In Python 3.14 even a `with` statement whose methods are in C can miss its exit."""
    if not lock._is_owned():
        undo.append(lambda: lock._is_owned() and lock.release())
        lock.acquire()


def set_eval_mode(undo: Undo, model: Module) -> None:
    """Afterwards each module has its own mode again."""
    # From the top down, train() undoes all that eval() did, such as LoRA's merging. It may set other flags.
    modes = [(module, module.training) for module in model.modules()]
    undo += [partial(setattr, module, "training", training) for module, training in modes]
    undo += [partial(_switch_back, *mode) for mode in reversed(modes)]
    _switch(model.eval)


def _switch_back(module: Module, training: bool) -> None:
    if module.training != training:
        _switch(partial(module.train, training))


def _switch(method: Callable[[], object]) -> None:
    """It may change weights in place, or make new ones that training needs."""
    with outside_inference_mode():
        torch.set_grad_enabled(False)
        method()


def add_hook(
    undo: Undo, register: Callable[..., object], module: Module, hook: Callable[..., Any], **options: bool
) -> None:
    """`register` is the method of Module for forward hooks, or for pre-hooks."""
    undo.append(partial(_remove_hook, module, hook))
    register(module, hook, **options)


def _remove_hook(module: Module, hook: Callable[..., Any]) -> None:
    for hooks in (module._forward_pre_hooks, module._forward_hooks):
        for key in [key for key, other in hooks.items() if other is hook]:
            module._forward_hooks_always_called.pop(key, None)
            del hooks[key]
