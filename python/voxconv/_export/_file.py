"""From a trace's nodes to a model of the C library."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _native
from .._core.graph import STEPS, Graph, Node, Place
from .._core.model import Matrix, Model, ModelInput, ModelOutput, OutputRows
from ._outputs import Leaf


class Entry(NamedTuple):
    """A node with names for its inputs."""

    place: Place
    fields: dict[str, Any]


class Listing(NamedTuple):
    """All that a file holds of a trace."""

    entries: list[Entry]
    outputs: list[ModelOutput]

    def has(self, op: str) -> bool:
        return any(entry.fields["op"] == op for entry in self.entries)


def _stored(node: Node, role: str, dtype: torch.dtype) -> Matrix:
    """Only the matrices are narrowed: a variance may not fit in fp16, and vectors take little room."""
    if (node.fields["op"], role) not in (("conv", "weights"), ("linear", "weights")):
        dtype = torch.promote_types(dtype, torch.float32)
    values = node.fields[role].to(dtype)
    if not values.isfinite().all():
        fault = f"does not fit in {dtype}" if node.fields[role].isfinite().all() else "is not finite"
        raise node.place.refusal(f"a value of its {role} {fault}")
    return Matrix.of(values)


def listing_of(graph: Graph, leaves: Sequence[Leaf], dtype: torch.dtype) -> Listing:
    """A node is named after its module and its op, as in `block1.conv:conv`, and numbered if that recurs."""
    ends = [leaf.node for leaf in leaves]
    if not ends:
        raise graph.place.refusal("it returns no tensor")
    if not any(node.original for node in ends):
        ends[0] = graph.affine(ends[0])  # A file needs a node.
    names: dict[Node | None, str] = {None: "input"}
    uses: Counter[str] = Counter()
    entries = []
    sensitive = set(graph.leading_to([node for node in graph.nodes if node.fields.get("function") in STEPS]))
    for node in graph.leading_to(ends):
        if node.exact and node in sensitive:
            node.fields = node.exact
        name = f"{node.place.name.encode()[-200:].decode(errors='ignore')}:{node.fields['op']}".lstrip(":")
        uses[name] += 1
        names[node] = name if uses[name] == 1 else f"{name}#{uses[name]}"
        fields = {"name": names[node], **node.fields}
        for key, value in node.fields.items():
            if isinstance(value, Node):
                fields[key] = names[value.original]
            elif isinstance(value, Tensor):
                fields[key] = _stored(node, key, dtype)
        entries.append(Entry(node.place, fields))
    outputs = [
        ModelOutput(leaf.name, names[node.original], leaf.rows, *(leaf.grid[1:3] if leaf.grid else ()))
        for leaf, node in zip(leaves, ends, strict=True)
    ]
    return Listing(entries, outputs)


@contextmanager
def blamed_on(place: Place | None) -> Iterator[None]:
    """Turns the C library's errors into those that export() raises."""
    try:
        yield
    except _native.Error as error:
        if error.status == "VXC_ERR_IO":
            raise OSError(str(error)) from None
        if error.status == "VXC_ERR_NO_MEMORY":
            raise
        reason = re.sub(r"^vxc_\w+: ", "", str(error))
        raise (place.refusal(reason) if place else ValueError(f"cannot export the model: {reason}")) from None


def build(input: ModelInput, listing: Listing) -> Model:
    """Equal tensors, such as those of a shared module, are stored once."""
    with blamed_on(None):
        model = Model.create(input)
    names: dict[Matrix, str] = {}
    for place, fields in listing.entries:
        node = dict(fields)
        with blamed_on(place):
            for key, value in fields.items():
                if isinstance(value, Matrix):
                    if value not in names:
                        names[value] = f"{fields['name']}.{key}"
                        model.add_tensor(names[value], value)
                    node[key] = names[value]
            model.add_node(**node)
    (name, _, rows, *_), *others = listing.outputs
    # One such output is implied, so that the file may be of version 1.
    if others or name != "output" or rows not in (OutputRows.PER_POINT, OutputRows.PER_BATCH_ITEM):
        with blamed_on(None):
            for output in listing.outputs:
                model.add_output(output)
    return model
