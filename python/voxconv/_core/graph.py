"""The nodes of a model file, as a trace collects them, and the rules that make them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from .maps import Axes, Combination, RowMap
from .sets import PointSet, VoxelSet


class Unsupported(Exception):
    """A step that a model file cannot express. The tracer adds where it happened."""


class Place(NamedTuple):
    """A module: its qualified name, which is empty for the model itself, and its class."""

    name: str
    kind: str

    def refusal(self, reason: object) -> ValueError:
        where = f"module '{self.name}'" if self.name else "the top-level module"
        return ValueError(f"cannot export {where} ({self.kind}): {reason}")


class Sliced(NamedTuple):
    """A row for each input point, copied from its voxel in a set that holds every point.

    The copying is put off, since work on single rows costs less on the voxels.
    """

    voxels: VoxelSet


class Points(Enum):
    """A row for each input point."""

    ALL = 0


class Cells(NamedTuple):
    """A row for each cell of a dense grid. An axis that has been folded into the channels has 0."""

    extent: Axes


Rows: TypeAlias = VoxelSet | Sliced | Points | Cells | None  # None is a row for each batch item.


@dataclass(eq=False)
class Node:
    """`fields` are those of the file, with nodes and tensors in the place of their names.

    With no op it is no node of the file, but another name for its input, or with no input for the file's.
    """

    place: Place
    fields: dict[str, Any]
    rows: Rows
    channels: int
    row_shape: tuple[int, ...] | None = None  # the tensor's axes after the first; by default (channels,)
    is_mask: bool = False  # Every value is 0 or 1.
    exact: dict[str, Any] | None = None  # fields that round as PyTorch does, where `fields` are only faster

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.channels,) if self.row_shape is None else self.row_shape

    @property
    def original(self) -> "Node | None":
        """The node of the file that this stands for, or None for the file's input."""
        if "op" in self.fields:
            return self
        return self.fields["input"].original if self.fields else None

    def shaped(self, shape: tuple[int, ...]) -> "Node":
        return Node(self.place, {"input": self}, self.rows, self.channels, shape, self.is_mask)


Operand: TypeAlias = Node | Tensor | float
_COMPARISONS = ("less", "less_equal", "equal", "not_equal")
STEPS = ("sign", "floor", "ceil", "round", "trunc", *_COMPARISONS)  # A rounding can make these jump.


