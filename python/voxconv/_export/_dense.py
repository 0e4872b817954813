"""Follows the calls on dense arrays, up to a detector's boxes.

Such an array has no node of its own, since a view of it is not a row for each row. The trace knows it by its
meaning, which has the node and says where each of its axes has gone.
"""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .._core.boxes import Decoder, decode_centers
from .._core.graph import RULES, Graph, Node, Unsupported
from ._arrays import CHANNELS, DenseArray, Folder, viewed
from ._counts import BATCH_ITEMS, plain
from ._meanings import Decoded, Meaning
from ._memory import Memory, Refused
from ._rules.elementwise import CASTS, ELEMENTWISE
from ._rules.moves import JOINS, join
from ._rules.naming import functions_named
from ._rules.windows import CONVOLUTIONS, TRANSPOSED, WINDOWS, Window
from ._step import Step, tensors_in
from ._unseen import GET_ITEM

_SIZED = {*functions_named("view reshape unflatten")}
_VIEWS = {*_SIZED, *functions_named("flatten squeeze unsqueeze permute transpose movedim")}
_CUTS = {*functions_named("narrow select split split_with_sizes tensor_split chunk unbind __getitem__")}
_COPIES = {*functions_named("clone contiguous detach float double half bfloat16 to type type_as cpu cuda")}
_SOFTMAX = {*functions_named("softmax log_softmax")}
_DROPOUT = {*functions_named("dropout1d dropout2d dropout3d")}
_PADS = (functional.pad, torch._C._nn.pad)


def _bound(rule: Callable[..., Any], name: str, *args: Any, **kwargs: Any) -> Any:
    try:
        inspect.signature(rule).bind(*args, **kwargs)
    except TypeError as error:
        raise Unsupported(f"a model file cannot express {name}() with these arguments: {error}") from None
    return rule(*args, **kwargs)


