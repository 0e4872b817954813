"""Export rules for PyTorch's functions that join the channels of each row."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..._core.graph import Graph, Node, Unsupported, export_rule, features_first
from .elementwise import arithmetic, broadcast
from .moves import join
from .naming import register

Dims = int | Sequence[int] | None


def _check_axes(input: object, dim: Dims) -> Node:
    """The axes must hold all of a row's channels, and not the rows."""
    if not isinstance(input, Node):
        raise Unsupported("its first argument is not the features")
    axes = {axis % (1 + len(input.shape)) for axis in ([dim] if isinstance(dim, int) else dim or [0])}
    if 0 in axes:
        raise Unsupported("it joins values of different rows; use a pooling layer")
    if math.prod(input.shape[axis - 1] for axis in axes) != input.channels:
        raise Unsupported("it works on groups of a row's channels, not on all")
    return input


def _one(function: str, graph: Graph, input: Node, **fields: float) -> Node:
    return graph.add("along_channels", input, 1, function=function, **fields)


def _reduce(
    function: str, graph: Graph, input: Node, dim: Dims = None, keepdim: bool = False, *, dtype: object = None
) -> Node:
    return _one(function, graph, _check_axes(input, dim))


def _extreme(function: str, graph: Graph, input: Any, dim: Any = None, keepdim: bool = False) -> Any:
    """A file has no indices."""
    if isinstance(dim, Node | Tensor):
        return graph.binary(f"{function}imum", *broadcast(graph, input, dim))
    return _reduce(function, graph, input, dim), None


def _truth(function: str, graph: Graph, input: Node, dim: Dims = None, keepdim: bool = False) -> Node:
    return _one(function, graph, graph.binary("not_equal", _check_axes(input, dim), 0))


def _order(p: object) -> float:
    order = 2 if p in (None, "fro") else p
    if not isinstance(order, int | float) or not order > 0:
        raise Unsupported(f"a model file has norms of positive order, not {p!r}")
    return float(order)


def _norm(
    graph: Graph,
    input: Node,
    p: Any = 2,
    dim: Dims = None,
    keepdim: bool = False,
    out: None = None,
    dtype: Any = None,
) -> Node:
    _check_axes(input, dim)
    if _order(p) == math.inf:
        return _one("max", graph, graph.unary("abs", input))
    return _one("norm", graph, input, alpha=_order(p))


@export_rule(torch.linalg.norm, torch.linalg.vector_norm)
def _vector_norm(
    graph: Graph, input: Node, ord: Any = 2, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None
) -> Node:
    if not isinstance(dim, int | None) and len(dim) > 1:
        raise Unsupported("a model file has the norms of vectors, along one axis")
    return _norm(graph, input, ord, dim)


@export_rule(functional.normalize)
def _normalize(
    graph: Graph, input: Node, p: float = 2, dim: Dims = 1, eps: float = 1e-12, out: None = None
) -> Node:
    if _order(p) == math.inf:
        return graph.binary("divide", input, graph.binary("maximum", _norm(graph, input, p, dim), eps))
    return graph.add(
        "along_channels", _check_axes(input, dim), function="normalize", alpha=_order(p), epsilon=float(eps)
    )


def _softmax(
    function: str, graph: Graph, input: Node, dim: int | None = None, *args: Any, **kwargs: Any
) -> Node:
    """With no `dim`, PyTorch takes axis 1 of a matrix."""
    implied = 1 if dim is None and isinstance(input, Node) and len(input.shape) == 1 else dim
    return graph.add("along_channels", _check_axes(input, implied), function=function)


def _softmin(graph: Graph, input: Node, dim: int | None = None, **kwargs: Any) -> Node:
    return _softmax("softmax", graph, arithmetic(graph, "multiply", input, -1).shaped(input.shape), dim)


