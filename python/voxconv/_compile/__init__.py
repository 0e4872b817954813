"""Runs a model's inference as plans, and fuses its layers in training. See docs/compile.md."""

from functools import cache, partial
from typing import Any, TypeVar, cast

from torch.nn import Module

from .._core.compiling import run_uncompiled
from ._parts import Parts
from ._training.tape import settle_tape

_Module = TypeVar("_Module", bound=Module)


def _twin(model: Module, kind: type[Module]) -> Module:
    """Another object with the very same attributes."""
    twin = object.__new__(kind)
    object.__setattr__(twin, "__dict__", vars(model))
    return twin


def _parts_of(compiled: Any) -> Parts:
    """A slice of a Sequential, or DataParallel's replica, is made without them."""
    if not hasattr(compiled, "_voxconv_parts"):
        compiled._voxconv_parts = Parts()
    return cast(Parts, compiled._voxconv_parts)


@cache
def _compiled_type(plain: type[Module]) -> type[Module]:
    def forward(self: Module, *args: Any, **kwargs: Any) -> Any:
        if vars(self).get("_is_replica"):
            return plain.forward(self, *args, **kwargs)
        if self.training:
            return _parts_of(self).training.call(partial(plain.forward, self, *args, **kwargs))
        settle_tape()
        return _parts_of(self).call(self, plain.forward, args, kwargs)

    def train(self: Module, mode: bool = True) -> Any:
        if mode:  # Training needs the plans' memory, and outdates their weights.
            _parts_of(self).release()
        return plain.train(self, mode)

    def _apply(self: Module, *args: Any, **kwargs: Any) -> Any:
        result = plain._apply(self, *args, **kwargs)
        _parts_of(self).release(if_moved=True)
        return result

    def __reduce_ex__(self: Module, protocol: object) -> tuple[Any, ...]:
        # Its attributes may refer to the original, as a bound method does.
        return compile, (self._voxconv_model if hasattr(self, "_voxconv_model") else _twin(self, plain),)

    forward.__wrapped__ = plain.forward  # type: ignore[attr-defined]  # for its signature
    methods = {method.__name__: method for method in (forward, train, _apply, __reduce_ex__)}
    return type(
        plain.__name__,
        (plain,),
        {"__slots__": ("_voxconv_parts", "_voxconv_model"), "_voxconv_plain": plain, **methods},
    )


def compile(model: _Module) -> _Module:
    """A module with the same inputs, outputs, attributes and `state_dict`, which runs plans where it can.

    The two share their parameters and their mode. Plans serve calls in eval mode that need no gradient, from
    the third call on. In training, layers are fused. Every other call, and every part that no plan can hold,
    runs as before; `explain()` says which and why. A change to a weight or an attribute takes effect in the
    next call.
    """
    if not isinstance(model, Module):
        raise TypeError(f"model must be a torch.nn.Module, not a {type(model).__name__}")
    if hasattr(type(model), "_voxconv_plain"):
        return model
    if "forward" in vars(model) or hasattr(model, "_c"):
        raise ValueError(
            f"this {type(model).__name__} does not run its class's forward(); give voxconv.compile() the "
            "module before it is wrapped, scripted or given to torch.compile()"
        )
    plain: Any = type(model)
    compiled = _twin(model, _compiled_type(plain))
    object.__setattr__(compiled, "_voxconv_model", model)
    return cast(_Module, compiled)


def explain(compiled: Module) -> dict[str, str]:
    """How a module from `compile()` ran in its latest call.

    The keys are names from `named_modules()`, with "" for the whole. A value is "planned", "fused", or the
    reason why that module ran as before. Its larger submodules then follow.
    """
    if not hasattr(type(compiled), "_voxconv_plain"):
        raise TypeError(f"explain() takes what voxconv.compile() returns, not a {type(compiled).__name__}")
    parts = _parts_of(compiled)
    return {"": parts.training.outcome} if compiled.training else parts.report(compiled)


compile.__module__ = explain.__module__ = "voxconv"  # Pickles hold this name.
run_uncompiled(__name__)
