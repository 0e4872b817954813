"""Makes `torch.utils.checkpoint` treat a front end's tensor as it does a `torch.Tensor`.

It has no hook for other types, and would give wrong gradients with no error. The reentrant kind would cut
them off. The other kind would not see that an input has changed, nor in PyTorch 2.1 restore a GPU's random
state. So its two entry points are wrapped, and are handed the features.
"""

from collections.abc import Callable, Sequence
from functools import cache, wraps
from inspect import getattr_static
from typing import Any

from torch.utils import checkpoint

from .pytree import PytreeTensor, Structure

_Structures = list[Structure | None]


def _split(values: Sequence[Any]) -> tuple[list[Any], _Structures]:
    return (
        [value._F if isinstance(value, PytreeTensor) else value for value in values],
        [value._structure if isinstance(value, PytreeTensor) else None for value in values],
    )


def _joined(values: Sequence[Any], structures: _Structures) -> list[Any]:
    """The structures may begin with those of PyTorch's own settings, which the function is not given."""
    last = structures[len(structures) - len(values) :]
    return [
        structure.around(value) if structure else value for value, structure in zip(values, last, strict=True)
    ]


def _reentrant(apply: Any) -> Callable[..., Any]:
    """Wraps an unbound class method, which later PyTorch has in C."""

    def on_features(cls: type, function: Callable[..., Any], *args: Any) -> Any:
        values, structures = _split(args)
        returned: _Structures = []

        def run(*given: Any) -> Any:
            result = function(*_joined(given, structures))
            if isinstance(result, PytreeTensor):
                returned[:] = [result._structure]
                return result._F
            if type(result) is tuple:
                results, returned[:] = _split(result)
                return tuple(results)
            return result

        result = apply.__get__(None, cls)(run, *values)
        if not any(returned):
            return result
        return tuple(_joined(result, returned)) if type(result) is tuple else _joined([result], returned)[0]

    return on_features


def _on_features(
    function: Callable[..., Any], args: Sequence[Any]
) -> tuple[Callable[..., Any], Sequence[Any]]:
    values, structures = _split(args)
    if not any(structures):
        return function, args
    return lambda *given, **named: function(*_joined(given, structures), **named), tuple(values)


def _recomputing(generator: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(generator)
    def on_features(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        function, values = _on_features(function, args)
        return generator(function, *values, **kwargs)

    return on_features


def _recomputing_from_tuple(generator: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(generator)
    def on_features(fn: Callable[..., Any], args: Sequence[Any], *rest: Any, **settings: Any) -> Any:
        return generator(*_on_features(fn, args), *rest, **settings)

    return on_features


@cache  # once, for all front ends
def wrap_checkpoint() -> None:
    module: Any = checkpoint
    module.CheckpointFunction.apply = classmethod(
        _reentrant(getattr_static(module.CheckpointFunction, "apply"))
    )
    name = "_checkpoint_without_reentrant_generator"  # private, and in later PyTorch a front for the other
    if generator := getattr(module, f"{name}_impl", None):
        setattr(module, f"{name}_impl", _recomputing_from_tuple(generator))
    elif generator := getattr(module, name, None):
        setattr(module, name, _recomputing(generator))
