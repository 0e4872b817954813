"""Neural fields: an encoding, and perhaps an MLP. See docs/fields.md."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from ... import _native
from ..context import FLOATING_TYPES, context_for
from ..observed import observed
from .last_order import last_order
from .modes import is_plain_inference, new_matrix, room_for

Config = Mapping[str, Any]
_Gradients = tuple[Tensor | None, ...]


def _plain(value: Any) -> Any:
    """For what JSON does not know: NumPy's and PyTorch's numbers, and the containers of config libraries."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable):
        return dict(value) if isinstance(value, Mapping) else list(value)
    raise TypeError(f"a config cannot hold a {type(value).__name__}")


def as_json(config: Config | None) -> str | None:
    return None if config is None else json.dumps(config, default=_plain)


class Field:
    """A vxc_field. It holds no parameters, and serves every device."""

    def __init__(
        self, inputs: int, outputs: int, encoding: str | None, network: str | None, dtype: torch.dtype
    ) -> None:
        if dtype not in FLOATING_TYPES:
            raise ValueError(f"dtype must be a floating type of 16 bits or more, not {dtype}")
        self._arguments = inputs, outputs, encoding, network, dtype
        self.inputs, self.dtype, self.has_network = inputs, dtype, network is not None
        self.handle, self.outputs, self.encoded, self.parameters = _native.field_create(
            inputs, outputs, encoding, network, FLOATING_TYPES.index(dtype)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Field, self._arguments

    def initial_parameters(self, seed: int, device: torch.device) -> Tensor:
        parameters = torch.empty(self.parameters, dtype=torch.float32, device=device)
        _native.field_initialize(context_for(device), self.handle, parameters, seed)
        return parameters

    def total_variation(self, points: Tensor, parameters: Tensor) -> Tensor:
        """The gradient that vxc_field_total_variation() describes."""
        gradient = parameters.new_empty(self.parameters)
        rounded = parameters.to(self.dtype)
        _native.field_total_variation(context_for(points.device), self.handle, rounded, points, gradient)
        return gradient


def _output(field: Field, x: Tensor, rounded: Tensor, saved: Tensor | None) -> Tensor:
    out = new_matrix(x, x.shape[0], field.outputs, field.dtype)
    _native.field_forward(context_for(x.device), field.handle, rounded, x, saved, out)
    return out


def _room_for_inputs(x: Tensor, wanted: bool) -> Tensor | None:
    return room_for(x, wanted, torch.float32 if x.element_size() == 2 else None)


def _gradients(
    field: Field, wanted: tuple[bool, ...], grad_out: Tensor, x: Tensor, parameters: Tensor, *kept: Any
) -> _Gradients:
    rounded, saved = kept
    grad_x, grad_parameters = _room_for_inputs(x, wanted[0]), room_for(parameters, wanted[1])
    context = context_for(x.device)
    _native.field_backward(context, field.handle, rounded, x, saved, grad_out, grad_parameters, grad_x)
    return grad_x, grad_parameters


class _Evaluate(Function):
    """The parameters are rounded in here, so that their gradient never passes through half precision."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, parameters: Tensor, field: Field) -> Tensor:
        rounded = parameters.to(field.dtype)
        saved = new_matrix(x, x.shape[0], field.encoded, field.dtype) if field.has_network else None
        ctx.field, ctx.parameters = field, parameters  # whose values are not read again, and so may change
        ctx.save_for_backward(x, rounded, saved)
        return _output(field, x, rounded, saved)

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> _Gradients:
        find = _Differentiate.apply if torch.is_grad_enabled() else _gradients
        x, *kept = ctx.saved_tensors
        return *find(ctx.field, ctx.needs_input_grad, grad_out, x, ctx.parameters, *kept), None


class _Differentiate(Function):
    @staticmethod
    def forward(ctx: Any, field: Field, wanted: tuple[bool, ...], *tensors: Any) -> _Gradients:
        ctx.set_materialize_grads(False)
        ctx.field = field
        ctx.save_for_backward(*tensors[:4])
        return _gradients(field, wanted, *tensors)

    @staticmethod
    def backward(ctx: Any, direction: Tensor | None, by_parameters: Tensor | None) -> _Gradients:
        if by_parameters is not None:
            raise RuntimeError(
                "voxconv can differentiate a field's gradient by its input, but not that by its parameters"
            )
        if direction is None:
            return (None,) * 7
        grad_out, x, parameters, rounded = ctx.saved_tensors
        wanted = ctx.needs_input_grad[2:]
        by_grad_out, by_x = room_for(grad_out, wanted[0]), _room_for_inputs(x, wanted[1])
        by_parameters = room_for(parameters, wanted[2])
        _native.field_double_backward(
            context_for(x.device),
            ctx.field.handle,
            rounded,
            x,
            grad_out,
            direction,
            by_grad_out,
            by_parameters,
            by_x,
        )
        sources = grad_out, x, parameters, direction
        found = last_order("a field has no third derivatives", (by_grad_out, by_x, by_parameters), sources)
        return None, None, *found, None, None


@observed
def evaluate_field(field: Field, x: Tensor, parameters: Tensor) -> Tensor:
    """`x` is [N, inputs] and `parameters` a vector, of any floating types. The result has the field's."""
    if x.ndim != 2 or x.shape[1] != field.inputs:
        raise ValueError(f"the input must be [N, {field.inputs}], not {list(x.shape)}")
    if x.device != parameters.device:
        raise ValueError(f"the input is on {x.device}, but the parameters are on {parameters.device}")
    if not x.is_floating_point():
        x = x.float()
    if is_plain_inference():
        return _output(field, x, parameters.to(field.dtype), None)
    return _Evaluate.apply(x, parameters, field)
