"""Export rules for PyTorch's functions of single elements."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._core.graph import Graph, Node, Operand, Rule, Unsupported, export_rule
from ..._core.maps import Combination
from .moves import picked
from .naming import register

# Of their second argument these use only the type and the device.
CASTS = (Tensor.to, Tensor.type_as)
_COMBINATIONS = {"add": Combination.ADD, "subtract": Combination.SUBTRACT, "multiply": Combination.MULTIPLY}


def broadcast(graph: Graph, *operands: Any) -> list[Operand]:
    """Each with a value for every channel of the result, or one for all. Constants become flat."""
    given = [
        x if isinstance(x, Node) else torch.as_tensor(x, dtype=torch.float64).detach().cpu() for x in operands
    ]
    axes = {1 + len(x.shape) for x in given if isinstance(x, Node)}
    if len(axes) != 1:
        raise Unsupported("it broadcasts rows against channels")
    for x in given:
        if isinstance(x, Tensor) and (x.ndim > max(axes) or (x.ndim in axes and len(x) != 1)):
            raise Unsupported(f"a constant of shape {list(x.shape)} is not one value for each channel")
    shapes = [(1, *x.shape) if isinstance(x, Node) else x.shape for x in given]
    common = torch.empty(0).new_empty(()).expand(shapes[0])
    for shape in shapes[1:]:
        common = torch.broadcast_tensors(common, common.new_empty(()).expand(shape))[0]

    def spread(x: Node | Tensor) -> Operand:
        if isinstance(x, Tensor):
            return (x if x.numel() == 1 else x.expand(common.shape)).flatten()
        if x.channels in (1, common.numel()):
            return x
        return picked(
            graph, x, torch.arange(x.channels).view(x.shape).expand(common.shape).flatten().tolist()
        )

    return [spread(x) for x in given]


def arithmetic(graph: Graph, function: str, a: Operand, b: Operand) -> Node:
    """`graph.binary()`, but as nodes that a layer's epilogue can absorb where there are such."""
    if isinstance(a, Node) and isinstance(b, Node):
        if function not in _COMBINATIONS or a.channels != b.channels:
            return graph.binary(function, a, b)
        a, b = graph.aligned(a, b)
        return graph.combine(_COMBINATIONS[function], a, b, a.rows)
    node, given = (a, b) if isinstance(a, Node) else (b, a)
    assert isinstance(node, Node)
    constant = torch.as_tensor(given, dtype=torch.float64, device="cpu").flatten()
    if (
        function == "divide"
        and node is a
        and len(constant) <= node.channels
        and (1 / constant + constant).isfinite().all()
    ):
        product = graph.affine(node, (1 / constant).expand(node.channels))
        product.exact = {
            "op": "elementwise",
            "input": node,
            "function": function,
            "constant": constant.clone(),
        }
        return product
    if function not in _COMBINATIONS or len(constant) > node.channels or not constant.isfinite().all():
        return graph.binary(function, *((a, constant) if node is a else (constant, b)))
    constant = constant.expand(node.channels)
    if function == "multiply":
        return graph.affine(node, constant)
    if function == "subtract" and node is b:
        return graph.affine(node, -torch.ones(node.channels), constant)
    return graph.affine(node, None, -constant if function == "subtract" else constant)


def _binary(function: str, swapped: bool = False) -> Rule:
    def rule(graph: Graph, input: Any, other: Any) -> Node:
        a, b = broadcast(graph, input, other)
        return arithmetic(graph, function, *((b, a) if swapped else (a, b)))

    return rule


def _scaled(function: str, swapped: bool = False) -> Rule:
    def rule(graph: Graph, input: Any, other: Any, *, alpha: float = 1) -> Node:
        a, b = broadcast(graph, *((other, input) if swapped else (input, other)))
        if alpha != 1:
            b = arithmetic(graph, "multiply", b, alpha) if isinstance(b, Node) else b * alpha
        return arithmetic(graph, function, a, b)

    return rule


