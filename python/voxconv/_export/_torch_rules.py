"""Export rules for PyTorch's elementwise functions and products."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .._core.graph import Graph, Node, Unsupported, export_rule, features_first
from .._core.maps import Combination

Operand = Node | Tensor | float


def _same(graph: Graph, input: Node, memory_format: object = None) -> Node:
    return input


def _cast(graph: Graph, input: Node, *args: Any, **kwargs: Any) -> Node:
    """The file's reader chooses the precision. The tracer refuses a result that is not floating."""
    return input


def _dropout(graph: Graph, input: Node, p: float = 0.5, training: bool = True, inplace: bool = False) -> Node:
    if training and p:
        raise Unsupported("it applies dropout in eval mode too")
    return input


def _activation(name: str, graph: Graph, input: Node, inplace: bool = False) -> Node:
    return graph.add("activation", input, activation=name)


def _leaky_relu(graph: Graph, input: Node, negative_slope: float = 0.01, inplace: bool = False) -> Node:
    return graph.add("activation", input, activation="leaky_relu", alpha=float(negative_slope))


def _prelu(graph: Graph, input: Node, weight: Tensor) -> Node:
    features_first(input, weight)
    if weight.numel() == 1:
        return _leaky_relu(graph, input, float(weight.detach()))
    above, below = _activation("relu", graph, input), _activation("relu", graph, _negate(graph, input))
    return graph.combine(Combination.SUBTRACT, above, graph.affine(below, weight), input.rows)


def _elu(graph: Graph, input: Node, alpha: float = 1.0, inplace: bool = False) -> Node:
    return graph.add("activation", input, activation="elu", alpha=float(alpha))


def _gelu(graph: Graph, input: Node, approximate: str = "none") -> Node:
    if approximate != "none":
        raise Unsupported(f"a model file has the exact GELU, not the approximation {approximate!r}")
    return _activation("gelu", graph, input)


def _linear(graph: Graph, input: Node, weight: Tensor, bias: Tensor | None = None) -> Node:
    features_first(input, weight, bias)
    return graph.linear(input, weight.t(), None if bias is None else _per_channel(bias, len(weight)))


def _matmul(graph: Graph, input: Node, other: Tensor) -> Node:
    features_first(input, other)
    return graph.linear(input, other)


def _per_channel(constant: Tensor | float, channels: int) -> Tensor:
    values = constant if isinstance(constant, Tensor) else torch.tensor(constant, dtype=torch.float64)
    if values.shape not in ((), (1,), (1, 1), (channels,), (1, channels)):
        raise Unsupported(f"a constant of shape {list(values.shape)} is not one value for each channel")
    return values.detach().double().flatten().expand(channels)


def _between(how: Combination, graph: Graph, a: Operand, b: Operand) -> Node:
    if not isinstance(a, Node) or not isinstance(b, Node):
        raise Unsupported("it concatenates a constant")
    if a.rows != b.rows:
        raise Unsupported("it combines the rows of features that are not on the same voxels")
    if how != Combination.CONCATENATE and a.channels != b.channels:  # One has a single channel.
        ones = torch.ones(1, max(a.channels, b.channels))
        a, b = (graph.linear(side, ones) if side.channels == 1 else side for side in (a, b))
    return graph.combine(how, a, b, a.rows)


def _arithmetic(how: Combination, graph: Graph, input: Operand, other: Operand) -> Node:
    if isinstance(input, Node) and not isinstance(other, Node):
        constant = _per_channel(other, input.channels)
        if how == Combination.MULTIPLY:
            return graph.affine(input, constant)
        return graph.affine(input, None, constant if how == Combination.ADD else -constant)
    if isinstance(other, Node) and not isinstance(input, Node):
        if how == Combination.SUBTRACT:
            return _arithmetic(Combination.ADD, graph, _negate(graph, other), input)
        return _arithmetic(how, graph, other, input)
    return _between(how, graph, input, other)


def _subtract_from(graph: Graph, input: Operand, other: Operand) -> Node:
    return _arithmetic(Combination.SUBTRACT, graph, other, input)


def _negate(graph: Graph, input: Node) -> Node:
    return graph.affine(input, _per_channel(-1, input.channels))


def _square(graph: Graph, input: Node) -> Node:
    return _between(Combination.MULTIPLY, graph, input, input)


def _power(graph: Graph, input: Operand, exponent: Operand) -> Node:
    if not isinstance(input, Node) or not isinstance(exponent, int | float) or exponent != 2:
        raise Unsupported("a model file has no power but the square")
    return _square(graph, input)


def _divide(graph: Graph, input: Node, other: Operand) -> Node:
    if isinstance(other, Node):
        raise Unsupported("a model file cannot divide by features")
    return graph.affine(input, 1 / _per_channel(other, input.channels))


def _cat(graph: Graph, tensors: Sequence[Node], dim: int = 0) -> Node:
    if dim not in (1, -1):
        raise Unsupported("it concatenates rows, not channels")
    return reduce(partial(_between, Combination.CONCATENATE, graph), tensors)


_BY_NAME: dict[str, Callable[..., Node]] = {
    "clone contiguous detach float double half bfloat16 cpu": _same,
    "to type type_as cuda": _cast,
    "dropout alpha_dropout": _dropout,
    "relu relu_": partial(_activation, "relu"),
    "silu": partial(_activation, "silu"),
    "sigmoid sigmoid_": partial(_activation, "sigmoid"),
    "leaky_relu leaky_relu_": _leaky_relu,
    "prelu": _prelu,
    "elu elu_": _elu,
    "gelu": _gelu,
    "linear": _linear,
    "matmul mm __matmul__": _matmul,
    "add add_ __add__ __radd__ __iadd__": partial(_arithmetic, Combination.ADD),
    "sub sub_ subtract __sub__ __isub__": partial(_arithmetic, Combination.SUBTRACT),
    "mul mul_ multiply __mul__ __rmul__ __imul__": partial(_arithmetic, Combination.MULTIPLY),
    "rsub __rsub__": _subtract_from,
    "neg neg_ __neg__": _negate,
    "div div_ divide true_divide __truediv__ __itruediv__": _divide,
    "square square_": _square,
    "pow pow_ __pow__ __ipow__": _power,
    "cat concat concatenate": _cat,
}

for _names, _rule in _BY_NAME.items():
    _found = (getattr(owner, name, None) for name in _names.split() for owner in (torch, Tensor, functional))
    export_rule(*filter(callable, _found))(_rule)
export_rule(torch.ops.aten.alias.default, torch.ops.aten.detach.default)(_same)

# Of their second argument these use only the type and the device.
CASTS = (Tensor.to, Tensor.type_as)
