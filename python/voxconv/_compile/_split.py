"""Finds the statements of a forward() that a plan could run, where it makes its sparse tensor itself.

    x = SparseConvTensor(batch["features"], ...)
    y = self.stem(x)        # These two become a function of `self` and `x`,
    z = self.head(y)        # which gives what the rest reads.
    batch["out"] = z

All the other statements run as before.
"""

import __future__

import ast
import inspect
from collections.abc import Callable, Iterable
from functools import cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from .._core.front_ends import TENSOR_TYPES

_RUN = "_voxconv_run"
_CLOSURES = ast.Lambda, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.GeneratorExp
# They leave the function, outlive their statement, or reach its variables by other means than a name.
_UNMOVABLE = (
    *(ast.Return, ast.Yield, ast.YieldFrom, ast.Global, ast.Nonlocal, ast.Delete, ast.Import, ast.ImportFrom),
    *(*_CLOSURES, ast.Try, ast.Match),
)
_BINDING = ("id", "name", "asname")  # the fields in which a node names a variable
_INTROSPECTING = {"locals", "vars", "dir", "eval", "exec"}


class Split(NamedTuple):
    """`outer(run, self, ...)` is the forward(), with `run(tensor)` in the place of `inner(self, tensor)`."""

    outer: Callable[..., Any]
    inner: Callable[..., Any]


def _names(nodes: list[Any], context: type) -> set[str]:
    found = (inner for node in nodes for inner in ast.walk(node))
    return {name.id for name in found if isinstance(name, ast.Name) and isinstance(name.ctx, context)}


def _identifiers(nodes: list[Any], fields: tuple[str, ...]) -> set[str]:
    values = (getattr(inner, field, None) for node in nodes for inner in ast.walk(node) for field in fields)
    return {value for value in values if isinstance(value, str)}


def _bound(target: ast.expr) -> set[str]:
    if isinstance(target, ast.Tuple | ast.List):
        return {name for element in target.elts for name in _bound(element)}
    return {target.id} if isinstance(target, ast.Name) else set()


def _live(nodes: Iterable[ast.AST]) -> set[str]:
    """The variables that these statements may read before they bind them."""
    live, bound = set[str](), set[str]()
    for node in nodes:
        live |= _live_in(node) - bound
        if isinstance(node, ast.Assign):
            bound.update(*map(_bound, node.targets))
    return live


def _live_in(node: ast.AST) -> set[str]:
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Name():
            return set() if isinstance(node.ctx, ast.Store) else {node.id}
        case ast.AugAssign():
            return _bound(node.target) | _live(children)
        case ast.For():
            return _live([node.target, node.iter, *node.orelse]) | (_live(node.body) - _bound(node.target))
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            first = node.generators[0]
            return _live_in(first.iter) | (_live(children) - _bound(first.target))
    return {name for child in children for name in _live_in(child)}  # Any of them may be skipped.


def _compiled(definition: ast.FunctionDef, like: CodeType) -> CodeType:
    module = ast.fix_missing_locations(ast.Module([definition], []))
    flags = like.co_flags & __future__.annotations.compiler_flag
    code = compile(module, like.co_filename, "exec", flags, dont_inherit=True)
    return next(
        part for part in code.co_consts if isinstance(part, CodeType) and part.co_name == definition.name
    )


def _is_inside(code: CodeType, outer: CodeType) -> bool:
    return code == outer or any(
        _is_inside(code, part) for part in outer.co_consts if isinstance(part, CodeType)
    )


def _definition(code: CodeType) -> ast.FunctionDef | None:
    """None unless its source is at hand, is still what runs, and means the same outside its class."""
    try:
        module = ast.parse("".join(inspect.findsource(code)[0]))
        if not _is_inside(code, compile(module, code.co_filename, "exec", dont_inherit=True)):
            return None
    except (OSError, SyntaxError):
        return None
    place = code.co_name, code.co_firstlineno
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and (node.name, node.lineno) == place:
            names = _identifiers([node], (*_BINDING, "attr", "arg"))
            is_mangled = any(name.startswith("__") and not name.endswith("__") for name in names)
            return None if is_mangled or _INTROSPECTING & _names([node], ast.Load) else node
    return None


