"""Follows the features through one forward run."""

import inspect
import math
import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from torch import Size, Tensor
from torch.nn import Module
from torch.overrides import TorchFunctionMode

from .._core.context import FLOATING_TYPES
from .._core.front_ends import BATCH_ITEM_COUNTERS, ROW_COUNTERS, tensor_type_of
from .._core.graph import RULES, Graph, Node, Place, Sliced, Unsupported
from .._core.maps import KernelMap, RowMap
from .._core.sets import PointSet, VoxelSet
from .._core.store import Store
from ._callers import library_operation, user_line
from ._counts import BATCH_ITEMS, BatchItem, Count, Counts, Selection, counts_in, plain
from ._example import Example, opened
from ._memory import Known, Memory, Refused, counted, rows_of
from ._sparse_rules import SparseRules
from ._step import Step, name_of, tensors_in
from ._torch_rules import CASTS
from ._unseen import revealed, torchscript

# These give Python no value of a tensor, or only its sizes.
_METADATA = re.compile(
    "dim|ndim|ndimension|dtype|device|get_device|layout|type|element_size|requires_grad|grad_fn|"
    "is_(?!nonzero|same_size).*|__repr__|__format__|__hash__"
)
_SIZES = ("shape", "size", "__len__", "numel", "nelement", "stride")
_COORDINATES = (VoxelSet.coordinates, PointSet.coordinates)
_MAPS = (RowMap.read, RowMap.grouped, RowMap.split, KernelMap.read)


class Unfinished(Exception):
    """The model has raised the cause of this, which is no refusal."""


class _TooLong(Exception):
    """The model has taken more steps than the tracer was allowed."""


def _reading(name: str) -> str:
    if operation := library_operation():
        return (
            f"a model file cannot express {operation} on features or coordinates that follow from the input"
        )
    how = {"__bool__": "a condition", "TorchScript": name}.get(name, f"{name}()")
    return f"it reads features or coordinates with {how}, so what it does may depend on the data"


def _version(tensor: Tensor) -> object:
    """Differs after a change in place. An inference tensor does not count them, so it always differs."""
    return object() if tensor.is_inference() else tensor._version