class Graph:
    def __init__(self, place: Place, on_gpu: bool) -> None:
        self.place = place  # of the step being traced
        self.on_gpu = on_gpu
        self.may_use_tf32 = False  # whatever the switch for matrix products says
        self.nodes: list[Node] = []
        # For each set met so far, the rows that it has. Sets that were made from one another's coordinates
        # have the same.
        self.sets: dict[VoxelSet | PointSet, VoxelSet | Points] = {}

    def rows_of(self, held: VoxelSet | PointSet) -> VoxelSet | Points | None:
        """None for points that are not the input's."""
        return self.sets.setdefault(held, held) if isinstance(held, VoxelSet) else self.sets.get(held)

    def splits_by_batch(self, along: object, rows: Rows) -> bool:
        """Whether the map sends these rows to their batch items."""
        wanted = Points.ALL if isinstance(rows, Sliced) else rows
        return isinstance(along, RowMap) and any(
            its is wanted and vars(held).get("batch_map") is along for held, its in self.sets.items()
        )

    def add(self, op: str, input: Node, channels: int | None = None, **fields: Any) -> Node:
        """A node on the rows of its input. Fields that are None are left out, and tensors are copied."""
        given = {
            key: value.detach().to("cpu", copy=True) if isinstance(value, Tensor) else value
            for key, value in fields.items()
            if value is not None
        }
        channels = input.channels if channels is None else channels
        self.nodes.append(Node(self.place, {"op": op, "input": input, **given}, input.rows, channels))
        return self.nodes[-1]

    def on_points(self, node: Node) -> Node:
        """Does the copying that a sliced node has put off."""
        if not isinstance(node.rows, Sliced):
            return node
        made = self.add("slice", node)
        made.rows, made.row_shape, made.is_mask = Points.ALL, node.row_shape, node.is_mask
        return made

    def aligned(self, a: Node, b: Node) -> tuple[Node, Node]:
        if a.rows != b.rows:
            a, b = self.on_points(a), self.on_points(b)
        if a.rows != b.rows:
            raise Unsupported("it combines the rows of features that are not on the same voxels")
        return a, b

    def linear(self, input: Node, weights: Tensor, bias: Tensor | None = None) -> Node:
        """`weights` is [Cin, Cout]."""
        return self.add("linear", input, weights.shape[-1], weights=weights, bias=bias)

    def affine(self, input: Node, scale: Tensor | None = None, shift: Tensor | None = None) -> Node:
        """input * scale + shift, as a batch norm that normalises nothing, so that a layer can absorb it."""
        zeros = torch.zeros(input.channels)
        return self.add(
            "batch_norm", input, mean=zeros, variance=zeros + 1, epsilon=0, weights=scale, bias=shift
        )

    def combine(self, how: Combination, a: Node, b: Node, rows: Rows) -> Node:
        channels = a.channels + (b.channels if how == Combination.CONCATENATE else 0)
        node = self.add("combine", a, channels, other=b, combination=how)
        node.rows = rows
        return node

    def unary(self, function: str, input: Node) -> Node:
        return self.add("elementwise", input, function=function)

    def binary(self, function: str, a: Operand, b: Operand) -> Node:
        """One at least is a node. A constant is flat, and either may have one value for every channel."""
        is_reversed = not isinstance(a, Node)
        own, other = (b, a) if is_reversed else (a, b)
        assert isinstance(own, Node)
        if not isinstance(other, Node):
            other = torch.as_tensor(other, dtype=torch.float64, device="cpu").flatten()
            other = other if other.isfinite().all() else self.constant(own, other)
        fields: dict[str, Any] = {"function": function, "reversed": is_reversed}
        if isinstance(other, Node):
            own, other = self.aligned(own, other)
            node = self.add("elementwise", own, max(own.channels, other.channels), other=other, **fields)
        else:
            node = self.add("elementwise", own, max(own.channels, len(other)), constant=other, **fields)
        node.is_mask = function in _COMPARISONS
        return node

    def narrow(self, input: Node, start: int, length: int) -> Node:
        if length == input.channels:
            return input
        node = self.add("narrow", input, length, start=start, length=length)
        node.is_mask = input.is_mask
        return node

    def constant(self, like: Node, values: Tensor) -> Node:
        """These values in each of the rows of `like`. A file's tensors are finite, so it divides by 0."""
        zero, finite = self.binary("mask", self.narrow(like, 0, 1), 0), values.isfinite()
        if finite.all():
            return self.binary("add", zero, values)
        return self.binary("divide", values.nan_to_num(0, 1, -1), self.binary("add", zero, finite.double()))

    def leading_to(self, outputs: list[Node]) -> list[Node]:
        """The nodes that the outputs depend on, in order."""
        needed = {output.original for output in outputs}
        for node in reversed(self.nodes):
            if node in needed:
                needed.update(value.original for value in node.fields.values() if isinstance(value, Node))
        return [node for node in self.nodes if node in needed]


def features_first(input: object, *constants: object) -> None:
    """For a layer that takes a matrix."""
    if not isinstance(input, Node) or any(isinstance(constant, Node) for constant in constants):
        raise Unsupported("its weights depend on the input")
    if input.shape != (input.channels,):
        raise Unsupported(f"its input is no matrix, but has rows of shape {list(input.shape)}")


Rule: TypeAlias = Callable[..., Any]
RULES: dict[object, Rule] = {}


def export_rule(*functions: object) -> Callable[[Rule], Rule]:
    """Says how a model file expresses these `observed` operators, or functions of PyTorch's.

    A rule takes the graph and the function's arguments, with a Node in the place of each tensor of features.
    Any other tensor is a constant. A call that does not fit its rule's signature is not supported. It returns
    a node, or for several results a tuple, with None for each that a file lacks.
    """

    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register