def _tensor_made_by(statement: ast.stmt) -> str | None:
    if not isinstance(statement, ast.Assign) or not isinstance(call := statement.value, ast.Call):
        return None
    maker, (target, *others) = getattr(call.func, "attr", getattr(call.func, "id", None)), statement.targets
    is_known = any(kind.__name__ == maker for kind in TENSOR_TYPES)
    return target.id if is_known and isinstance(target, ast.Name) and not others else None


def _movable(statements: list[ast.stmt], foreign: set[str], owner: str) -> list[ast.stmt]:
    """The first ones that use no `foreign` variable, up to the last that calls something of the module's."""
    end = 0
    for count, statement in enumerate(statements, 1):
        nodes = list(ast.walk(statement))
        if any(isinstance(node, _UNMOVABLE) for node in nodes):
            break
        if _names([statement], ast.expr_context) & foreign:
            break
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        if isinstance(statement, ast.For) or owner in _names(called, ast.Load):
            end = count
    return statements[:end]


def _function(definition: ast.FunctionDef, like: FunctionType) -> FunctionType:
    return FunctionType(_compiled(definition, like.__code__), like.__globals__)


@cache
def _split(function: FunctionType, code: CodeType) -> Split | None:
    definition = _definition(code)
    if definition is None or not definition.args.args or definition.args.posonlyargs:
        return None
    body, owner = definition.body, definition.args.args[0].arg
    start = next((index + 1 for index, statement in enumerate(body) if _tensor_made_by(statement)), 0)
    tensor = _tensor_made_by(body[start - 1]) if start else None
    if tensor is None:
        return None
    arguments = {argument.arg for argument in ast.walk(definition.args) if isinstance(argument, ast.arg)}
    earlier = _identifiers(body[:start], _BINDING)
    if owner in _names(body, ast.Store) or any(isinstance(node, ast.Global) for node in ast.walk(definition)):
        return None
    variables = {*code.co_varnames, *code.co_cellvars}
    own = _names(body[start:], ast.Store) - earlier - arguments
    moved = _movable(body[start:], variables - own - {owner, tensor}, owner)
    rest, assigned = body[start + len(moved) :], _names(moved, ast.Store)
    results = sorted(assigned & _live(rest))
    targets = [
        target for statement in moved if isinstance(statement, ast.Assign) for target in statement.targets
    ]
    # Before Python 3.12 a list comprehension makes cells too, but it does not outlive its statement.
    closures = [node for statement in body for node in ast.walk(statement) if isinstance(node, _CLOSURES)]
    captured = set(code.co_cellvars) & assigned & _identifiers(closures, _BINDING)
    if not results or set(results) - {tensor, *_names(targets, ast.Store)} or captured:
        return None

    listed = f"({', '.join(results)},)"
    inner: Any = ast.parse(f"def {code.co_name}({owner}, {tensor}): return {listed}").body[0]
    call = ast.parse(f"{listed} = {_RUN}({tensor})").body[0]
    for made in (inner, call):
        for node in ast.walk(made):
            ast.copy_location(node, moved[0])
    inner.body[:0] = moved
    definition.body = [*body[:start], call, *rest]
    definition.args.args.insert(0, ast.arg(_RUN))
    return Split(_function(definition, function), _function(inner, function))


def split(forward: object) -> Split | None:
    """None if it makes no sparse tensor in a statement of its own, or is decorated or uses `super()`."""
    if (
        type(forward) is not FunctionType
        or forward.__closure__
        or not (found := _split(forward, forward.__code__))
    ):
        return None
    found.outer.__defaults__, found.outer.__kwdefaults__ = forward.__defaults__, forward.__kwdefaults__
    return found