def _divide(graph: Graph, input: Any, other: Any, *, rounding_mode: str | None = None) -> Node:
    a, b = broadcast(graph, input, other)
    if rounding_mode is None:
        quotient = arithmetic(graph, "divide", a, b)
        if graph.on_gpu and isinstance(other, int | float):  # There PyTorch multiplies too.
            quotient.exact = None
        return quotient
    if rounding_mode != "trunc":
        raise Unsupported("a model file has no floor division, which differs from floor(a / b) on borders")
    return graph.unary(rounding_mode, graph.binary("divide", a, b))


def _power(graph: Graph, input: Any, exponent: Any) -> Node:
    if isinstance(exponent, int | float) and exponent in (2, 0.5):
        return graph.unary("square" if exponent == 2 else "sqrt", input)
    return graph.binary("power", *broadcast(graph, input, exponent))


def _clamp(graph: Graph, input: Node, min: Any = None, max: Any = None) -> Node:
    x, *bounds = broadcast(graph, input, -math.inf if min is None else min, math.inf if max is None else max)
    for function, bound, no_bound in zip(("maximum", "minimum"), bounds, (-math.inf, math.inf), strict=True):
        if not isinstance(bound, Tensor) or (bound != no_bound).any():
            x = graph.binary(function, x, bound)
    assert isinstance(x, Node)
    return x


def where(graph: Graph, condition: Any, input: Any, other: Any) -> Node:
    test, a, b = broadcast(graph, condition, input, other)
    if not isinstance(test, Node):
        like = next(x for x in (a, b) if isinstance(x, Node))
        test = graph.constant(like, torch.as_tensor(test))
    return graph.binary("add", graph.binary("mask", a, test), graph.binary("mask", b, _not(graph, test)))


def _not(graph: Graph, input: Node) -> Node:
    return graph.binary("equal", input, 0)


def _logical(function: str) -> Rule:
    def rule(graph: Graph, input: Any, other: Any) -> Node:
        truths = [
            (x if x.is_mask else graph.binary("not_equal", x, 0)) if isinstance(x, Node) else x != 0
            for x in broadcast(graph, input, other)
        ]
        node = graph.binary(function, *truths)
        node.is_mask = True
        return node

    return rule


def _same(graph: Graph, input: Node, *args: Any, **kwargs: Any) -> Node:
    """The file's reader chooses the precision. The tracer sees to a result that is not floating."""
    return input


def _dropout(graph: Graph, input: Node, p: float = 0.5, training: bool = True, inplace: bool = False) -> Node:
    if training and p:
        raise Unsupported("it applies dropout in eval mode too")
    return input


def _filled(graph: Graph, input: Node, fill_value: float, **options: Any) -> Node:
    if options.get("dtype") == torch.bool:  # It may be the start of a mask of the top k.
        raise Unsupported("a model file has no constant mask")
    return graph.constant(input, torch.full((input.channels,), fill_value, dtype=torch.float64, device="cpu"))


def _of_one(formula: Callable[[Graph, Node], Node]) -> Rule:
    def rule(graph: Graph, input: Node, inplace: bool = False) -> Node:
        return formula(graph, input)

    return rule


def _activated(name: str, graph: Graph, input: Node) -> Node:
    return graph.add("activation", input, activation=name)


def _times(graph: Graph, input: Node, factor: Operand) -> Node:
    return arithmetic(graph, "multiply", input, factor)


def _leaky_relu(graph: Graph, input: Node, negative_slope: float = 0.01, inplace: bool = False) -> Node:
    return graph.add("activation", input, activation="leaky_relu", alpha=float(negative_slope))


