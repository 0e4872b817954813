"""Follows the features through one forward run."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.overrides import TorchFunctionMode

from ..minkowski._sets import PointSet, VoxelSet
from ..minkowski._store import Store
from ..minkowski._tensor import Tensor as Features
from ._graph import Graph, Node, Place, Sliced, Unsupported
from ._sparse_rules import SparseRules
from ._torch_rules import CASTS, RULES

# What is known of a tensor that depends on the input: its node, or why it has none. The latter is raised only
# if the output depends on that tensor, so a model may compute what it likes on the side.
Known = Node | ValueError

# These give Python no value of a tensor.
_METADATA = re.compile(
    "shape|size|dim|ndim|ndimension|__len__|numel|nelement|dtype|device|get_device|layout|stride|type|"
    "element_size|requires_grad|grad_fn|is_(?!nonzero).*|__repr__|__format__|__hash__"
)


def _tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(item)


def _name_of(function: Any) -> str:
    name = getattr(function, "__name__", repr(function))
    return getattr(function.__self__, "__name__", name) if name == "__get__" else name


def _version(tensor: Tensor) -> object:
    """Differs after a change in place. An inference tensor does not count them, so it always differs."""
    return object() if tensor.is_inference() else tensor._version


class _Memory:
    """What tensors hold, by their storage, so that a change in place reaches every alias."""

    def __init__(self) -> None:
        self._storages: dict[int, dict[object, Known]] = {}
        self._alive: list[object] = []  # so that no address is used twice

    @staticmethod
    def _locate(tensor: Tensor) -> tuple[int, object]:
        if tensor.layout != torch.strided or not tensor.numel():
            return id(tensor), None
        view = tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype
        return tensor.untyped_storage().data_ptr(), view

    def read(self, tensor: Tensor) -> Known | None:
        """None for a constant."""
        address, view = self._locate(tensor)
        views = self._storages.get(address)
        if views is None or view in views:
            return views[view] if views else None
        whole = next(iter(views.values()))
        return whole.place.refusal("only a part of its result is used") if isinstance(whole, Node) else whole

    def write(self, tensor: Tensor, known: Known, changed: bool = True) -> None:
        address, view = self._locate(tensor)
        self._alive += [tensor, tensor.detach()]
        if changed:
            self._storages.pop(address, None)
        self._storages.setdefault(address, {}).setdefault(view, known)


class Tracer(TorchFunctionMode):
    """After `run()`, `graph` has the nodes and `sparse.reduction` says how a field became voxels."""

    def __init__(self, model: Module, input: Features[Any]) -> None:
        super().__init__()
        self._model, self._input = model, input
        self._places = [Place("", type(model).__name__)]
        self.graph = Graph(self._places[0])
        self.sparse = SparseRules(self.graph, Node(self.graph.place, {}, input._rows, input._F.shape[1]))
        self._rules = {**RULES, **self.sparse.rules}
        self._memory = _Memory()
        self._memory.write(input._F, self.sparse.input)
        self._failure: ValueError | None = None

    def run(self) -> Node:
        """The model's output."""
        with ExitStack() as stack:
            for name, module in self._model.named_modules():
                # Around the user's own hooks, so that what those do is blamed on their module.
                enter = partial(self._enter, Place(name, type(module).__name__))
                stack.enter_context(module.register_forward_pre_hook(enter, prepend=True))
                stack.enter_context(module.register_forward_hook(self._leave, always_call=True))
            with self:
                output = self._model(self._input)
        if self._failure:  # The model caught it.
            raise self._failure
        return self._node_of(output)

    def _enter(self, place: Place, *_: object) -> None:
        self._places.append(place)
        self.graph.place = place

    def _leave(self, *_: object) -> None:
        self._places.pop()
        self.graph.place = self._places[-1]

    def _node_of(self, output: object) -> Node:
        refusal = self._places[0].refusal
        features = output._F if isinstance(output, Features) else output
        if not isinstance(features, Tensor):
            raise refusal(
                f"it returns a {type(output).__name__}, but a model file has one output; wrap the model in a "
                "module that returns one SparseTensor, TensorField or matrix of features"
            )
        node = self._memory.read(features) or refusal("its output does not follow from the input's features")
        if isinstance(node, ValueError):
            raise node
        if isinstance(node.rows, PointSet):
            raise refusal("it returns the points' own features, but a model file starts at the voxels")
        if isinstance(output, Features) and not self._fits(node, output._rows):
            raise refusal("its output was put on other coordinates than those it was computed on")
        return node

    def _fits(self, node: Node, rows: VoxelSet | PointSet) -> bool:
        if isinstance(rows, PointSet):
            return isinstance(node.rows, Sliced)
        return node.rows is (rows if any(rows.stride) else None)

    def _stop(self, reason: str) -> ValueError:
        self._failure = self._failure or self.graph.place.refusal(reason)
        return self._failure

    def _with_nodes(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self._memory.read(value) or value
        return [self._with_nodes(item) for item in value] if type(value) in (list, tuple) else value

    def _translate(self, function: Any, args: Any, kwargs: dict[str, Any], result: object) -> Known:
        name, refusal = _name_of(function), self.graph.place.refusal
        if function not in self._rules:
            return refusal(f"a model file cannot express {name}() of features")
        rule = self._rules[function]
        args, kwargs = self._with_nodes(args), {key: self._with_nodes(value) for key, value in kwargs.items()}
        try:
            inspect.signature(rule).bind(self.graph, *args, **kwargs)
        except TypeError as error:
            return refusal(f"a model file cannot express {name}() with these arguments: {error}")
        if not isinstance(result, Tensor) or result.ndim != 2 or not result.is_floating_point():
            return refusal(f"the result of {name}() is not a floating-point matrix")
        try:
            return rule(self.graph, *args, **kwargs)
        except Unsupported as reason:
            return refusal(reason)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is Store.pruned:
            raise self._stop("a model file cannot express pruning")
        tensors = list(_tensors_in(args[:1] if func in CASTS else (args, kwargs)))
        inputs = [known for known in map(self._memory.read, tensors) if known]
        versions = [_version(tensor) for tensor in tensors]
        result = func(*args, **kwargs)

        name = _name_of(func)
        if func in self.sparse.notes:
            self.sparse.notes[func](result, *args, **kwargs)
        elif func in (VoxelSet.coordinates, PointSet.coordinates):
            self._memory.write(result, self.graph.place.refusal("it computes with the coordinates"))
        elif inputs and (not _METADATA.fullmatch(name) or isinstance(result, Tensor)):
            results = list(_tensors_in(result))
            if result is not None and not results:
                raise self._stop(
                    f"it reads features or coordinates with {name}(), so what it does may depend on the data"
                )
            refused = next((known for known in inputs if isinstance(known, ValueError)), None)
            known = refused or self._translate(func, args, kwargs, result)
            for tensor in results:
                self._memory.write(tensor, known, isinstance(known, Node))
            for tensor, version in zip(tensors, versions, strict=True):
                if isinstance(known, ValueError) and _version(tensor) != version:
                    self._memory.write(tensor, known)
        return result
