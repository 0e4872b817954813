"""All that a call of a module may read, so that a plan is never run after any of it has changed."""

import gc
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Sized
from itertools import chain, repeat
from operator import eq, is_
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module, Parameter

from ._call import Eager
from ._watch import LIBRARIES, package_of

_MOST_OBJECTS = 200_000
_ATOMS = (type(None), bool, int, float, complex, str, bytes, CodeType, BuiltinFunctionType)


def _same(now: list[Any], before: list[Any]) -> bool:
    return len(now) == len(before) and all(map(is_, now, before))


def _bits(tensor: Tensor) -> Tensor:
    """The memory that its elements span, as integers, so that a NaN equals itself."""
    span = 1 + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    flat = tensor.as_strided((span,), (1,))
    return flat.view(
        torch.uint8
        if tensor.element_size() < 2
        else torch.int16
        if tensor.element_size() < 4
        else torch.int32
    )


def _is_users(module: object) -> bool:
    return package_of(module) not in (*LIBRARIES, *sys.stdlib_module_names)


class Snapshot:
    """It follows the module's attributes, and the globals that `codes`, the code that ran, has names for.

    The garbage collector lists what each object refers to, whatever its kind. Tensors and arrays are compared
    bit for bit, since a change through `.data` leaves no other sign.
    """

    def __init__(self, module: Module, codes: set[CodeType]) -> None:
        self.codes = codes
        self._names = {
            name for code in codes for name in (*code.co_names, *code.co_consts) if type(name) is str
        }
        self._objects: list[object] = []
        self._scopes: list[dict[str, Any]] = []  # with `_keys`, the globals
        self._keys: list[str] = []
        self.tensors: list[Tensor] = []
        self._arrays: list[np.ndarray[Any, Any]] = []
        self._buffers: list[memoryview] = []
        self._explore(module)
        self._containers: list[Sized] = [o for o in self._objects if isinstance(o, dict | list | set | deque)]
        self._dictionaries = [o for o in self._objects if isinstance(o, dict) and o]
        self._references, self._sizes = self._read(), self._measure()
        self._aliases = [tensor.detach() for tensor in self.tensors]
        groups = defaultdict(list)  # A GPU compares each group at once.
        for bits in (_bits(alias) for alias in self._aliases if alias.numel()):
            if bits.is_cpu:
                self._buffers.append(bits.numpy().data)
            else:
                groups[bits.device, bits.dtype].append(bits)
        self._bytes = list(map(bytearray, self._buffers))
        self._values = [(group, torch.cat(group)) for group in groups.values()]

    def _explore(self, module: Module) -> None:
        seen: dict[int, object] = {id(module): module}
        pending: list[Any] = [vars(module), type(module)]
        pending += [
            sys.modules[name] for name in self._names & sys.modules.keys()
        ]  # for imports in functions
        while pending:
            value = pending.pop()
            if type(value) not in _ATOMS and id(value) not in seen:
                seen[id(value)] = value
                pending += self._visit(value, seen)
            if len(seen) > _MOST_OBJECTS:
                raise Eager("it can reach too many Python objects to notice a change in one")

    def _visit(self, value: Any, seen: dict[int, object]) -> Iterable[object]:
        """Notes what can change in the value, and gives what it leads to."""
        kind = type(value)
        if issubclass(kind, Tensor):
            if (
                kind not in (Tensor, Parameter)
                or value.layout != torch.strided
                or value.is_meta
                or value.is_quantized
            ):
                raise Eager(f"it holds a {kind.__name__} whose values cannot be compared")
            self.tensors.append(value)
        elif issubclass(kind, np.ndarray | bytearray):
            self._arrays.append(np.asarray(value))
        elif issubclass(kind, ModuleType):
            found = self._look_in(vars(value), self._names)
            return found if _is_users(value.__name__) or value.__name__ == "os" else ()
        elif kind is FunctionType:
            self._objects.append(value)
            code = value.__code__
            named = self._look_in(value.__globals__, self._names) if code in self.codes else ()
            wraps = code in self.codes or package_of(value.__globals__.get("__name__")) in LIBRARIES
            return [*named, value.__closure__, value.__defaults__, value.__kwdefaults__] if wraps else ()
        elif issubclass(kind, type):
            if _is_users(value.__module__):
                return [*value.__mro__, *(part for part in gc.get_referents(value) if type(part) is dict)]
            if issubclass(value, Module):  # A method may be replaced.
                self._objects += [part for part in gc.get_referents(value) if type(part) is dict]
                return value.__mro__
        elif not kind.__module__.startswith(__package__):
            attributes = getattr(value, "__dict__", None) if kind.__dictoffset__ else None  # This makes it.
            self._objects.append(value)
            return [attributes, *gc.get_referents(value)]
        return ()

    def _look_in(self, scope: dict[str, Any], names: set[str]) -> list[object]:
        keys = names & scope.keys()
        self._scopes += repeat(scope, len(keys))
        self._keys += keys
        return [scope[key] for key in keys]

    def _read(self) -> list[object]:
        return [
            *gc.get_referents(*self._objects),
            *chain.from_iterable(self._dictionaries),
            *map(dict.get, self._scopes, self._keys),
        ]

    def _measure(self) -> list[object]:
        return [*map(len, self._containers), *((array.shape, array.tobytes()) for array in self._arrays)]

    def has_its_objects(self) -> bool:
        return (
            _same(self._read(), self._references)
            and self._measure() == self._sizes
            and all(map(Tensor.is_set_to, self.tensors, self._aliases))
        )

    def holds(self) -> bool:
        return (
            self.has_its_objects()
            and all(map(eq, self._bytes, self._buffers))
            and all(torch.equal(torch.cat(now), before) for now, before in self._values)
        )