def _padded(
    array: DenseArray, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> DenseArray:
    """The zeros become part of the convolution that follows."""
    if mode != "constant" or value or min(pad) < 0 or len(pad) > 2 * len(array.axes):
        raise Unsupported("a model file pads a dense array only with zeros, around its cells")
    return array._replace(padding=tuple(zip(pad[::2], pad[1::2], strict=True))[::-1])


class DenseRules:
    def __init__(self, graph: Graph, memory: Memory, dtypes: set[torch.dtype]) -> None:
        """It adds to `dtypes` those that the arrays have."""
        self._graph, self._memory, self._dtypes = graph, memory, dtypes
        self._folder = Folder(graph)

    def array_of(self, value: object) -> DenseArray | None:
        known = self._memory.read(value) if isinstance(value, Tensor) else None
        return known.meaning if isinstance(known, Refused) and isinstance(known.meaning, DenseArray) else None

    def without_values(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor | None:
        """Zeros in the place of a convolution's result, for a trace of which only the steps are used."""
        if func in CONVOLUTIONS | TRANSPOSED and args and self.array_of(args[0]):
            empty = func(args[0][:0], *args[1:], **kwargs)
            return empty.new_zeros((len(args[0]), *empty.shape[1:]))
        return None

    def as_output(self, array: DenseArray) -> DenseArray:
        with suppress(Unsupported):
            array = array if array.is_in_order() else self._folder.plain(array)
        if not array.is_in_order():
            raise Unsupported(
                "a dense output must be [B, C, X1..XN] with no padding, in the order of the voxels' axes; "
                "return it before its axes are moved or merged"
            )
        return array

    def meanings(self, step: Step, results: Sequence[Tensor]) -> list[Meaning]:
        """One for each result of a call that reads a dense array. Raises Unsupported."""
        for tensor, known in step.sources:
            if not self.array_of(tensor):
                raise Unsupported(
                    known.error
                    if isinstance(known, Refused)
                    else "it mixes a dense array with rows of features"
                )
        if any(count.rows is not BATCH_ITEMS or step.func not in _VIEWS for count in step.counts):
            raise Unsupported(f"it uses a count of rows or of batch items in {step.name}()")
        if step.kwargs.get("out") is not None:
            raise Unsupported(f"a model file cannot express {step.name}() with out=")
        args, kwargs = plain(step.args), plain(step.kwargs)
        if step.func is decode_centers:
            return [self._decode(*args), None]
        if any(not (x.is_floating_point() or x.dtype == torch.bool) for x in results):
            raise Unsupported(f"the result of {step.name}() is not floating-point or boolean")
        self._dtypes |= {x.dtype for x in results} - {torch.bool}
        if step.func in _VIEWS | _CUTS:
            return [*self._view(step.func, args, kwargs)]
        made = self._layer(step, args, kwargs, results[0])
        if not made.padding and made.shape != results[0].shape:
            raise Unsupported(f"a model file cannot express {step.name}() across the cells of a dense array")
        return [made]

    def _unpadded(self, tensor: object, to_convolve: bool = False) -> DenseArray:
        array = self.array_of(tensor)
        if array is None:
            raise Unsupported("its first argument is not the dense array")
        if array.padding and not to_convolve:
            raise Unsupported("in a model file only a convolution can follow the padding of a dense array")
        return array

    def _plain(self, tensor: object, to_convolve: bool = False) -> DenseArray:
        return self._folder.plain(self._unpadded(tensor, to_convolve))

    def _view(self, func: Any, args: Any, kwargs: dict[str, Any]) -> list[DenseArray]:
        if any(True for _ in tensors_in((args[1:], kwargs))):
            raise Unsupported("it picks elements of a dense array by a tensor")
        first = args[1][0] if func is GET_ITEM and isinstance(args[1], tuple) else args[1:2] and args[1]
        if func is GET_ITEM and first not in (slice(None), Ellipsis):
            raise Unsupported("the batch must stay whole, as the first axis of a dense array")
        array = self._unpadded(args[0])
        if func in _CUTS and array.layout[:1] != ((CHANNELS,),):
            array = self._folder.plain(array)
        if func not in _SIZED:  # In a batch of one item, a cut or a move of that axis does not show.
            viewed(
                self._graph,
                array._replace(grid=array.grid._replace(batch_size=1 << 24)),
                func,
                args[1:],
                kwargs,
            )
        return viewed(self._graph, array, func, args[1:], kwargs)

    def _layer(self, step: Step, args: Any, kwargs: dict[str, Any], result: Tensor) -> DenseArray:
        func, name = step.func, step.name
        if func in JOINS:
            arrays = self._alike(args[0])
            return arrays[0].with_node(join(self._graph, [array.node for array in arrays]))
        if func in ELEMENTWISE - _COPIES or func in _SOFTMAX:
            return self._on_each_cell(step, args, kwargs)
        if not args or any(tensor is not args[0] for tensor, _ in step.sources):
            raise Unsupported(
                f"a model file cannot express {name}() with a dense array as a further argument"
            )
        if (func in _COPIES and result.is_floating_point()) or (
            func in _DROPOUT and not kwargs.get("training", True)
        ):
            return self._unpadded(args[0], to_convolve=True)
        array = self._plain(args[0], to_convolve=func in CONVOLUTIONS)
        if func in _PADS:
            return _bound(_padded, name, array, *args[1:], **kwargs)
        if func is functional.batch_norm:
            return array.with_node(_bound(RULES[func], name, self._graph, array.node, *args[1:], **kwargs))
        if func not in WINDOWS:
            raise Unsupported(f"a model file cannot express {name}() of a dense array")
        if name.endswith(("1d", "2d", "3d")) and int(name[-2]) != len(array.axes):
            raise Unsupported(f"it gives {name}() an array with no axis for the batch")
        return array.with_node(
            _bound(WINDOWS[func], name, Window(self._graph, array, result), *args[1:], **kwargs)
        )

    def _alike(self, tensors: Sequence[object]) -> list[DenseArray]:
        if not all(map(self.array_of, tensors)):
            raise Unsupported("it joins a dense array with a tensor that does not follow from the input")
        arrays = [*map(self._plain, tensors)]
        if len({(array.node.rows, array.layout) for array in arrays}) > 1:
            raise Unsupported("it combines dense arrays whose cells differ")
        return arrays

    def _on_each_cell(self, step: Step, args: Any, kwargs: dict[str, Any]) -> DenseArray:
        """The rules for rows apply, with each cell as a row of shape [C, 1, ..., 1]."""
        first, *_ = self._alike([tensor for tensor, _ in step.sources])
        ones = (1,) * len(first.axes)
        if step.func in _SOFTMAX and first.node.channels == 1:
            raise Unsupported(f"a model file has {step.name}() only along the channels")

        def as_rows(value: object) -> object:
            if self.array_of(value):
                node = self._plain(value).node
                return node.shaped((node.channels, *ones))
            is_per_channel = step.name == "prelu" or step.func in CASTS
            if isinstance(value, Tensor) and not is_per_channel and value.shape[-len(ones) :].numel() != 1:
                raise Unsupported(
                    f"a constant of shape {list(value.shape)} is not one value for each channel"
                )
            return value

        keywords = {key: as_rows(value) for key, value in kwargs.items()}
        node: Node = _bound(RULES[step.func], step.name, self._graph, *map(as_rows, args), **keywords)
        return first.with_node(node.shaped((node.channels,)))

    def _decode(self, logits: Tensor, values: Tensor, decoder: Decoder) -> Decoded:
        maps = self._alike([logits, values])
        y_axis, x_axis = maps[0].axes
        channels = decoder.box_columns(maps[1].node.channels)
        fields = {"other": maps[1].node, "decoder": decoder._replace(x_first=x_axis < y_axis)}
        node = self._graph.add("center_boxes", maps[0].node, channels, **fields)
        in_order = (tensor.transpose(2, 3) if x_axis < y_axis else tensor for tensor in (logits, values))
        return Decoded(node, tuple(zip(maps, in_order, strict=True)))
