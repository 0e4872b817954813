"""All that a call of a module may read, so that a plan is never run after any of it has changed."""

import gc
import pickle
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from io import IOBase
from itertools import chain, repeat
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module, Parameter

from .. import _native
from ._call import Eager
from ._values import Values
from ._watch import LIBRARIES, package_of

_MOST_OBJECTS = 200_000
_MOST_ARRAY_BYTES = 16 << 20
_ATOMS = (type(None), bool, int, float, complex, str, bytes, CodeType, BuiltinFunctionType)


def _has_buffer(value: Any) -> bool:
    try:
        with memoryview(value):
            return True
    except TypeError:
        return False


def _is_users(module: object) -> bool:
    return package_of(module) not in (*LIBRARIES, *sys.stdlib_module_names)


def _referents(value: Any) -> list[object]:
    """The garbage collector may omit a dictionary's keys, and from Python 3.13 on an instance's values."""
    entries = chain.from_iterable(dict.items(value)) if issubclass(type(value), dict) else ()
    return [*gc.get_referents(value), *entries]


class Snapshot:
    """It follows the module's attributes, and the globals that `codes`, the code that ran, has names for.

    The garbage collector lists what each object refers to, whatever its kind. Tensors and arrays are compared
    bit for bit, since a change through `.data` leaves no other sign.
    """

    def __init__(self, module: Module, forward: Callable[..., Any], codes: set[CodeType]) -> None:
        self.codes = codes
        self._names = {
            name for code in codes for name in (*code.co_names, *code.co_consts) if type(name) is str
        }
        self._objects: list[object] = []
        self._scopes: list[dict[str, Any]] = []  # with `_keys`, the globals
        self._keys: list[str] = []
        self.tensors: list[Tensor] = []
        self._arrays: list[Any] = []  # and all else with the buffer protocol
        self._generators: list[Callable[[], object]] = []  # Each gives the state of one.
        self._explore(module, forward)
        if sum(np.asarray(array).nbytes for array in self._arrays) > _MOST_ARRAY_BYTES:
            raise Eager("it can reach arrays that are too large to compare in every call")
        # Held, so that no other object takes the address of one.
        self._held = [*map(_referents, self._objects), *map(dict.get, self._scopes, self._keys)]
        self._state = self._read()
        self._values = Values(self.tensors)

    def _explore(self, module: Module, forward: Callable[..., Any]) -> None:
        seen: dict[int, object] = {id(module): module}
        pending: list[Any] = [vars(module), type(module), forward]
        # A function may import them.
        pending += [sys.modules[name] for name in self._names & sys.modules.keys()]
        while pending:
            value = pending.pop()
            if type(value) not in _ATOMS and id(value) not in seen:
                seen[id(value)] = value
                pending += self._visit(value)
            if len(seen) > _MOST_OBJECTS:
                raise Eager("it can reach too many Python objects to notice a change in one")

    def _visit(self, value: Any) -> Iterable[object]:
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
            return [vars(value)]
        elif kind is weakref.ref:
            return [value()]
        elif kind in weakref.ProxyTypes:
            return [value.__repr__.__self__]
        elif issubclass(kind, np.ndarray):
            self._arrays.append(value)
            return value.ravel().tolist() if value.dtype.hasobject else ()
        elif issubclass(kind, np.random.BitGenerator):
            self._generators.append(lambda: pickle.dumps(value.state))
        elif issubclass(kind, torch.Generator):
            self._generators.append(lambda: value.get_state().numpy().tobytes())
        elif issubclass(kind, ModuleType):
            scope, is_users = vars(value), _is_users(value.__name__)
            self._objects += [scope] * is_users
            is_open = is_users and bool(self._names & {"getattr", "vars", "__dict__"})
            found = self._look_in(
                scope, {key for key in scope if key[:2] != "__"} if is_open else self._names
            )
            return found if is_users or value.__name__ == "os" else ()
        elif kind is FunctionType:
            self._objects.append(value)
            code, attributes = value.__code__, vars(value) if _is_users(value.__module__) else None
            named = self._look_in(value.__globals__, self._names) if code in self.codes else ()
            wraps = code in self.codes or package_of(value.__globals__.get("__name__")) in LIBRARIES
            inner = [value.__closure__, value.__defaults__, value.__kwdefaults__] if wraps else []
            return [*named, *inner, attributes]
        elif issubclass(kind, type):
            if _is_users(value.__module__):
                return [*value.__mro__, *(part for part in gc.get_referents(value) if type(part) is dict)]
            if issubclass(value, Module):  # A method may be replaced.
                self._objects += [part for part in gc.get_referents(value) if type(part) is dict]
                return value.__mro__
        elif not kind.__module__.startswith(__package__):
            attributes = getattr(value, "__dict__", None) if kind.__dictoffset__ else None  # This makes it.
            self._objects.append(value)
            if _has_buffer(value):
                self._arrays.append(value)
            if "next" in self._names and issubclass(kind, Iterator) and not issubclass(kind, IOBase):
                raise Eager("it may take values from an iterator that it holds")
            return [attributes, *_referents(value)]
        return ()

    def _look_in(self, scope: dict[str, Any], names: set[str]) -> list[object]:
        keys = names & scope.keys()
        self._scopes += repeat(scope, len(keys))
        self._keys += keys
        return [scope[key] for key in keys]

    def _read(self) -> list[object]:
        return [
            _native.referent_addresses(self._objects),
            *map(id, map(dict.get, self._scopes, self._keys)),
            *((array.shape, array.tobytes()) for array in map(np.asarray, self._arrays)),
            *(state() for state in self._generators),
        ]

    def has_any_of(self, objects: Iterable[object]) -> bool:
        return not set(map(id, objects)).isdisjoint(map(id, self._objects))

    def has_its_objects(self) -> bool:
        return self._read() == self._state and self._values.are_in_place()

    def holds(self) -> bool:
        return self._values.start() and self.has_its_objects() and self._values.are_same()