def _spread(
    root: bool,
    graph: Graph,
    input: Node,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Node:
    centred = graph.binary(
        "subtract", input, _reduce("mean", graph, input, None if isinstance(dim, bool) else dim)
    )
    freedom = max(input.channels - (unbiased if correction is None else correction), 0)
    deviation = graph.binary("divide", _one("norm", graph, centred, alpha=2), math.sqrt(freedom))
    return deviation if root else graph.unary("square", deviation)


def _rms_norm(
    graph: Graph,
    input: Node,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Node:
    _check_axes(input, range(-len(normalized_shape), 0))
    if eps is None:
        raise Unsupported("its eps depends on the precision; give one")
    square = graph.binary(
        "divide", graph.unary("square", _one("norm", graph, input, alpha=2)), input.channels
    )
    normal = graph.binary("divide", input, graph.unary("sqrt", graph.binary("add", square, eps)))
    return (
        normal
        if weight is None
        else arithmetic(graph, "multiply", normal, broadcast(graph, input, weight)[1])
    )


def _glu(graph: Graph, input: Node, dim: int = -1) -> Node:
    half = _check_axes(input, dim).channels // 2
    gate = graph.add("activation", graph.narrow(input, half, half), activation="sigmoid")
    return arithmetic(graph, "multiply", gate, graph.narrow(input, 0, half))


def _check_weights(input: object, *constants: object) -> None:
    if not isinstance(input, Node) or any(isinstance(constant, Node) for constant in constants):
        raise Unsupported("its weights depend on the input")


def _matmul(graph: Graph, input: Node, other: Tensor, bias: Tensor | None = None) -> Node:
    _check_weights(input, other, bias)
    if other.ndim > 2 or (bias is not None and bias.shape[:-1].numel() != 1):
        raise Unsupported(f"weights of shape {list(other.shape)} are not one matrix and bias for all rows")
    matrix = other.reshape(len(other), -1)
    shift = None if bias is None else bias.flatten().expand(matrix.shape[1])
    return graph.linear(_check_axes(input, -1), matrix, shift)


def _linear(graph: Graph, input: Node, weight: Tensor, bias: Tensor | None = None) -> Node:
    _check_weights(input, weight, bias)
    return _matmul(graph, input, weight.t(), bias)


def _conv1d(
    graph: Graph, input: Node, weight: Tensor, bias: Tensor | None = None, *args: Any, **kwargs: Any
) -> Node:
    """With a batch of rows it is a linear layer, whose matrix is its result for each unit vector."""
    _check_weights(input, weight, bias)
    if len(input.shape) != 2:
        raise Unsupported("it convolves across rows")
    graph.may_use_tf32 |= graph.on_gpu  # cuDNN does by default.
    units = torch.eye(input.channels, dtype=torch.float64, device="cpu").view(-1, *input.shape)
    columns = functional.conv1d(units, weight.detach().cpu().double(), None, *args, **kwargs)
    shift = None if bias is None else bias.detach().repeat_interleave(columns.shape[2])
    return graph.linear(input, columns.flatten(1), shift)


@export_rule(functional.pad, torch._C._nn.pad)
def _pad(
    graph: Graph, input: Node, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Node:
    features_first(input)
    if mode != "constant" or any(pad[2:]) or not all(type(size) is int and size >= 0 for size in pad):
        raise Unsupported("a model file pads only the channels, with a constant")
    before, after = (
        [graph.constant(input, torch.full((size,), value or 0, dtype=torch.float64, device="cpu"))]
        if size
        else []
        for size in pad[:2]
    )
    return join(graph, [*before, input, *after])


register(
    {
        "sum": partial(_reduce, "sum"),
        "mean": partial(_reduce, "mean"),
        "amax": partial(_reduce, "max"),
        "amin": partial(_reduce, "min"),
        "logsumexp": partial(_reduce, "logsumexp"),
        "max": partial(_extreme, "max"),
        "min": partial(_extreme, "min"),
        "any": partial(_truth, "max"),
        "all": partial(_truth, "min"),
        "norm": _norm,
        "softmax": partial(_softmax, "softmax"),
        "log_softmax": partial(_softmax, "log_softmax"),
        "softmin": _softmin,
        "std": partial(_spread, True),
        "var": partial(_spread, False),
        "rms_norm": _rms_norm,
        "glu": _glu,
        "linear": _linear,
        "matmul mm mv __matmul__": _matmul,
        "conv1d": _conv1d,
    }
)
