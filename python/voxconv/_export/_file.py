"""From nodes to the file that docs/model-format.md describes."""

import json
import os
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _native
from ._graph import Graph, Node, Place

TYPE_NAMES = {torch.float64: "F64", torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16"}


class Stored(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    data: bytes


class Entry(NamedTuple):
    """A node with names for its inputs."""

    place: Place
    fields: dict[str, Any]


def _stored(node: Node, role: str, dtype: torch.dtype) -> Stored:
    """Only the matrices are narrowed: a variance may not fit in fp16, and vectors take little room."""
    if (node.fields["op"], role) not in (("conv", "weights"), ("linear", "weights")):
        dtype = torch.promote_types(dtype, torch.float32)
    values = node.fields[role].to(dtype).contiguous()
    if not values.isfinite().all():
        fault = f"does not fit in {dtype}" if node.fields[role].isfinite().all() else "is not finite"
        raise node.place.refusal(f"a value of its {role} {fault}")
    return Stored(
        TYPE_NAMES[dtype], tuple(values.shape), values.flatten().view(torch.uint8).numpy().tobytes()
    )


def entries_of(graph: Graph, output: Node, dtype: torch.dtype) -> list[Entry]:
    """A node is named after its module and its op, as in `block1.conv:conv`, and numbered if that recurs."""
    if output.original is None:
        output = graph.affine(output)  # A file needs a node.
    names: dict[Node | None, str] = {None: "input"}
    uses: Counter[str] = Counter()
    entries = []
    for node in graph.leading_to(output):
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
    return entries


def _serialized(head: dict[str, Any], entries: list[Entry]) -> list[bytes]:
    """Safetensors. Equal tensors, such as those of a shared module, are stored once."""
    names: dict[Stored, str] = {}
    nodes = [
        {
            key: names.setdefault(value, f"{fields['name']}.{key}") if isinstance(value, Stored) else value
            for key, value in fields.items()
        }
        for _, fields in entries
    ]
    graph = json.dumps({"version": 1, **head, "nodes": nodes}, allow_nan=False)
    header: dict[str, Any] = {"__metadata__": {"voxconv.model": graph}}
    end = 0
    for stored, name in names.items():
        start, end = end, end + len(stored.data)
        header[name] = {"dtype": stored.dtype, "shape": stored.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    return [len(text).to_bytes(8, "little"), text, *(stored.data for stored in names)]


def write(head: dict[str, Any], entries: list[Entry], path: str | os.PathLike[str]) -> None:
    """The C loader checks a draft, and the C library then writes the file, whole or not at all."""
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "model")
        with draft.open("wb") as file:
            file.writelines(_serialized(head, entries))
        try:
            _native.model_copy(os.fsencode(draft), os.fsencode(path))
        except _native.Error as error:
            if error.status == "VXC_ERR_IO":
                raise OSError(str(error)) from None
            reason = str(error).rpartition(f"{draft}: ")[2]
            for place, fields in entries:
                if f'node "{fields["name"]}"' in reason:
                    raise place.refusal(reason) from None
            raise ValueError(f"cannot export the model: {reason}") from None
