"""Batch, instance, group and layer norm."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.nn import BatchNorm1d, LayerNorm, functional
from torch.overrides import has_torch_function_unary

from ... import _native
from ..graph import Graph, Node, Unsupported, export_rule, features_first
from ..maps import Reduction, RowMap
from ..observed import observed
from ..profiling import is_profiled, named
from ..sets import VoxelSet
from .modes import is_plain_inference, is_transformed, is_unwatched, new_matrix, room_for, widened
from .rows import gather, reduce

_LEARNED = {"weight", "bias"}


def has_no_spread(bn: BatchNorm1d, features: Tensor) -> bool:
    """Whether `bn` would take statistics from fewer than two rows."""
    return features.shape[0] < 2 and (bn.training or bn.running_mean is None)


def bias_alone(bn: BatchNorm1d, features: Tensor) -> Tensor:
    """Batch norm of a row that is its own mean, or of none. The input and the weight get zero gradients."""
    centred = features - features
    return (centred * bn.weight + bn.bias).to(features.dtype) if bn.affine else centred


def _library_may_run(bn: BatchNorm1d, features: Tensor) -> bool:
    """In eval mode on a GPU it takes one launch, where PyTorch takes three."""
    return (
        not bn.training
        and features.is_cuda
        and features.is_floating_point()
        and bn._buffers.get("running_var") is not None
        and bn._parameters.keys() == _LEARNED
        and not has_torch_function_unary(features)
        and is_unwatched(bn)
        and is_plain_inference()
    )


def _normalized_along(axis: int, features: Tensor, norm: BatchNorm1d | LayerNorm) -> Tensor:
    """For forward mode: the derivative of the tangent that PyTorch gives its own norms is wrong."""
    wide = widened(features)
    shifted = wide - wide.detach().mean(axis, keepdim=True)

    def average(pair: Tensor) -> Tensor:
        return torch.cat(
            [part.mean(axis, keepdim=True).expand_as(part) for part in pair.tensor_split(2, 1)], 1
        )

    return normalized(shifted, norm.weight, norm.bias, norm.eps, average)


def layer_norm(features: Tensor, ln: LayerNorm) -> Tensor:
    """`ln(features)`."""
    result = ln(features)
    return _normalized_along(1, features, ln).to(result.dtype) if is_transformed() else result


def batch_norm(
    context: _native.Context,
    features: Tensor,
    bn: BatchNorm1d,
    plain: Callable[[Tensor], Tensor] | None = None,
) -> Tensor:
    """`bn(features)`, which also takes one row or none. `plain` is for a subclass: its parent's forward()."""
    if not _library_may_run(bn, features):
        if has_no_spread(bn, features):
            return bias_alone(bn, features)
        result = (plain or bn)(features)  # which also updates the running statistics
        if (
            is_transformed()
            and (plain or type(bn) is BatchNorm1d)
            and (bn.training or bn.running_mean is None)
        ):
            return _normalized_along(0, features, bn).to(result.dtype)
        return result
    out = new_matrix(features, *features.shape)
    # The module's attribute lookup would take as long as the launch.
    given, learned = bn._buffers, bn._parameters
    statistics = given["running_mean"], given["running_var"]
    forward = named("batch_norm", _native.batch_norm_forward) if is_profiled() else _native.batch_norm_forward
    forward(context, features, *statistics, learned["weight"], learned["bias"], bn.eps, out)
    return out