def _rrelu(
    graph: Graph,
    input: Node,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Node:
    if training:
        raise Unsupported("its slope is random in eval mode too")
    return _leaky_relu(graph, input, (lower + upper) / 2)


def _prelu(graph: Graph, input: Node, weight: Tensor) -> Node:
    if not isinstance(input, Node) or not isinstance(weight, Tensor):
        raise Unsupported("its weights depend on the input")
    if weight.numel() == 1:
        return _leaky_relu(graph, input, float(weight.detach()))
    slopes = broadcast(graph, input, weight.view(-1, *[1] * (len(input.shape) - 1)))[1]
    below = _times(graph, graph.binary("minimum", input, 0), slopes)
    return arithmetic(graph, "add", below, _activated("relu", graph, input))


def _elu(graph: Graph, input: Node, alpha: float = 1.0, inplace: bool = False) -> Node:
    return graph.add("activation", input, activation="elu", alpha=float(alpha))


def _celu(graph: Graph, input: Node, alpha: float = 1.0, inplace: bool = False) -> Node:
    below = _times(
        graph, graph.unary("expm1", _times(graph, graph.binary("minimum", input, 0), 1 / alpha)), alpha
    )
    return arithmetic(graph, "add", below, _activated("relu", graph, input))


def _gelu(graph: Graph, input: Node, approximate: str = "none") -> Node:
    if approximate == "none":
        return _activated("gelu", graph, input)
    # (1 + tanh(u)) / 2 is sigmoid(2 u).
    factor = graph.binary("add", _times(graph, graph.unary("square", input), 0.044715), 1)
    inner = _times(graph, _times(graph, factor, input), math.sqrt(8 / math.pi))
    return _times(graph, _activated("sigmoid", graph, inner), input)


def _softplus(graph: Graph, input: Node, beta: float = 1, threshold: float = 20) -> Node:
    scaled = input if beta == 1 else _times(graph, input, beta)
    smooth = graph.unary("softplus", scaled)
    smooth = smooth if beta == 1 else _times(graph, smooth, 1 / beta)
    if threshold >= 20:  # From there on the two differ by less than a rounding.
        return smooth
    return _where_flat(graph, graph.binary("less", threshold, scaled), input, smooth)


def _where_flat(graph: Graph, test: Node, a: Operand, b: Operand) -> Node:
    flat = [x.shaped((x.channels,)) if isinstance(x, Node) else x for x in (test, a, b)]
    return where(graph, *flat)


def _hardtanh(
    graph: Graph, input: Node, min_val: float = -1, max_val: float = 1, inplace: bool = False
) -> Node:
    return graph.binary("minimum", graph.binary("maximum", input, min_val), max_val)


def _hardsigmoid(graph: Graph, input: Node) -> Node:
    return _times(graph, _hardtanh(graph, graph.binary("add", input, 3), 0, 6), 1 / 6)


def _threshold(graph: Graph, input: Node, threshold: float, value: float, inplace: bool = False) -> Node:
    return _where_flat(graph, graph.binary("less_equal", input, threshold), value, input)


def _hardshrink(graph: Graph, input: Node, lambd: float = 0.5) -> Node:
    return _where_flat(graph, graph.binary("less_equal", graph.unary("abs", input), lambd), 0, input)


def _softshrink(graph: Graph, input: Node, lambd: float = 0.5) -> Node:
    return graph.binary("subtract", input, _hardtanh(graph, input, -lambd, lambd))


def _unary(function: str, graph: Graph, input: Node) -> Node:
    return graph.unary(function, input)


def _hyperbolic(function: str, graph: Graph, input: Node) -> Node:
    rising, falling = (graph.unary("expm1", x) for x in (input, _times(graph, input, -1)))
    half = _times(graph, graph.binary(function, rising, falling), 0.5)
    return graph.binary("add", half, 1) if function == "add" else half


_SAME_NAME = (
    "abs sign floor ceil round trunc square sqrt exp expm1 log log1p sin cos tan asin acos atan tanh erf"
)
_OTHER_NAMES = {
    "absolute __abs__": "abs",
    "sgn": "sign",
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
}
_FORMULAS: dict[str, Callable[[Graph, Node], Node]] = {
    **{name: partial(_unary, name) for name in _SAME_NAME.split()},
    **{names: partial(_unary, function) for names, function in _OTHER_NAMES.items()},
    "relu": partial(_activated, "relu"),
    "silu": partial(_activated, "silu"),
    "sigmoid expit": partial(_activated, "sigmoid"),
    "sinh": partial(_hyperbolic, "subtract"),
    "cosh": partial(_hyperbolic, "add"),
    "hardsigmoid": _hardsigmoid,
    "logical_not bitwise_not __invert__": _not,
    "neg negative __neg__": lambda g, x: _times(g, x, -1),
    "reciprocal": lambda g, x: g.binary("divide", 1, x),
    "rsqrt": lambda g, x: g.binary("divide", 1, g.unary("sqrt", x)),
    "exp2": lambda g, x: g.binary("power", 2, x),
    "log2": lambda g, x: _times(g, g.unary("log", x), 1 / math.log(2)),
    "log10": lambda g, x: _times(g, g.unary("log", x), 1 / math.log(10)),
    "frac": lambda g, x: g.binary("subtract", x, g.unary("trunc", x)),
    "isnan": lambda g, x: g.binary("not_equal", x, x),
    "relu6": lambda g, x: _hardtanh(g, x, 0, 6),
    "selu": lambda g, x: _times(g, _elu(g, x, 1.6732632423543772), 1.0507009873554805),
    "hardswish": lambda g, x: _times(g, _hardsigmoid(g, x), x),
    "mish": lambda g, x: _times(g, g.unary("tanh", g.unary("softplus", x)), x),
    "softsign": lambda g, x: g.binary("divide", x, g.binary("add", g.unary("abs", x), 1)),
    "tanhshrink": lambda g, x: g.binary("subtract", x, g.unary("tanh", x)),
    "logsigmoid": lambda g, x: _times(g, g.unary("softplus", _times(g, x, -1)), -1),
}
ELEMENTWISE: set[object] = {torch.where, Tensor.where}
ELEMENTWISE |= register({names: _of_one(formula) for names, formula in _FORMULAS.items()})
ELEMENTWISE |= register(
    {
        "clone contiguous detach positive __pos__": _same,
        "float double half bfloat16 bool to type type_as cpu cuda": _same,
        "dropout alpha_dropout": _dropout,
        "leaky_relu": _leaky_relu,
        "rrelu": _rrelu,
        "prelu": _prelu,
        "elu": _elu,
        "celu": _celu,
        "gelu": _gelu,
        "softplus": _softplus,
        "hardtanh": _hardtanh,
        "threshold": _threshold,
        "hardshrink": _hardshrink,
        "softshrink": _softshrink,
        "add __add__ __radd__ __iadd__": _scaled("add"),
        "sub subtract __sub__ __isub__": _scaled("subtract"),
        "rsub __rsub__": _scaled("subtract", swapped=True),
        "mul multiply __mul__ __rmul__ __imul__": _binary("multiply"),
        "div divide true_divide __truediv__ __itruediv__": _divide,
        "__rtruediv__ __rdiv__": _binary("divide", swapped=True),
        "pow __pow__ __ipow__": _power,
        "__rpow__": _binary("power", swapped=True),
        "minimum": _binary("minimum"),
        "maximum": _binary("maximum"),
        "atan2 arctan2": _binary("atan2"),
        "lt less __lt__": _binary("less"),
        "le less_equal __le__": _binary("less_equal"),
        "gt greater __gt__": _binary("less", swapped=True),
        "ge greater_equal __ge__": _binary("less_equal", swapped=True),
        "eq __eq__": _binary("equal"),
        "ne not_equal __ne__": _binary("not_equal"),
        "logical_and bitwise_and __and__ __iand__": _logical("minimum"),
        "logical_or bitwise_or __or__ __ior__": _logical("maximum"),
        "logical_xor bitwise_xor __xor__ __ixor__": _logical("not_equal"),
        "clamp clip clamp_min": _clamp,
        "clamp_max": lambda graph, input, max: _clamp(graph, input, None, max),
        "masked_fill": lambda graph, input, mask, value: where(graph, mask, value, input),
        "full_like": _filled,
        "zeros_like": partial(_filled, fill_value=0),
        "ones_like": partial(_filled, fill_value=1),
    }
)
export_rule(torch.where)(where)
export_rule(Tensor.where)(lambda graph, input, condition, other: where(graph, condition, input, other))
export_rule(torch.ops.aten.alias.default, torch.ops.aten.detach.default)(_same)
