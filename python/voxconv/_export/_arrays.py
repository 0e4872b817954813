"""Dense arrays [B, ...]: which of their axes is which, through any view."""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core.graph import Cells, Graph, Node, Unsupported
from .._core.maps import Axes, DenseGrid

CHANNELS = -1
Layout = tuple[tuple[int, ...], ...]


class DenseArray(NamedTuple):
    """The rows of `node` in the cells of `grid`.

    `layout` has an entry for each axis of the tensor after the batch. That lists the factors that the axis
    merges, the slowest first: CHANNELS or an axis of the grid. A factor of size 1 may be missing.
    """

    node: Node
    grid: DenseGrid
    layout: Layout
    padding: tuple[Axes, ...] = ()  # zeros before and after, on each of the tensor's last axes

    @staticmethod
    def whole(node: Node, grid: DenseGrid) -> "DenseArray":
        return DenseArray(node, grid, ((CHANNELS,), *((axis,) for axis in range(len(grid.extent)))))

    def size_of(self, factor: int) -> int:
        return self.node.channels if factor == CHANNELS else max(self.grid.extent[factor], 1)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.grid.batch_size, *(prod(map(self.size_of, axis)) for axis in self.layout)

    @property
    def axes(self) -> list[int]:
        """Of a plain array: the grid's axis for each of the tensor's after the channels."""
        return [axis for (axis,) in self.layout[1:]]

    def with_node(self, node: Node) -> "DenseArray":
        """For a plain array and a node on any grid with the same axes."""
        assert isinstance(node.rows, Cells)
        return DenseArray(node, self.grid._replace(extent=node.rows.extent), self.layout)

    def is_in_order(self) -> bool:
        """Whether its elements are ordered as an output's are: by channel, and then by the grid's axes."""
        factors = [factor for axis in self.layout for factor in axis if self.size_of(factor) > 1]
        spatial = (self.size_of(axis) for axis in range(len(self.grid.extent)) if self.grid.extent[axis])
        return (
            not self.padding
            and factors == sorted(factors)
            and self.shape[1:] == (self.node.channels, *spatial)
        )


def _strides(array: DenseArray) -> dict[int, int]:
    """Of each factor above 1, were the tensor contiguous."""
    strides, stride = {}, 1
    for factor in reversed([factor for axis in array.layout for factor in axis if array.size_of(factor) > 1]):
        strides[factor], stride = stride, stride * array.size_of(factor)
    return strides


def _layout_of(array: DenseArray, view: Tensor, channels: int) -> Layout:
    """Finds the factors by their strides. `channels` of the array's are left."""
    at, layout = {stride: factor for factor, stride in _strides(array).items()}, []
    for size, stride in zip(view.shape[1:], view.stride()[1:], strict=True):
        factors: list[int] = []
        while size > 1:
            factor = at.pop(stride, None)
            own = 0 if factor is None else channels if factor == CHANNELS else array.size_of(factor)
            if factor is None or size % own:
                raise Unsupported("it splits an axis of a dense array, or takes only some of its cells")
            factors, size, stride = [factor, *factors], size // own, stride * own
        layout.append(tuple(factors))
    if set(at.values()) - ({CHANNELS} if channels == 1 else set()):
        raise Unsupported("it takes only some cells of a dense array")
    return tuple(layout)


def viewed(
    graph: Graph, array: DenseArray, func: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> list[DenseArray]:
    """One for each result. The function is called on a stand-in with no memory, to see what it does.

    A function that cuts may take a run of the channels, which must then be an axis of their own.
    """
    whole = torch.empty(array.shape, device="meta")
    result, made = func(whole, *args, **kwargs), []
    for view in [result] if isinstance(result, Tensor) else result:
        if view is not whole and view._base is not whole:
            raise Unsupported("it picks elements of a dense array by their indices")
        if view.shape[:1] != whole.shape[:1] or (len(view) > 1 and view.stride(0) != whole.stride(0)):
            raise Unsupported("the batch must stay whole, as the first axis of a dense array")
        cells = whole.numel() // array.node.channels
        channels, rest = divmod(view.numel(), cells)
        start, shift = divmod(int(view.storage_offset()), _strides(array).get(CHANNELS, 1))
        if rest or shift or not channels:
            raise Unsupported("it takes only some cells of a dense array")
        layout = _layout_of(array, view, channels)
        made.append(DenseArray(graph.narrow(array.node, start, channels), array.grid, layout))
    return made


class Folder:
    """Makes arrays plain: [B, C, X1..XN], with a node on a dense grid and one of its axes for each X."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._nodes: dict[object, Node] = {}

    def plain(self, array: DenseArray) -> DenseArray:
        if not array.layout:
            raise Unsupported("its dense array has no axis for the channels")
        first, *others = array.layout
        if (CHANNELS not in first and array.node.channels > 1) or any(len(axis) > 1 for axis in others):
            raise Unsupported("a layer needs a dense array as [B, C, X1..XN], with no two of the X merged")
        placed = {factor for axis in array.layout for factor in axis}
        spare = [axis for axis, size in enumerate(array.grid.extent) if size and axis not in placed]
        if len(spare) < others.count(()):
            raise Unsupported("its dense array has more axes than the voxels")
        axes = [axis[0] if axis else spare.pop() for axis in reversed(others)][::-1]
        extent = tuple(size * (axis in axes) for axis, size in enumerate(array.grid.extent))
        node = array.node
        if node.rows != Cells(extent):
            node = self._fold(array, [factor for factor in first if array.size_of(factor) > 1], extent)
        layout = ((CHANNELS,), *((axis,) for axis in axes))
        return DenseArray(node, array.grid._replace(extent=extent, origin=()), layout, array.padding)

    def _fold(self, array: DenseArray, factors: list[int], extent: Axes) -> Node:
        folded = [factor for factor in factors if factor != CHANNELS]
        if isinstance(array.node.rows, Cells):
            raise Unsupported(
                "a model file folds axes into the channels only before any other operation on the array"
            )
        if folded != sorted(folded) or CHANNELS in factors[1:-1]:
            raise Unsupported("a model file folds several axes into the channels only in their own order")
        key = array.node, array.grid, extent, CHANNELS in factors[1:]
        if key not in self._nodes:
            node = self._nodes[key] = self._graph.add(
                "dense",
                array.node,
                array.shape[1],
                extent=array.grid.extent,
                origin=array.grid.origin,
                fold=tuple(int(not size) for size in extent),
                reversed=key[-1],
            )
            node.rows = Cells(extent)
        return self._nodes[key]
