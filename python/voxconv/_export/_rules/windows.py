"""PyTorch's convolutions and pools on dense arrays, as windows of a model file."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

from torch import Tensor
from torch.nn import functional

from ..._core.graph import Cells, Graph, Node, Unsupported
from ..._core.maps import Axes, KernelShape, Reduction, Region
from .._arrays import DenseArray
from .naming import functions_named

Sizes = int | Sequence[int]


class Window:
    """One call on a plain array. Sizes are given in the order of the tensor's axes."""

    def __init__(self, graph: Graph, array: DenseArray, result: Tensor) -> None:
        self.graph, self.array, self.sizes = graph, array, tuple(result.shape[2:])

    def each(self, sizes: Sizes) -> Axes:
        given = (sizes,) if isinstance(sizes, int) else tuple(sizes)
        return given * len(self.sizes) if len(given) == 1 else given

    def _on_grid(self, sizes: Sizes, elsewhere: int) -> Axes:
        own = dict(zip(self.array.axes, self.each(sizes), strict=True))
        return tuple(own.get(axis, elsewhere) for axis in range(len(self.array.grid.extent)))

    def add(
        self, op: str, size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, **fields: Any
    ) -> Node:
        """Only the padding before the first cell is stated. The result's extent implies the other."""
        shape = (self._on_grid(sizes, 1) for sizes in (size, stride, dilation))
        kernel = KernelShape(
            Region.PADDED, next(shape), next(shape), next(shape), (), self._on_grid(padding, 0)
        )
        extent = self._on_grid(self.sizes, 0)
        node = self.graph.add(op, self.array.node, kernel=kernel, output="grid", extent=extent, **fields)
        node.rows = Cells(extent)
        return node

    def convolution(
        self, weights: Tensor, bias: Tensor | None, *geometry: Sizes, groups: int, transposed: bool
    ) -> Node:
        """`weights` is [Cin / groups, Cout, *kernel]. `geometry` is the stride, padding and dilation."""
        self.graph.may_use_tf32 |= self.graph.on_gpu  # cuDNN does by default.
        size, axes = tuple(weights.shape[2:]), self.array.axes
        slowest_first = sorted(range(len(axes)), key=axes.__getitem__, reverse=True)
        matrix = weights.detach().permute(*(2 + axis for axis in slowest_first), 0, 1).flatten(0, -2)
        stride, padding, dilation = map(self.each, geometry)
        if prod((*size, *stride, groups)) == 1 and not any(padding) and self.sizes == self.array.shape[2:]:
            return self.graph.linear(self.array.node, matrix, bias)
        fields = {"weights": matrix, "bias": bias, "groups": groups, "transposed": transposed}
        return self.add("conv", size, stride, padding, dilation, channels=matrix.shape[1], **fields)


def _convolution(
    window: Window,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Node:
    if isinstance(padding, str):
        spans = zip(weight.shape[2:], window.each(dilation), strict=True)
        padding = [(size - 1) * step // 2 * (padding == "same") for size, step in spans]
    earlier = [0] * (len(window.sizes) - len(window.array.padding)) + [
        sides[0] for sides in window.array.padding
    ]
    both = [*map(sum, zip(window.each(padding), earlier, strict=True))]
    return window.convolution(
        weight.transpose(0, 1), bias, stride, both, dilation, groups=groups, transposed=False
    )


def _transposed(
    window: Window,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Node:
    weights = weight.unflatten(0, (groups, -1)).transpose(0, 1).flatten(1, 2)
    return window.convolution(weights, bias, stride, padding, dilation, groups=groups, transposed=True)


def _max_pool(
    window: Window,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Node:
    return window.add("pool", kernel_size, stride or kernel_size, padding, dilation, reduction=Reduction.MAX)


def _average_pool(
    window: Window,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Node:
    pool = partial(window.add, "pool", kernel_size, stride or kernel_size, padding, 1)
    if not divisor_override and not (count_include_pad and any(window.each(padding))):
        return pool(reduction=Reduction.MEAN)
    if ceil_mode and not divisor_override:
        raise Unsupported("a model file has no average that counts the padding and has ceil_mode")
    return window.graph.binary(
        "divide", pool(reduction=Reduction.SUM), divisor_override or prod(window.each(kernel_size))
    )


def _interpolate(
    window: Window, size: Any = None, scale_factor: Any = None, mode: str = "nearest", **options: Any
) -> Node:
    factors = [after / before for before, after in zip(window.array.shape[2:], window.sizes, strict=True)]
    asked = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor or 1]
    if not mode.startswith("nearest") or any(factor % 1 for factor in (*factors, *asked)):
        raise Unsupported("a model file resizes a dense array only by whole factors, with mode='nearest'")
    whole = [*map(int, factors)]
    return window.add("pool", whole, whole, 0, 1, transposed=True, reduction=Reduction.SUM)


def _in_each_dimension(name: str) -> set[object]:
    return set(functions_named(" ".join(f"{name}{axes}d" for axes in (1, 2, 3))))


CONVOLUTIONS, TRANSPOSED = _in_each_dimension("conv"), _in_each_dimension("conv_transpose")
_RULES: list[tuple[set[object], Callable[..., Node]]] = [
    (CONVOLUTIONS, _convolution),
    (TRANSPOSED, _transposed),
    (_in_each_dimension("max_pool"), _max_pool),
    (_in_each_dimension("avg_pool"), _average_pool),
    ({functional.interpolate}, _interpolate),
]
WINDOWS = {function: rule for functions, rule in _RULES for function in functions}