class Tracer(TorchFunctionMode):
    """After `run()`, `graph` has the nodes and `sparse.reduction` says how a field became voxels."""

    def __init__(self, model: Module, input: Example, counts: Counts, most_steps: float = math.inf) -> None:
        super().__init__()
        self._model, self._input, self.counts = model, input, counts
        self.steps, self._most_steps = 0, most_steps
        self.dtypes = {input.features.dtype}  # that the features have had
        self._places = [Place("", type(model).__name__)]
        self.graph = Graph(self._places[0])
        self.sparse = SparseRules(self.graph, Node(self.graph.place, {}, input.rows, input.features.shape[1]))
        self._rules = {**RULES, **self.sparse.rules}
        self._memory = Memory()
        self._memory.write(input.features, self.sparse.input)
        self._failure: ValueError | None = None
        self._mishap: ValueError | None = None  # for an operator that raised, should the model go on

    def run(self) -> Node:
        """The model's output."""
        with ExitStack() as stack:
            for name, module in self._model.named_modules():
                # Around the user's own hooks, so that what those do is blamed on their module. A compiled
                # module hides these methods, but runs the hooks.
                enter = partial(self._enter, Place(name, type(module).__name__))
                stack.enter_context(Module.register_forward_pre_hook(module, enter, prepend=True))
                stack.enter_context(Module.register_forward_hook(module, self._leave, always_call=True))
            self.counts.on_branch = self._branch
            stack.callback(setattr, self.counts, "on_branch", None)
            try:
                with revealed(self._length), self:
                    output = self._model(self._input.tensor)
            except Exception as error:
                if not self._failure:
                    raise Unfinished from error
        if failure := self._failure or self._mishap:
            raise failure
        return self._node_of(output)

    def _enter(self, place: Place, *_: object) -> None:
        self._places.append(place)
        self.graph.place = place

    def _leave(self, *_: object) -> None:
        self._places.pop()
        self.graph.place = self._places[-1]

    def _node_of(self, output: object) -> Node:
        refusal = self._places[0].refusal
        features, rows = opened(output)
        if not isinstance(features, Tensor):
            raise refusal(
                f"it returns a {type(output).__name__}, but a model file has one output; wrap the model in a "
                "module that returns one sparse tensor, field or matrix of features"
            )
        node = self._memory.read(features)
        if node is None:
            raise refusal("its output does not follow from the input's features")
        if isinstance(node, Refused):
            raise node.error
        if isinstance(node.rows, PointSet):
            raise refusal("it returns the points' own features, but a model file starts at the voxels")
        if rows and not self._fits(node, rows):
            raise refusal("its output was put on other coordinates than those it was computed on")
        return node

    def _fits(self, node: Node, rows: VoxelSet | PointSet) -> bool:
        if isinstance(rows, PointSet):
            return isinstance(node.rows, Sliced)
        return node.rows is (rows if any(rows.stride) else None)

    def _refusal(self, reason: object) -> ValueError:
        line = user_line()
        return self.graph.place.refusal(f"{reason} (at {line})" if line else reason)

    def _stop(self, reason: str) -> ValueError:
        self._failure = self._failure or self._refusal(reason)
        return self._failure

    def _branch(self) -> None:
        raise self._stop(
            "it branches on a count of rows, but a model file can hold only one side; it may only test "
            "whether a sparse tensor has no rows"
        )

    def _count(self, value: int, rows: object) -> int:
        return self.counts.count(value, rows, self.graph.place)

    def _length(self, builtin: Callable[[Any], int], value: Any) -> int:
        if (isinstance(value, Tensor) or tensor_type_of(value)) and hasattr(value, "__len__"):
            return value.__len__()
        if type(value) in (list, tuple) and value and isinstance(value[0], Tensor):
            items = {self._memory.rows_by_id.get(id(item)) for item in value}
            if builtin(items) == builtin(value) and all(isinstance(item, BatchItem) for item in items):
                return self._count(builtin(value), BATCH_ITEMS)
        return builtin(value)

    def _size(self, name: str, tensor: Tensor, known: Known, dim: int | None) -> Any:
        rows, place = rows_of(known), self.graph.place
        if not tensor.ndim:
            return getattr(tensor, name) if name == "shape" else getattr(tensor, name)()
        if name in ("numel", "nelement"):
            if isinstance(known, Node):
                return self.counts.count(tensor.shape[0], rows, place, known.channels)
            return self._count(tensor.numel(), Selection() if isinstance(rows, Selection) else object())
        kind, sizes = ("stride", tensor.stride()) if name == "stride" else ("size", tensor.shape)
        if name == "__len__" or dim is not None:
            return self.counts.measure(sizes, dim or 0, rows, place, kind)
        measured = [self.counts.measure(sizes, axis, rows, place, kind) for axis in range(tensor.ndim)]
        return tuple(measured) if name == "stride" else Size(measured)

    def _with_nodes(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self._memory.read(value) or value
        return [self._with_nodes(item) for item in value] if type(value) in (list, tuple) else value

    def _translate(self, function: Any, args: Any, kwargs: dict[str, Any], result: object) -> Node:
        name = name_of(function)
        if function is torchscript:
            raise Unsupported(
                "it passes features to TorchScript, whose steps cannot be traced; export the Python module"
            )
        if function not in self._rules:
            operation = library_operation()
            within = f", in {operation}" if "." in operation else ""
            raise Unsupported(f"a model file cannot express {name}() of features{within}")
        rule = self._rules[function]
        args, kwargs = self._with_nodes(args), {key: self._with_nodes(value) for key, value in kwargs.items()}
        try:
            inspect.signature(rule).bind(self.graph, *args, **kwargs)
        except TypeError as error:
            raise Unsupported(f"a model file cannot express {name}() with these arguments: {error}") from None
        if not isinstance(result, Tensor) or result.ndim != 2 or not result.is_floating_point():
            raise Unsupported(f"the result of {name}() is not a floating-point matrix")
        if result.dtype not in FLOATING_TYPES:
            raise Unsupported(f"a model file cannot express a cast to {result.dtype}")
        self.dtypes.add(result.dtype)
        return rule(self.graph, *args, **kwargs)

    def _outcome(self, step: Step) -> Node | ValueError:
        """The step's node, or why it has none."""
        # A copy's destination and an index would only hide the cause.
        causes = {"copy_": step.sources[-1:], "__getitem__": step.sources[:1]}.get(step.name, step.sources)
        for _, known in causes:
            if isinstance(known, Refused):
                return known.error
        if unchanged := step.reshaped_in_vain():
            return unchanged
        if step.counts and (step.func in self._rules or not step.sources):
            return self._refusal(f"it uses a count of rows, from a length or a shape, in {step.name}()")
        try:
            return self._translate(step.func, step.args, step.kwargs, step.result)
        except Unsupported as reason:
            return self._refusal(reason)

    def _note_coordinates(self, func: Any, owner: Any, result: Any) -> None:
        error = self._refusal(f"it computes with the coordinates, from {library_operation()}")
        for tensor in tensors_in(result):
            rows = (
                counted(owner) if func in _COORDINATES else BatchItem() if func is RowMap.split else object()
            )
            self._memory.write(tensor, Refused(error, rows), changed=False)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        self.steps += 1
        if self.steps > self._most_steps:
            raise _TooLong
        if func is Store.pruned:
            raise self._stop("a model file cannot express pruning")
        counts = [count for count in counts_in((args, kwargs)) if count.counts is self.counts]
        args, kwargs = plain(args), plain(kwargs or {})
        tensors = list(tensors_in(args[:1] if func in CASTS else (args, kwargs)))
        sources = [(tensor, known) for tensor in tensors if (known := self._memory.read(tensor))]
        versions = [_version(tensor) for tensor in tensors]
        name = name_of(func)
        try:
            result = func(*args, **kwargs)
        except (IndexError, RuntimeError, ValueError):
            if sources or counts:
                reason = (
                    f"it catches an error of {name}(), which may depend on a count of rows or on the data"
                )
                self._mishap = self._mishap or self._refusal(reason)
            raise

        if func in self.sparse.notes:
            self.sparse.notes[func](result, *args, **kwargs)
        elif func in _COORDINATES or func in _MAPS:
            self._note_coordinates(func, args[0], result)
        elif func in ROW_COUNTERS or func is KernelMap.pair_count:
            return self._count(result, object())
        elif func in BATCH_ITEM_COUNTERS:
            return self._count(result, BATCH_ITEMS)
        elif sources and name in _SIZES:
            return self._size(name, *sources[0], args[1] if args[1:] else kwargs.get("dim"))
        elif (sources or counts) and (not _METADATA.fullmatch(name) or isinstance(result, Tensor)):
            changed = [
                tensor
                for tensor, version in zip(tensors, versions, strict=True)
                if _version(tensor) != version
            ]
            self._record(Step(func, args, kwargs, result, sources, counts), changed)
        return result

    def _record(self, step: Step, changed: list[Tensor]) -> None:
        of_counts = all(isinstance(known, Refused) and known.of_counts for _, known in step.sources)
        if step.gives_values():
            if of_counts and library_operation():
                return  # It makes a set or a map, which is refused if the output needs it.
            raise self._stop(_reading(step.name))
        axis = step.cut_axis()
        if axis is not None and isinstance(self._size("size", *step.sources[0], axis), Count):
            raise self._stop(f"the number of tensors that {step.name}() gives depends on a count of rows")
        outcome = self._outcome(step)
        if isinstance(outcome, Node):
            self._memory.write(step.result, outcome)
            return
        for tensor in tensors_in(step.result):
            self._memory.write(tensor, Refused(outcome, step.rows_of(tensor), of_counts), changed=False)
        for tensor in changed:
            known = self._memory.read(tensor)
            self._memory.write(tensor, Refused(outcome, rows_of(known) if known else object()))
