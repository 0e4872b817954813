"""One call that the tracer has seen."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._counts import Count, Selection, plain
from ._memory import Known, rows_of
from ._unseen import torchscript

# The values of their arguments decide how many rows these give, as those of a mask do.
_SELECTING = re.compile(
    "nonzero|argwhere|where|masked_select|_?unique.*|bincount|repeat_interleave|TorchScript"
)
_INDEXING = {
    "index": "__getitem__",
    "slice": "__getitem__",
    "select": "__getitem__",
    "index_put_": "__setitem__",
}
# The length of an axis decides how many tensors these give. The number is the place of that argument.
_CUTTING = {
    "split": 2,
    "chunk": 2,
    "unsafe_split": 2,
    "unsafe_chunk": 2,
    "split_copy": 2,
    "unbind": 1,
    "unbind_copy": 1,
}


def tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def name_of(function: Any) -> str:
    if function is torchscript:
        return "TorchScript"
    if hasattr(function, "overloadpacket"):  # an operator that C++ called
        name = str(function.overloadpacket.__name__)
        return _INDEXING.get(name, name)
    name = getattr(function, "__name__", repr(function))
    return getattr(function.__self__, "__name__", name) if name == "__get__" else name


class Step(NamedTuple):
    """`sources` and `counts` are the arguments that depend on the input.

    `args` and `kwargs` are as the model gave them, with its counts.
    """

    func: Any
    args: Any
    kwargs: dict[str, Any]
    result: Any
    sources: list[tuple[Tensor, Known]]
    counts: list[Count]

    @property
    def name(self) -> str:
        return name_of(self.func)

    def gives_values(self) -> bool:
        """Whether Python gets anything but tensors, which a trace could not follow."""
        parts = self.result if isinstance(self.result, list | tuple) and self.result else [self.result]
        return not all(part is None or any(True for _ in tensors_in(part)) for part in parts)

    def cut_axis(self) -> int | None:
        """The axis whose length Python learns from the number of results."""
        place = _CUTTING.get(self.name)
        if place is None or not self.sources:
            return None
        return int(plain(self.args[place] if self.args[place:] else self.kwargs.get("dim", 0)))

    def rows_of(self, result: Tensor) -> object:
        """A result has the rows of the last argument that is as long, unless values chose them."""
        masked = self.name == "__getitem__" and any(
            t.dtype in (torch.bool, torch.uint8) for t, _ in self.sources
        )
        elementwise = self.name == "where" and len(self.sources) > 1
        if masked or not result.ndim or (_SELECTING.fullmatch(self.name) and not elementwise):
            return Selection()
        lengths = [(count.value, count.rows) for count in self.counts]
        lengths += [(len(tensor), rows_of(known)) for tensor, known in self.sources if tensor.ndim]
        return next((rows for length, rows in reversed(lengths) if length == len(result)), Selection())
