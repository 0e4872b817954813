"""Keeps `torch.compile` out of the code that handles sparse tensors.

Each layer would break its graph, each piece would be compiled again for new counts of rows, and the pieces
would be slower than eager. So a function that is seen to call the library runs as it is. The functions that
it calls are still compiled, if they use only PyTorch.

Both marks below are attributes that only the compiler reads. So they cost an eager call nothing, and the
compiler, which takes seconds to import, is not needed to set them.
"""

import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any

import torch

from .caches import cached_on_device

_frames: Any = torch._C._dynamo.eval_frame
_REASON = "voxconv's layers and tensors run outside compiled graphs; compile the dense parts by themselves"


def _give_up(context: Any) -> None:
    """Runs inside the compiler."""
    from torch._dynamo import exc, external_utils

    compiled = context._i_will_not_complain_if_bc_breaks_InstructionTranslator().output.root_tx
    # A frame is skipped for good, and that module's one frame wraps every compiled nn.Sequential.
    if compiled.one_graph or compiled.f_code.co_filename == external_utils.__file__:
        raise exc.Unsupported(_REASON)
    # An older PyTorch would still compile the parts before and after the call.
    vars(compiled).update(one_graph=True, checkpoint=None, current_speculation=None)
    raise exc.SkipFrame(_REASON)


def _stand_in(*args: Any, **kwargs: Any) -> None:
    """What the compiler traces in the place of each function."""
    from torch._dynamo.comptime import comptime

    comptime(_give_up)


def _never_compile(code: CodeType) -> None:
    if hasattr(_frames, "set_code_exec_strategy"):
        skip = _frames._FrameAction.SKIP
        _frames.set_code_exec_strategy(code, _frames._FrameExecStrategy(skip, skip))
    elif hasattr(_frames, "skip_code"):  # Before PyTorch 2.7 the mark does not cover what the code calls.
        _frames.skip_code(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            _never_compile(constant)


def _functions(values: Iterable[Any], module: str) -> Iterator[FunctionType]:
    """Those of the module among the values, and inside their classes, descriptors and decorators."""
    for value in values:
        if isinstance(value, type):
            if value.__module__ == module:
                yield from _functions(vars(value).values(), module)
        elif isinstance(value, property):
            yield from _functions((value.fget, value.fset), module)
        elif isinstance(value, cached_on_device):
            yield from _functions([value._make], module)
        elif isinstance(value, FunctionType | staticmethod | classmethod):
            if isinstance(value, FunctionType) and value.__module__ == module:
                yield value
            yield from _functions([getattr(value, "__wrapped__", None)], module)


def run_uncompiled(package: str) -> None:
    """Marks the core, and the modules of a front end's package that have been imported."""
    prefixes = (f"{package}.", f"{__package__}.")
    for name, module in list(sys.modules.items()):
        if f"{name}.".startswith(prefixes) and name != __name__:
            for function in _functions(vars(module).values(), name):
                vars(function)["_torchdynamo_inline"] = _stand_in
                # The code of a decorator such as no_grad() serves other packages too.
                if f"{function.__globals__.get('__name__')}.".startswith(prefixes):
                    _never_compile(function.__code__)
