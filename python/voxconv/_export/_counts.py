"""Counts of rows, followed through the Python code of a model.

A model file has no branch, so what a model does must not depend on how many rows it gets. So sizes reach the
user's code as numbers that pass their origin on through arithmetic, and report when they are compared.
"""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

from .._core.graph import Place
from ._callers import goes_on_to_compare, numbers_in_reach, user_reading_a_size


class Selection:
    """Rows that were picked by value or by number, so that there may be none although the input has some."""


class BatchItem:
    """The rows of one batch item."""

    cap: tuple[float, tuple[int, int]] | None = None
    """The k of the latest min(count, k), and what that was and seemed to be."""


# What a count is of: a set, an instance of the above, or one of these. Counts of the same rows are equal.
POINTS, BATCH_ITEMS = object(), object()


_LADDER = [2**k + k for k in range(25)]
_MOST_DECOY = 1 << 27  # A model may make a list that long.


class Decoy(NamedTuple):
    """What all counts of rows seem to be, or all counts of batch items. Only a selection seems to be 0."""

    value: int
    of_items: bool = False

    def instead_of(self, value: int, rows: object) -> int:
        applies = (rows is BATCH_ITEMS) == self.of_items if self.value else isinstance(rows, Selection)
        return self.value if applies else value


class Counts:
    """The counts of one trace.

    Some uses of a number cannot be seen: `range(n)`, `layers[n]`, `1e6 < n`, `math.log(n)`, `str(n)`. Those
    get `decoy` in place of the count, if there is one, so that the trace differs if they matter.
    """

    def __init__(self, earlier: "Counts | None" = None, decoy: Decoy | None = None) -> None:
        self.on_branch: Callable[[], None] | None = None  # None once the trace is over
        self.decoy = decoy
        self.reader: Place | None = None  # the latest module that got a count
        self._earlier = earlier._sizes if earlier else {}
        self._sizes: dict[object, set[int]] = {}
        self._marks: dict[bool, set[float]] = {}  # by `of_items`: numbers at which the model may turn

    def decoys(self) -> list[Decoy]:
        """Of every magnitude, and at each number that the code which got a count had in reach."""
        found = [Decoy(0)] if self._marks else []
        for of_items, marks in self._marks.items():
            near = {int(mark) + step for mark in marks if 1 <= mark < _MOST_DECOY for step in (0, 1)}
            found += [Decoy(value, of_items) for value in sorted(near.union(_LADDER))]
        return found

    def count(self, value: int, rows: object, place: Place, times: int = 1) -> int:
        """What to give the caller for a number of these rows, or for a multiple of it."""
        if not user_reading_a_size():
            return value * times
        self.reader = place
        self._marks.setdefault(rows is BATCH_ITEMS, set()).update(numbers_in_reach())
        seeming = self.decoy.instead_of(value, rows) if self.decoy else value
        return cast(int, _made(self, value * times, seeming * times, rows, times))

    def measure(self, sizes: Sequence[int], axis: int, rows: object, place: Place, kind: str = "size") -> int:
        """A size or a stride of a tensor.

        The first size is the rows. Any other is a count if it was another on the earlier input, or if the
        tensor is a selection, whose rows may lie along any axis.
        """
        size, frame = sizes[axis], user_reading_a_size()
        if not frame:
            return size
        axis %= len(sizes)
        if (kind, axis) == ("size", 0):
            return self.count(size, rows, place)
        key = place, frame.f_code, frame.f_lineno, kind, axis
        self._sizes.setdefault(key, set()).add(size)
        fixed = size in self._earlier.get(key, {size}) and not isinstance(rows, Selection)
        return size if fixed else self.count(size, Selection(), place)


