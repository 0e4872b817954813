"""Follows the features through one forward run."""

import math
import pickle
import random
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Size, Tensor
from torch.nn import Module
from torch.overrides import TorchFunctionMode

from .._core.boxes import decode_centers
from .._core.front_ends import (
    BATCH_ITEM_COUNTERS,
    ROW_COUNTERS,
    depends_on_coordinates,
    tensor_type_of,
    uses_extent,
)
from .._core.graph import Graph, Node, Place, Unsupported
from .._core.maps import KernelMap, RowMap
from .._core.sets import PointSet, VoxelSet
from .._core.undo import Undo, add_hook, undoing
from ._arrays import DenseArray
from ._callers import library_operation, user_line
from ._counts import BATCH_ITEMS, BatchItem, Count, Counts, Selection, counts_in, plain
from ._dense import DenseRules
from ._example import Example, opened
from ._meanings import Best, Coordinates, ItemRows, ItemValues, Meaning
from ._memory import Known, Memory, Refused, counted, rows_of, storage_of
from ._outputs import OutputReader, Tree
from ._rules.elementwise import CASTS
from ._rules.sparse import SparseRules, Uncertain
from ._step import Step, name_of, tensors_in
from ._translator import Translator
from ._unseen import GET_ITEM, reveal_to

Forward = Callable[[Any], Any]

# These give Python no value of a tensor, or only its sizes. The binding asks is_neg() of each that it reads.
_METADATA = re.compile(
    "dim|ndim|ndimension|dtype|device|get_device|layout|type|element_size|requires_grad|grad_fn|"
    "is_(?!nonzero|same_size|neg).*|__repr__|__format__|__hash__"
)
_RANDOM = re.compile(
    "rand(n|int|perm)?(_like)?|(normal|bernoulli|multinomial|poisson|uniform|exponential|random|geometric)_?"
)
_SIZES = ("shape", "size", "__len__", "numel", "nelement", "stride")
_COORDINATES = (VoxelSet.coordinates, PointSet.coordinates)
# Of their first argument these use only the type and the device.
_MAKERS = (Tensor.new_tensor, Tensor.new_zeros, Tensor.new_ones, Tensor.new_full)
_TOP_K = (torch.topk, Tensor.topk)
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
    return (
        f"it reads features, coordinates or random numbers with {how}, so what it does may depend on the data"
    )


def _generator_states() -> object:
    return random.getstate(), pickle.dumps(np.random.get_state())


def _version(tensor: Tensor) -> object:
    """Differs after a change in place. An inference tensor does not count them, so it always differs."""
    return object() if tensor.is_inference() else tensor._version


