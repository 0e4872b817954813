"""Weak dictionaries that run no Python code when an entry dies.

Those of `weakref` do, and Python discards whatever such a callback raises. A signal handler runs in the first
Python code after its signal, so they would lose Ctrl-C.
"""

from collections.abc import Hashable
from functools import partial
from operator import delitem
from typing import Generic, TypeVar
from weakref import proxy, ref

_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")


class WeakValues(Generic[_Key, _Value]):
    """An entry lasts as long as its value. Dead ones are swept out as new ones come."""

    def __init__(self) -> None:
        self._entries: dict[_Key, ref[_Value]] = {}
        self._sweep_at = 8

    def get(self, key: _Key) -> _Value | None:
        entry = self._entries.get(key)
        return entry() if entry else None

    def __contains__(self, key: _Key) -> bool:
        return self.get(key) is not None

    def __setitem__(self, key: _Key, value: _Value) -> None:
        if len(self._entries) >= self._sweep_at:
            for old, entry in self._entries.copy().items():
                if entry() is None:
                    self._entries.pop(old, None)
            self._sweep_at = 8 + 2 * len(self._entries)
        self._entries[key] = ref(value)

    def __len__(self) -> int:
        return len(self.values())

    def values(self) -> list[_Value]:
        """Oldest first."""
        return [value for entry in self._entries.copy().values() if (value := entry()) is not None]


class _Entries(dict[ref[_Key], _Value]):
    """Unlike a plain dict, it can be referred to weakly."""


class WeakKeys(Generic[_Key, _Value]):
    """An entry lasts as long as its key, and its value is dropped at once."""

    def __init__(self) -> None:
        self._entries: _Entries[_Key, _Value] = _Entries()
        self._forget = partial(delitem, proxy(self._entries))  # All of it is C.

    def get(self, key: _Key) -> _Value | None:
        return self._entries.get(ref(key))

    def __setitem__(self, key: _Key, value: _Value) -> None:
        self._entries[ref(key, self._forget)] = value

    def items(self) -> list[tuple[_Key, _Value]]:
        return [(key, value) for entry, value in self._entries.copy().items() if (key := entry()) is not None]
