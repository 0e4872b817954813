"""Functions that only move values within each row: reshaping, indexing, splitting and joining.

They need no rule each. The function is called on stand-ins of a few rows that hold the numbers of their
elements, and its result shows where each channel comes from.
"""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from ..._core.graph import Graph, Node, Unsupported
from ..._core.maps import Combination
from .._counts import Count
from .._memory import Refused, rows_of
from .._unseen import GET_ITEM, SET_ITEM
from .naming import functions_named

_ROWS = 3
_ROW_STEP = 1 << 32
JOINS = set(functions_named("cat concat concatenate stack hstack column_stack"))
_INDEXING = (GET_ITEM, SET_ITEM)
_SHAPED_LIKE = set(functions_named("view_as reshape_as expand_as"))
MOVES = {
    *JOINS,
    *_INDEXING,
    *_SHAPED_LIKE,
    *functions_named(
        "view reshape flatten unflatten ravel squeeze unsqueeze transpose swapaxes permute movedim"
    ),
    *functions_named("narrow select split split_with_sizes tensor_split chunk unbind index_select flip"),
    *functions_named("expand broadcast_to repeat tile repeat_interleave"),
}


def join(graph: Graph, parts: Sequence[Node]) -> Node:
    whole = parts[0]
    for part in parts[1:]:
        a, b = graph.aligned(whole, part)
        whole = graph.combine(Combination.CONCATENATE, a, b, a.rows)
    return whole


def picked(graph: Graph, source: Node, channels: list[int]) -> Node:
    """Those channels of a node, in that order."""
    if len(channels) > 1 and len(set(channels)) == 1:
        return graph.binary("add", graph.narrow(source, channels[0], 1), torch.zeros(len(channels)))
    runs = [list(run) for _, run in groupby(enumerate(channels), lambda pair: pair[1] - pair[0])]
    return join(graph, [graph.narrow(source, run[0][1], len(run)) for run in runs])


class _StandIns:
    """Numbers the elements of one call's nodes and constants."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.nodes: list[Node] = []
        self._elements: list[tuple[Node | Tensor, int]] = []

    def of(self, value: Any) -> Tensor:
        if isinstance(value, Refused | Count):
            raise Unsupported("it puts a count of rows or an index among features")
        first = len(self._elements)
        if not isinstance(value, Node):
            constant = torch.as_tensor(value).detach().cpu().double()
            flat = constant.flatten()
            self._elements += [(flat, index) for index in range(len(flat))]
            return torch.arange(first, len(self._elements), device="cpu").view(constant.shape)
        self.nodes.append(value)
        self._elements += [(value, channel) for channel in range(value.channels)]
        rows = torch.arange(_ROWS, device="cpu")[:, None] * _ROW_STEP
        return (rows + torch.arange(first, len(self._elements), device="cpu")).view(_ROWS, *value.shape)

    def plain(self, value: Any) -> Any:
        """Any other argument. The count of the nodes' own rows becomes that of the stand-ins."""
        if isinstance(value, Count) and value.rows is rows_of(self.nodes[0]):
            return _ROWS * value.times
        if isinstance(value, Node | Refused | Count):
            raise Unsupported("what it picks depends on the input")
        if isinstance(value, slice):
            return slice(*self.plain((value.start, value.stop, value.step)))
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(self.plain, value))
        return value.cpu() if isinstance(value, Tensor) else value

    def node_of(self, numbers: Tensor) -> Node:
        if not numbers.ndim or len(numbers) != _ROWS or not numbers.numel() or numbers.dtype != torch.int64:
            raise Unsupported("it does not keep one row for each row")
        flat = numbers.reshape(_ROWS, -1)
        elements = [self._elements[number % _ROW_STEP] for number in flat[0].tolist()]
        steps = flat.new_tensor([_ROW_STEP * isinstance(source, Node) for source, _ in elements])
        if flat[0].max() >= _ROW_STEP or (flat.diff(dim=0) != steps).any():
            raise Unsupported("it moves values between rows")
        parts = []
        for _, run in groupby(elements, lambda element: id(element[0])):
            sources, channels = zip(*run, strict=True)
            if isinstance(sources[0], Node):
                parts.append(picked(self._graph, sources[0], list(channels)))
            else:
                parts.append(self._graph.constant(self.nodes[0], sources[0][list(channels)]))
        return join(self._graph, parts).shaped(tuple(numbers.shape[1:]))


def _check_index(node: Node, index: Any) -> None:
    """A slice may take all of the stand-in's rows and the example's, but not those of a larger cloud."""
    first, *rest = index if isinstance(index, tuple) and index else (index,)
    spared = first is Ellipsis and sum(part is not None for part in rest) <= len(node.shape)
    if not spared and not (isinstance(first, slice) and first == slice(None)):
        raise Unsupported("it picks rows")


def moved(graph: Graph, func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The node of the result, or of each result. For an assignment, that of the changed tensor."""
    stand_ins = _StandIns(graph)
    if not args or not (func in JOINS or isinstance(args[0], Node)):
        raise Unsupported("its first argument is not the features")
    first = [stand_ins.of(part) for part in args[0]] if func in JOINS else stand_ins.of(args[0])
    if func in _INDEXING:
        _check_index(args[0], args[1])
    assigns = func is SET_ITEM
    try:
        if assigns or func in _SHAPED_LIKE:
            rest = [*stand_ins.plain(args[1:-1]), stand_ins.of(args[-1])]
        else:
            rest = stand_ins.plain(args[1:])
        result = func(first, *rest, **{key: stand_ins.plain(value) for key, value in kwargs.items()})
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        raise Unsupported("it fits only some numbers of rows") from error
    result = first if assigns else result
    return stand_ins.node_of(result) if isinstance(result, Tensor) else tuple(map(stand_ins.node_of, result))