class Tracer(TorchFunctionMode):
    """After `run()`, `graph` has the nodes and `sparse.reduction` says how a field became voxels."""

    def __init__(
        self,
        model: Module,
        forward: Forward,
        input: Example,
        counts: Counts,
        most_steps: float = math.inf,
        dense_layers: bool = True,
    ) -> None:
        super().__init__()
        self._model, self._forward, self.input, self.counts = model, forward, input, counts
        self.steps, self._most_steps = 0, most_steps
        self._places = [Place("", type(model).__name__)]
        self.graph = Graph(self._places[0], input.features.is_cuda)
        self.sparse = SparseRules(self.graph, input.rows, input.features.shape[1])
        self._memory = Memory()
        self._memory.write(input.features, self.sparse.input)
        self.translator = Translator(self.graph, self.sparse, self._memory, input.features.dtype)
        self._dense = DenseRules(self.graph, self._memory, self.translator.dtypes)
        self._dense_layers = dense_layers
        self.outputs = OutputReader(self.graph, self._memory.read, self._dense.as_output)
        self.has_drawn = self.has_read_extent = False
        self._input_storage = storage_of(input.features)
        self.written: set[int] = set()  # the storages that features were put into, in place
        self._failure: ValueError | None = None
        self._mishap: ValueError | None = None  # for an operator that raised, should the model go on

    def run(self) -> Tree:
        """The model's outputs."""
        generators = _generator_states()
        try:
            output = undoing(self._follow_forward)
        except Exception as error:
            if not self._failure:
                raise Unfinished from error
        self.has_drawn = _generator_states() != generators
        if failure := self._failure or self._mishap:
            raise failure
        try:
            return self.outputs.tree_of(output)
        except Unsupported as reason:
            raise self._places[0].refusal(reason) from None

    def _follow_forward(self, undo: Undo) -> Any:
        for name, module in self._model.named_modules():
            # Around the user's own hooks, so that what those do is blamed on their module. A compiled
            # module hides these methods, but runs the hooks.
            enter = partial(self._enter, Place(name, type(module).__name__))
            add_hook(undo, Module.register_forward_pre_hook, module, enter, prepend=True)
            add_hook(undo, Module.register_forward_hook, module, self._leave, always_call=True)
        undo.append(partial(setattr, self.counts, "on_branch", None))
        self.counts.on_branch = self._branch
        reveal_to(undo, self, self._length)
        return self._forward(self.input.tensor)

    def has_changed_input(self) -> bool:
        features = opened(self.input.tensor)[0]
        return storage_of(features) != self._input_storage or self._input_storage in self.written

    def _enter(self, place: Place, *_: object) -> None:
        self._places.append(place)
        self.graph.place = place

    def _leave(self, *_: object) -> None:
        self._places.pop()
        self.graph.place = self._places[-1]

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

    def _note_coordinates(self, func: Any, owner: Any, result: Any) -> None:
        error = self._refusal(f"it computes with the coordinates, from {library_operation()}")
        for index, tensor in enumerate(tensors_in(result)):
            known = Refused(error, object())
            if func in _COORDINATES:
                rows = self.graph.rows_of(owner)
                known = Refused(error, counted(rows or owner), meaning=Coordinates(rows) if rows else None)
            elif func is RowMap.split:
                known = Refused(error, BatchItem(), meaning=ItemRows(owner, index))
            self._memory.write(tensor, known, changed=False)

    def _note(self, func: Any, result: Any, args: Any, kwargs: dict[str, Any]) -> None:
        try:
            self.sparse.notes[func](result, *self.translator.known(args), **self.translator.known(kwargs))
        except Uncertain as doubt:
            raise self._stop(str(doubt) or _reading(name_of(func))) from None

    def _top_k(
        self, func: Any, input: Tensor, k: int, dim: int = -1, largest: bool = True, **options: Any
    ) -> Any:
        """Gives the result, and notes it, if this is the top k of one batch item's scores."""
        known = self._memory.read(input)
        if not isinstance(known, Refused) or not isinstance(known.meaning, ItemValues) or not largest:
            return None
        cap, capped = getattr(known.rows, "cap", None) or (k, ())
        if known.meaning.node.channels != 1 or input.ndim > 1 or (isinstance(k, Count) and not capped):
            return None
        # A decoy may have made k more than the rows.
        most, now = (int(cap), next(iter(capped))) if plain(k) in capped else (plain(k), plain(k))
        result = func(input, now, dim, largest, **options)
        self._memory.write(result[0], Refused(known.error, Selection()), changed=False)
        self._memory.write(
            result[1], Refused(known.error, Selection(), meaning=Best(known.meaning, most)), changed=False
        )
        return result

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        self.steps += 1
        if self.steps > self._most_steps:
            raise _TooLong
        given = args, kwargs or {}
        if func in _TOP_K and args[4:] == () and (best := self._top_k(func, *args, **given[1])):
            return best
        counts = [count for count in counts_in(given) if count.counts is self.counts]
        args, kwargs = plain(args), plain(kwargs or {})
        tensors = list(tensors_in(args[:1] if func in CASTS else (args[func in _MAKERS :], kwargs)))
        sources = [(tensor, known) for tensor in tensors if (known := self._memory.read(tensor))]
        versions = [_version(tensor) for tensor in tensors]
        name = name_of(func)
        try:
            zeros = self._dense.without_values(func, args, kwargs) if self.counts.decoy else None
            result: Any = func(*args, **kwargs) if zeros is None else zeros
        except (IndexError, RuntimeError, ValueError):
            if sources or counts:
                reason = (
                    f"it catches an error of {name}(), which may depend on a count of rows or on the data"
                )
                self._mishap = self._mishap or self._refusal(reason)
            raise

        if func in self.sparse.notes:
            self._note(func, result, args, kwargs)
        elif func in _COORDINATES or func in _MAPS:
            self._note_coordinates(func, args[0], result)
        elif func in ROW_COUNTERS or func is KernelMap.pair_count:
            return self._count(result, object())
        elif func is depends_on_coordinates:
            raise self._stop(f"a model file cannot express {args[0]}")
        elif func is uses_extent:
            self.has_read_extent = True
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
            args, kwargs = given if counts else (args, kwargs)
            self.written |= {storage_of(tensor) for tensor in changed if not tensor.is_inference()}
            self._record(Step(func, args, kwargs, result, sources, counts), changed)
        elif _RANDOM.fullmatch(name) and isinstance(result, Tensor) and not kwargs.get("generator"):
            self._memory.write(result, Refused(self._refusal(f"its result is random, by {name}()"), object()))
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
        results = list(tensors_in(step.result)) or changed[:1]
        if self._dense_layers and results and any(self._dense.array_of(tensor) for tensor, _ in step.sources):
            self._record_dense(step, results, changed)
            return
        meaning: Meaning = self.translator.meaning(step)
        try:
            nodes = self.translator.nodes(step, results)
            error = (
                self._refusal(f"a model file has the values of {step.name}(), but not their indices")
                if None in nodes
                else None
            )
        except Unsupported as reason:
            cause = reason.args[0]
            nodes, error = (
                [None] * len(results),
                cause if isinstance(cause, ValueError) else self._refusal(cause),
            )
        for tensor in changed:
            known = self._memory.read(tensor)
            if error:
                self._memory.write(
                    tensor, Refused(error, rows_of(known) if known else object(), meaning=meaning)
                )
        for tensor, node in zip(results, nodes, strict=True):
            if node:
                self._memory.write(tensor, node, changed=bool(changed))
            elif error:
                rows = BATCH_ITEMS if isinstance(meaning, DenseArray) else step.rows_of(tensor)
                refused = Refused(error, rows, of_counts, meaning)
                if step.func is GET_ITEM or self._memory.is_part(step.args[:1]):
                    self._memory.write_part(tensor, refused)
                self._memory.write(tensor, refused, changed=False)

    def _record_dense(self, step: Step, results: list[Tensor], changed: list[Tensor]) -> None:
        meanings: Sequence[Meaning]
        try:
            meanings = self._dense.meanings(step, results)
            error = self._refusal(
                f"its {step.name}() changes a dense array that has another view; do that out of place"
                if changed
                else f"a model file cannot go on from {step.name}() in the way that the model does"
            )
        except Unsupported as reason:
            cause, meanings = reason.args[0], [None] * len(results)
            error = cause if isinstance(cause, ValueError) else self._refusal(cause)
        if step.func is decode_centers and meanings[0]:
            error = self._refusal("in a model file its boxes can only be an output, whole")
        for tensor in changed:
            self._memory.write(tensor, Refused(error, BATCH_ITEMS))
        for tensor, meaning in zip(results, meanings, strict=True):
            known = Refused(
                error, Selection() if step.func is decode_centers else BATCH_ITEMS, meaning=meaning
            )
            if meaning or self._dense.array_of(tensor) is None:
                self._memory.write(tensor, known, changed=any(tensor is other for other in changed))
            else:  # It is a part of the batch, which has all of the example's.
                self._memory.write_part(tensor, known)