@export_rule(functional.batch_norm)  # torch.batch_norm orders its arguments differently.
def _batch_norm_node(
    graph: Graph,
    input: Node,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Node:
    features_first(input, running_mean, running_var, weight, bias)
    if training:
        raise Unsupported("it normalises by the statistics of the batch in eval mode too")
    statistics = {"mean": running_mean, "variance": running_var}
    return graph.add("batch_norm", input, None, **statistics, weights=weight, bias=bias, epsilon=float(eps))


def normalized(
    shifted: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    average: Callable[[Tensor], Tensor],
) -> Tensor:
    """A norm, from operators that every transform knows. The arguments are as for `norm_gradients()`."""
    mean, square = average(torch.cat((shifted, shifted * shifted), 1)).tensor_split(2, 1)
    out = (shifted - mean) * (square - mean * mean + epsilon).rsqrt()
    out = out if weight is None else out * weight
    return out if bias is None else out + bias


def norm_gradients(
    shifted: Tensor,
    weight: Tensor | None,
    grad_out: Tensor,
    epsilon: float,
    average: Callable[[Tensor], Tensor],
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of a norm's features, weight [C] and bias [C], from operators that autograd records.

    `shifted` is the features less a constant that is near their mean, so that the variance loses no digits.
    `average` gives each element the mean of those that it is normalised with. It is called once, on four
    matrices side by side.
    """
    grad_out = widened(grad_out)
    weighted = grad_out if weight is None else grad_out * weight
    moments = average(torch.cat((shifted, shifted * shifted, weighted, weighted * shifted), 1))
    mean, square, level, product = moments.tensor_split(4, 1)
    inverse = (square - mean * mean + epsilon).rsqrt()
    normal = (shifted - mean) * inverse
    grad_in = (weighted - level - normal * ((product - mean * level) * inverse)) * inverse
    return grad_in, (grad_out * normal).sum(0), grad_out.sum(0)


def _instance_means(along: RowMap, run: int, matrix: Tensor) -> Tensor:
    """For each element, the mean over its instance and its `run` of channels."""
    means = reduce(matrix, along, Reduction.MEAN)
    if run > 1:
        runs = means.unflatten(1, (-1, run))
        means = runs.mean(2, keepdim=True).expand_as(runs).flatten(1)
    return gather(means, along)


def _centred(features: Tensor, along: RowMap, groups: int) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """`shifted` and `average` of an instance norm."""
    average = partial(_instance_means, along, features.shape[1] // groups if groups else 1)
    wide = widened(features)
    return wide - average(wide.detach()), average


def _instance_norm(
    features: Tensor, weight: Tensor | None, bias: Tensor | None, along: RowMap, epsilon: float, groups: int
) -> Tensor:
    out = features.new_empty(features.shape)
    forward = named("group_norm" if groups else "instance_norm", _native.instance_norm_forward)
    forward(along.handle, groups, features, weight, epsilon, bias, out)
    return out


class _InstanceNorm(Function):
    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        along: RowMap,
        epsilon: float,
        groups: int,
    ) -> Tensor:
        ctx.save_for_backward(features, weight, bias)
        ctx.layer = along, epsilon, groups
        return _instance_norm(features, weight, bias, along, epsilon, groups)

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, _ = saved = ctx.saved_tensors
        along, epsilon, groups = ctx.layer
        inputs = zip(saved, ctx.needs_input_grad, strict=False)
        if is_plain_inference():
            gradients = [room_for(tensor, wanted) for tensor, wanted in inputs]
            name = "group_norm_backward" if groups else "instance_norm_backward"
            backward = named(name, _native.instance_norm_backward)
            backward(along.handle, groups, features, weight, epsilon, grad_out, *gradients)
            return *gradients, None, None, None
        shifted, average = _centred(features, along, groups)
        recorded = norm_gradients(shifted, weight, grad_out, epsilon, average)
        gradients = [
            gradient.reshape(tensor.shape) if wanted else None
            for gradient, (tensor, wanted) in zip(recorded, inputs, strict=True)
        ]
        return *gradients, None, None, None


@observed
def instance_norm(
    features: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    instances: RowMap,
    epsilon: float,
    groups: int = 0,
) -> Tensor:
    """With `groups` it is group norm: each of that many runs of channels shares its statistics."""
    if is_plain_inference():
        return _instance_norm(features, weight, bias, instances, epsilon, groups)
    if not is_transformed():
        return _InstanceNorm.apply(features, weight, bias, instances, epsilon, groups)
    shifted, average = _centred(features, instances, groups)
    return normalized(shifted, weight, bias, epsilon, average).to(features.dtype)


@export_rule(instance_norm)
def _instance_norm_node(
    graph: Graph,
    features: Node,
    weight: Tensor | None,
    bias: Tensor | None,
    instances: RowMap,
    epsilon: float,
    groups: int = 0,
) -> Node:
    features_first(features, weight, bias)
    if not isinstance(features.rows, VoxelSet) or not graph.splits_by_batch(instances, features.rows):
        raise Unsupported("a model file normalises instances only over voxels")
    op = "group_norm" if groups else "instance_norm"
    return graph.add(op, features, groups=groups or None, weights=weight, bias=bias, epsilon=float(epsilon))


@export_rule(functional.layer_norm, torch.layer_norm)
def _layer_norm_node(
    graph: Graph,
    input: Node,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Node:
    features_first(input, weight, bias)
    if len(normalized_shape) != 1:
        raise Unsupported("it normalises over the rows too, not over each row's channels")
    return graph.add("layer_norm", input, weights=weight, bias=bias, epsilon=float(eps))
