"""A model's outputs: the tensors in what it returns, and the way back to that structure."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

from torch import Tensor

from .._core.boxes import Detections
from .._core.front_ends import tensor_type_of
from .._core.graph import Graph, Node, Points, Sliced, Unsupported
from .._core.maps import DenseGrid
from .._core.model import OutputRows
from .._core.sets import PointSet, VoxelSet
from ._arrays import DenseArray
from ._example import opened
from ._meanings import Decoded, ItemValues
from ._memory import Known, Refused


class Leaf(NamedTuple):
    """One output, and the model's `value` for it: a tensor, a front end's, or a list of one for each item."""

    name: str
    node: Node
    value: Any
    grid: DenseGrid | None = None
    maps: tuple["Leaf", ...] = ()  # that boxes were decoded from

    @property
    def is_split(self) -> bool:
        return isinstance(self.value, list | tuple) and not self.maps

    @property
    def is_sorted(self) -> bool:
        """Whether the model has sorted the rows, which a file does not."""
        rows = self.node.rows
        return not self.grid and isinstance(rows, VoxelSet) and rows.as_shown() is not rows

    @property
    def rows(self) -> OutputRows:
        if self.grid:
            return OutputRows.DENSE
        if self.maps:
            return OutputRows.PER_BOX
        if isinstance(self.node.rows, VoxelSet):
            return OutputRows.PER_VOXEL
        return OutputRows.PER_BATCH_ITEM if self.node.rows is None else OutputRows.PER_POINT


class Branch(NamedTuple):
    """A list, tuple, dictionary, dataclass or iterator of outputs."""

    kind: type[Any]
    parts: dict[Any, "Tree"]


Tree = Leaf | Branch | None


def _is_record(kind: type) -> bool:
    return kind is SimpleNamespace or (
        is_dataclass(kind) and bool(kind.__dictoffset__) and not issubclass(kind, Mapping)
    )


def _parts_of(value: object) -> dict[Any, Any] | None:
    if isinstance(value, Mapping):
        return dict(value)
    if _is_record(type(value)):
        return dict(vars(value))
    if isinstance(value, list | tuple | Iterator):
        items = list(value)
        return dict(zip(getattr(value, "_fields", range(len(items))), items, strict=True))
    return None


def leaves_of(tree: Tree) -> Iterator[Leaf]:
    if isinstance(tree, Leaf):
        yield tree
    elif tree is not None:
        for part in tree.parts.values():
            yield from leaves_of(part)


def values_in(tree: Tree, returned: Any) -> Iterator[Any]:
    """What another run of the model gave for each leaf."""
    if isinstance(tree, Leaf):
        yield returned
    elif tree is not None:
        parts = _parts_of(returned) or {}
        for key, part in tree.parts.items():
            yield from values_in(part, parts.get(key))


def hollow(tree: Tree) -> Tree:
    """The structure alone, for `filled()`. Raises Unsupported if that could not make it."""
    if isinstance(tree, Branch):
        plain = tree.kind in (list, tuple, dict, OrderedDict) or hasattr(tree.kind, "_make")
        if not (plain or _is_record(tree.kind) or issubclass(tree.kind, Iterator)):
            raise Unsupported(f"it returns a {tree.kind.__name__}, which is no plain container")
        return Branch(tree.kind, {key: hollow(part) for key, part in tree.parts.items()})
    return tree and Leaf(tree.name, Node(tree.node.place, {}, None, 0), None)


def filled(tree: Tree, values: Iterator[Any]) -> Any:
    """The structure, with the next of `values` for each leaf."""
    if not isinstance(tree, Branch):
        return tree and next(values)
    parts = {key: filled(part, values) for key, part in tree.parts.items()}
    if issubclass(tree.kind, Iterator):
        return iter(parts.values())
    if hasattr(tree.kind, "_make"):
        return tree.kind._make(parts.values())
    if _is_record(tree.kind):
        record = SimpleNamespace() if tree.kind is SimpleNamespace else object.__new__(tree.kind)
        vars(record).update(parts)
        return record
    return tree.kind(parts if issubclass(tree.kind, Mapping) else parts.values())


class OutputReader:
    """`read(tensor)` is what the trace knows of it. Raises Unsupported, or the refusal of an earlier step."""

    def __init__(
        self,
        graph: Graph,
        read: Callable[[Tensor], Known | None],
        as_output: Callable[[DenseArray], DenseArray],
    ) -> None:
        self._graph, self._read, self._as_output = graph, read, as_output
        self.containers: list[object] = []  # that could be changed later

    def tree_of(self, value: object, path: tuple[object, ...] = ()) -> Tree:
        name = ".".join(map(str, path)) or "output"
        parts = None if tensor_type_of(value) or isinstance(value, Detections) else _parts_of(value)
        if parts is None:
            return None if value is None else self._leaf(name, value)
        self.containers += [value] * (not isinstance(value, tuple))
        if isinstance(value, list | tuple) and (whole := self._whole_of(value)):
            return Leaf(name, whole, value)
        return Branch(type(value), {key: self.tree_of(part, (*path, key)) for key, part in parts.items()})

    def _whole_of(self, items: Sequence[Any]) -> Node | None:
        """The node that the list has split by batch item."""
        known = [self._read(item) if isinstance(item, Tensor) else None for item in items]
        meanings = [one.meaning if isinstance(one, Refused) else None for one in known]
        if not meanings or not isinstance(meanings[0], ItemValues):
            return None
        node = meanings[0].node
        whole = meanings == [ItemValues(node, item, len(items)) for item in range(len(items))]
        return node if whole and all(item.shape[1:] == node.shape for item in items) else None

    def _leaf(self, name: str, value: object) -> Leaf:
        features, rows = opened(value.values if isinstance(value, Detections) else value)
        what = "its output" if name == "output" else f"its output {name!r}"
        if not isinstance(features, Tensor):
            raise Unsupported(
                f"{what} is a {type(value).__name__}, not a tensor; choose the outputs with forward="
            )
        known = self._read(features)
        if known is None:
            raise Unsupported(f"{what} does not follow from the input's features")
        if isinstance(known, Refused):
            if isinstance(known.meaning, DenseArray):
                array = self._as_output(known.meaning)
                return Leaf(name, array.node, value, array.grid)
            if isinstance(known.meaning, Decoded):
                maps = (Leaf(name, array.node, values, array.grid) for array, values in known.meaning.maps)
                return Leaf(name, known.meaning.node, value, maps=tuple(maps))
            if name == "output":
                raise known.error
            raise ValueError(
                f"{known.error}. That leads to the output {name!r}, which forward= can leave out"
            )
        if rows and not self._fits(known, rows):
            raise Unsupported(f"{what} was put on other coordinates than those it was computed on")
        return Leaf(name, known, value)

    def _fits(self, node: Node, rows: VoxelSet | PointSet) -> bool:
        if not any(rows.stride):
            return node.rows is None
        own = Points.ALL if isinstance(node.rows, Sliced) else node.rows
        return own is not None and own is self._graph.rows_of(rows)