class Count:
    """A number that follows from a count. A model may keep one: after the trace it acts as any other."""

    counts: Counts
    value: Any
    seeming: Any  # what it would be if the counts were the decoy
    rows: object
    times: int  # the number is this multiple of the count of `rows`

    def _branch(self) -> None:
        if self.counts.on_branch:
            self.counts.on_branch()

    def _calculate(self, operation: Callable[..., Any], *operands: Any) -> Any:
        if not all(isinstance(operand, int | float) for operand in operands):
            return NotImplemented
        value = operation(*map(plain, operands))
        if not self.counts.on_branch:
            return value
        seeming = value
        with suppress(ArithmeticError):
            seeming = operation(*(getattr(operand, "seeming", operand) for operand in operands))
        if operation is operator.mul:
            factor = operands[operands[0] is self]
            if type(factor) is int and factor > 0:
                return _made(self.counts, value, seeming, self.rows, self.times * factor)
        return _made(self.counts, value, seeming, Selection())

    def _compare(self, operation: Callable[[Any, Any], bool], other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        if isinstance(other, Count):
            never_none = not isinstance(self.rows, Selection)
            settled = other.rows is self.rows and (never_none or other.times == self.times)
        else:  # The same for every count from 1 on.
            flat = other < 1 or (other == 1 and operation in (operator.lt, operator.ge))
            settled = flat and not isinstance(self.rows, Selection)
        if not settled:
            self._branch()
        return operation(self.value, plain(other))

    def __bool__(self) -> bool:
        return bool(self._compare(operator.ne, 0))

    def __hash__(self) -> int:
        self._branch()
        return hash(self.value)

    def _shown(self) -> Any:
        return self.seeming if self.counts.on_branch else self.value

    def _released(self) -> Any:
        """int() and float() can give only plain numbers, whose comparisons would not be seen."""
        if self.counts.on_branch and goes_on_to_compare():
            self._branch()
        return self._shown()

    def __int__(self) -> int:
        return int(self._released())

    def __float__(self) -> float:
        return float(self._released())

    def __repr__(self) -> str:
        return repr(self._shown())

    def __format__(self, spec: str) -> str:
        return format(self._shown(), spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self.value), (self._shown(),)


class _WholeCount(Count, int):
    pass


class _RealCount(Count, float):
    pass


def _made(counts: Counts, value: Any, seeming: Any, rows: object, times: int = 1) -> Any:
    if isinstance(value, tuple):  # of divmod()
        return tuple(_made(counts, *parts, Selection()) for parts in zip(value, seeming, strict=True))
    made = _WholeCount(seeming) if isinstance(value, int) else _RealCount(seeming)
    made.counts, made.value, made.seeming, made.rows, made.times = counts, value, seeming, rows, times
    return made


def _define(name: str, method: Callable[..., Any]) -> None:
    setattr(Count, f"__{name}__", lambda self, *other: method(self, getattr(operator, name), *other))


def _define_binary(name: str) -> None:
    operation = getattr(operator, f"__{name}__", divmod)
    setattr(Count, f"__{name}__", lambda self, other: self._calculate(operation, self, other))
    setattr(Count, f"__r{name}__", lambda self, other: self._calculate(operation, other, self))


for _name in ("lt", "le", "eq", "ne", "gt", "ge"):
    _define(_name, Count._compare)
for _name in ("neg", "pos", "abs"):
    _define(_name, lambda self, operation: self._calculate(operation, self))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow", "lshift", "rshift", "and"):
    _define_binary(_name)


def least(builtin: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Stands in for min(). Capping the count of a batch item's rows is no branch, since a top k does it."""
    counts = [arg for arg in args if isinstance(arg, Count)] if len(args) == 2 and not kwargs else []
    if len(counts) != 1 or not isinstance(counts[0].rows, BatchItem) or counts[0].times != 1:
        return builtin(*args, **kwargs)
    count, cap = counts[0], args[args[0] is counts[0]]
    if not isinstance(cap, int | float) or not count.counts.on_branch:
        return builtin(*args)
    value, seeming = builtin(count.value, cap), builtin(count.seeming, cap)
    counts[0].rows.cap = cap, (int(value), int(seeming))
    return _made(count.counts, value, seeming, Selection())


def counts_in(value: object) -> list[Count]:
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    if isinstance(value, list | tuple | dict):
        return [c for item in (value.values() if isinstance(value, dict) else value) for c in counts_in(item)]
    return [value] if isinstance(value, Count) else []


def plain(value: Any) -> Any:
    """An argument with the true number in the place of each count."""
    if isinstance(value, Count):
        return value.value
    if not counts_in(value):
        return value
    if isinstance(value, slice):
        return slice(*plain((value.start, value.stop, value.step)))
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return (list if isinstance(value, list) else tuple)(map(plain, value))
