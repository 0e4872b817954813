"""The nodes of a model file, as a trace collects them, and the rules that make them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from .maps import Combination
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
    """A row for each input point, copied from its voxel in a set. The file's reader does that copying."""

    voxels: VoxelSet


# None is a row for each batch item. A PointSet is the input's points, before they become voxels.
Rows: TypeAlias = VoxelSet | Sliced | PointSet | None


@dataclass(eq=False)
class Node:
    """`fields` are those of the file, with nodes and tensors in the place of their names.

    With no op it is no node of the file, but another name for its input, or with no input for the file's.
    """

    place: Place
    fields: dict[str, Any]
    rows: Rows
    channels: int

    @property
    def original(self) -> "Node | None":
        """The node of the file that this stands for, or None for the file's input."""
        if "op" in self.fields:
            return self
        return self.fields["input"].original if self.fields else None


class Graph:
    def __init__(self, place: Place) -> None:
        self.place = place  # of the step being traced
        self.nodes: list[Node] = []

    def add(self, op: str, input: Node, channels: int | None = None, **fields: Any) -> Node:
        """A node on the rows of its input. Fields that are None are left out, and tensors are copied."""
        if isinstance(input.rows, PointSet):
            raise Unsupported("it computes on points before sparse(), but a model file starts at the voxels")
        given = {
            key: value.detach().to("cpu", copy=True) if isinstance(value, Tensor) else value
            for key, value in fields.items()
            if value is not None
        }
        channels = input.channels if channels is None else channels
        self.nodes.append(Node(self.place, {"op": op, "input": input, **given}, input.rows, channels))
        return self.nodes[-1]

    def linear(self, input: Node, weights: Tensor, bias: Tensor | None = None) -> Node:
        """`weights` is [Cin, Cout]."""
        return self.add("linear", input, weights.shape[-1], weights=weights, bias=bias)

    def affine(self, input: Node, scale: Tensor | None = None, shift: Tensor | None = None) -> Node:
        """input * scale + shift, as a batch norm that normalises nothing."""
        zeros = torch.zeros(input.channels)
        return self.add(
            "batch_norm", input, mean=zeros, variance=zeros + 1, epsilon=0, weights=scale, bias=shift
        )

    def combine(self, how: Combination, a: Node, b: Node, rows: Rows) -> Node:
        if isinstance(b.rows, PointSet):
            raise Unsupported("it uses the features of the points, but a model file starts at the voxels")
        channels = a.channels + (b.channels if how == Combination.CONCATENATE else 0)
        node = self.add("combine", a, channels, other=b, combination=how)
        node.rows = rows
        return node

    def leading_to(self, output: Node) -> list[Node]:
        """The nodes that the output depends on, in order, ending with it."""
        needed = {output.original}
        for node in reversed(self.nodes):
            if node in needed:
                needed.update(value.original for value in node.fields.values() if isinstance(value, Node))
        return [node for node in self.nodes if node in needed]


def features_first(input: object, *constants: object) -> None:
    if not isinstance(input, Node) or any(isinstance(constant, Node) for constant in constants):
        raise Unsupported("its weights depend on the input")


Rule: TypeAlias = Callable[..., Node]
RULES: dict[object, Rule] = {}


def export_rule(*functions: object) -> Callable[[Rule], Rule]:
    """Says how a model file expresses these `observed` operators, or functions of PyTorch's.

    A rule takes the graph and the function's arguments, with a Node in the place of each tensor of features.
    Any other tensor is a constant. A call that does not fit its rule's signature is not supported.
    """

    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register
