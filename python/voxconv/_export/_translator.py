"""From one call that the tracer has seen to the nodes of its results."""

import inspect
import math
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from .._core.context import FLOATING_TYPES
from .._core.graph import RULES, Graph, Node, Unsupported
from .._core.maps import DenseGrid
from .._core.ops.dense import dense_array
from .._core.sets import VoxelSet
from ._arrays import DenseArray
from ._callers import library_operation
from ._counts import Count
from ._meanings import Meaning, meaning_of
from ._memory import Memory, Refused
from ._rules.elementwise import where
from ._rules.moves import MOVES, moved
from ._rules.sparse import SparseRules
from ._step import Step
from ._unseen import SET_ITEM, torchscript


class Translator:
    def __init__(self, graph: Graph, sparse: SparseRules, memory: Memory, dtype: torch.dtype) -> None:
        self._graph, self._memory = graph, memory
        self._rules = {**RULES, **sparse.rules}
        self.dtypes = {dtype}  # that the features have had
        self.computed_in: dict[Node, torch.dtype] = {}  # for the last node of each step that has one

    def known(self, value: Any, meanings: bool = False) -> Any:
        """An argument, with what the trace knows in the place of each tensor that depends on the input."""
        if isinstance(value, Tensor):
            known = self._memory.read(value)
            return known.meaning if meanings and isinstance(known, Refused) else known or value
        if isinstance(value, dict):
            return {key: self.known(item, meanings) for key, item in value.items()}
        return (
            type(value)(self.known(item, meanings) for item in value)
            if type(value) in (list, tuple)
            else value
        )

    def meaning(self, step: Step) -> Meaning:
        known = self.known(step.args, meanings=True)
        if step.func is not dense_array:
            return meaning_of(self._graph, step.name, step.args, known, step.result)
        node, voxels, _, origin, spacing, extent = known
        fits = isinstance(node, Node) and node.rows is voxels and spacing == cast(VoxelSet, voxels).stride
        if not fits or extent is None or any(isinstance(size, Count) for size in extent):
            return None
        return DenseArray.whole(node, DenseGrid(len(step.result), tuple(extent), origin, spacing))

    def nodes(self, step: Step, results: Sequence[Tensor]) -> list[Node | None]:
        """One for each result. Raises Unsupported, with a reason or with an earlier step's refusal."""
        # A copy's destination and an index would only hide the cause.
        causes = {"copy_": step.sources[-1:], "__getitem__": step.sources[:1]}.get(step.name, step.sources)
        for _, known in causes:
            if isinstance(known, Refused):
                raise Unsupported(known.error)
        if step.counts and (step.func in self._rules or not step.sources):
            raise Unsupported(f"it uses a count of rows, from a length or a shape, in {step.name}()")
        first = len(self._graph.nodes)
        made = self._apply(step)
        nodes = list(made) if isinstance(made, tuple) else [made]
        if len(nodes) != len(results):
            raise Unsupported(f"a model file cannot express {step.name}() with these arguments")
        fitted = [node and self._fit(step, node, result) for node, result in zip(nodes, results, strict=True)]
        floats = [x for x in (results[0], *(source for source, _ in step.sources)) if x.is_floating_point()]
        if len(self._graph.nodes) > first and floats:  # A comparison has the type of its operands.
            self.computed_in[self._graph.nodes[-1]] = floats[0].dtype
        return fitted

    def _apply(self, step: Step) -> Any:
        name, args, kwargs = step.name, self.known(step.args), self.known(step.kwargs)
        if step.func is torchscript:
            raise Unsupported(
                "it passes features to TorchScript, whose steps cannot be traced; export the Python module"
            )
        if step.func is dense_array:
            raise Unsupported(
                f"the array of {library_operation()} needs a fixed shape and the tensor stride as its step, "
                "and compile() plans no layers on it"
            )
        if step.func is SET_ITEM and isinstance(args[1], Node):
            return self._assign_where(*args)
        operation = library_operation()
        refusal = (
            f"a model file cannot express {name}() of features{f', in {operation}' * ('.' in operation)}"
        )
        if step.func in MOVES:
            try:
                return moved(self._graph, step.func, args, kwargs)
            except Unsupported as reason:
                raise Unsupported(f"{refusal}: {reason}") from None
        if step.func not in self._rules:
            raise Unsupported(refusal)
        rule = self._rules[step.func]
        try:
            inspect.signature(rule).bind(self._graph, *args, **kwargs)
        except TypeError as error:
            raise Unsupported(f"a model file cannot express {name}() with these arguments: {error}") from None
        if kwargs.get("out") is not None:
            raise Unsupported(f"a model file cannot express {name}() with out=")
        return rule(self._graph, *args, **kwargs)

    def _assign_where(self, target: Any, mask: Node, value: Any) -> Node:
        """`target[mask] = value`."""
        is_number = type(value) in (bool, int, float)
        if not (isinstance(target, Node) and is_number and mask.shape == target.shape[: len(mask.shape)]):
            raise Unsupported("a model file can assign only one number through a mask")
        spread = mask.shaped((*mask.shape, *[1] * (len(target.shape) - len(mask.shape))))
        return where(self._graph, spread, value, target)

    def _fit(self, step: Step, node: Node, result: Tensor) -> Node:
        """The node, with the type and the shape of the tensor that it stands for."""
        if result.dtype not in (*FLOATING_TYPES, torch.bool):
            if result.is_floating_point():
                raise Unsupported(f"a model file cannot express a cast to {result.dtype}")
            raise Unsupported(f"the result of {step.name}() is not floating-point or boolean")
        shape = tuple(result.shape[1:])
        if step.func in MOVES and node.row_shape is not None:
            source = step.sources[0][0]
            if result.shape[:1].numel() != source.shape[:1].numel() and result.numel() != node.channels:
                raise Unsupported(f"a model file cannot express {step.name}() of features: it picks rows")
            shape = node.row_shape
        elif math.prod(shape) != node.channels:  # A single row may have lost its axis.
            if result.numel() != node.channels:
                raise Unsupported(f"the result of {step.name}() does not have a row for each row")
            shape = (node.channels,)
        if result.dtype == torch.bool and not node.is_mask:
            node = self._graph.binary("not_equal", node, 0)
        self.dtypes |= {result.dtype} - {torch.bool}
        return node if node.shape == shape else node.shaped(shape)
