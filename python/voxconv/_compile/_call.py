"""One call of a module, and the reasons why no plan can serve it."""

from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.nn import Module
from torch.nn.modules import module as modules

from .._core.caches import capture_on, stream_of
from .._core.front_ends import tensor_type_of
from .._core.ops.modes import is_transformed
from .._core.precision import allows_tf32, autocast_dtype
from .._export._example import Example, tensor_type_names

NEEDS_GRADIENTS = "it must record gradients; call it under torch.no_grad()"
_CONSTANTS = (type(None), bool, int, float, str, torch.dtype, torch.device)


class Eager(Exception):
    """Its text says why a call runs as it would without `compile`."""


class Refusal(Exception):
    """Its text says why no plan can hold a module."""


def check_modes() -> None:
    """Whatever watches or transforms the layers must see them run."""
    if torch._C._len_torch_function_stack() or torch._C._len_torch_dispatch_stack() or torch._C._is_tracing():
        raise Eager("a tracer or a mode of PyTorch's is active")
    if is_transformed():
        raise Eager("a transform of torch.func, or forward-mode differentiation, is active")
    if modules._global_forward_hooks or modules._global_forward_pre_hooks:
        raise Eager("there is a global forward hook")


def _frozen(value: Any) -> Hashable:
    if type(value) in (list, tuple):
        return type(value), *map(_frozen, value)
    if type(value) is dict:
        return dict, *map(_frozen, value.items())
    if tensor_type_of(value):
        raise Eager("it takes sparse tensors in a list or a dictionary; a plan takes one, by itself")
    if type(value) not in _CONSTANTS:
        raise Eager(f"it takes a {type(value).__name__}; a plan takes one sparse tensor, and constants")
    return repr(value)


class Call(NamedTuple):
    module: Module
    forward: "partial[Any]"  # a function, given the module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def run(self) -> Any:
        return self.forward(*self.args, **self.kwargs)

    def run_on(self, tensor: Any) -> Any:
        """With another sparse tensor."""
        args = [tensor if tensor_type_of(arg) else arg for arg in self.args]
        return self.forward(*args, **{k: tensor if tensor_type_of(v) else v for k, v in self.kwargs.items()})

    def opened(self) -> tuple[Example, tuple[object, ...]]:
        """The sparse tensor, and all else about the call that a plan is made for."""
        given: dict[Any, Any] = {**dict(enumerate(self.args)), **self.kwargs}
        places = [place for place, value in given.items() if tensor_type_of(value)]
        constants = _frozen({**given, **dict.fromkeys(places)})
        if len(places) != 1:
            raise Eager(f"it takes {len(places)} sparse tensors; a plan takes one, {tensor_type_names()}")
        input = Example.of(given[places[0]])
        features, rows = input.features, input.rows
        if input.kind.placing is None or type(features) is not torch.Tensor:
            raise Eager(f"plans do not take this {type(input.tensor).__name__}")
        if reason := input.misfit():
            raise Eager(f"its input {reason}")
        placing = input.placing()
        if placing.objection:
            raise Eager(f"its input {placing.objection}")
        if placing.attributes:
            raise Eager(f"its input has an attribute of your own, {next(iter(placing.attributes))!r}")
        if not features.numel() or not features.is_floating_point():
            raise Eager("its input has no floating-point features")
        if torch.is_grad_enabled() and (
            features.requires_grad or any(weight.requires_grad for weight in self.module.parameters())
        ):
            raise Eager(NEEDS_GRADIENTS)
        if capture_on(features.device):
            raise Eager("a CUDA graph is being captured")
        return input, (
            (self.forward.func, places[0], constants),
            (type(input.tensor), placing.settings),
            (rows.stride, rows.batch_size == 1, getattr(rows, "positions", features).dtype),
            (features.shape[1], features.dtype, features.device, torch.get_default_dtype()),
            (autocast_dtype(features), allows_tf32(features), torch.is_grad_enabled()),
            stream_of(features.device),
        )

    def check_modules(self) -> None:
        for name, module in self.module.named_modules():
            which = f"its module '{name}'" if name else "it"
            if module.training:
                raise Eager(f"{which} is in training mode")
            if name and (module._forward_hooks or module._forward_pre_hooks):
                raise Eager(f"{which} has a forward hook")
