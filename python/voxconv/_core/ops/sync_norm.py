"""Batch norm over the rows of all ranks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, distributed
from torch.autograd import Function
from torch.nn import BatchNorm1d

from ..profiling import named
from .modes import is_plain_inference, is_transformed, widened
from .multilinear import linear_map
from .norm import bias_alone, has_no_spread, norm_gradients, normalized


def _joint_statistics(features: Tensor, group: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The count, mean and biased variance of all ranks' rows: fp64, on the device, the same on every rank."""
    rows, channels = features.shape
    # Each rank fills its own row, so the sum gathers them. Every backend can sum on every device.
    table = features.new_zeros((distributed.get_world_size(group), 1 + 2 * channels), dtype=torch.float64)
    if rows:
        # About one of the rows, so that features far from zero lose no digits in the sums.
        variance, mean = torch.var_mean(features - features[0], 0, correction=0)
        own = table[distributed.get_rank(group)]
        own[:1].fill_(rows)
        own[1:].copy_(torch.cat((mean.double() + features[0], variance)))
    distributed.all_reduce(table, group=group)
    counts, means, variances = table.split((1, channels, channels), 1)
    count = counts.sum()
    shares = counts / count.clamp(min=1)
    mean = (shares * means).sum(0)
    # The spread within ranks plus that between them: no difference of large squares.
    return count, mean, (shares * (variances + (means - mean).square())).sum(0)


def _joint_sum(group: Any, share: Tensor) -> Tensor:
    total = share.clone(memory_format=torch.contiguous_format)
    distributed.all_reduce(total, group=group)
    return total


def _joint_mean(group: Any, count: Tensor, matrix: Tensor) -> Tensor:
    """The mean [1, C] of all ranks' rows, recorded. The sum over ranks is its own adjoint."""
    exchange = partial(_joint_sum, group)
    return linear_map(matrix.sum(0, keepdim=True), exchange, exchange) / count


def _track(bn: BatchNorm1d, count: Tensor, mean: Tensor, variance: Tensor) -> None:
    """Updates the running statistics if there were two rows or more, which the host does not know."""
    batches = bn.num_batches_tracked
    if not bn.track_running_stats or batches is None:
        return
    counts = (count > 1).double()
    batches.add_(counts.long())
    share = counts / batches.clamp(min=1) if bn.momentum is None else counts * bn.momentum
    unbiased = variance * (count / (count - 1).clamp(min=1))
    for running, value in ((bn.running_mean, mean), (bn.running_var, unbiased)):
        if running is not None:
            running.copy_(running.double().lerp(value, share))


class _Normalize(Function):
    """Normalises by the joint statistics. Its gradient includes their dependence on every rank's rows."""

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor | None, bias: Tensor | None, bn: BatchNorm1d, group: Any
    ) -> Tensor:
        wide = widened(features)
        count, mean, variance = _joint_statistics(wide, group)
        _track(bn, count, mean, variance)
        mean, inverse = mean.to(wide.dtype), (variance + bn.eps).rsqrt().to(wide.dtype)
        scale = inverse if weight is None else inverse * weight
        ctx.save_for_backward(features, mean, inverse, scale, count.clamp(min=1), weight)
        ctx.group, ctx.eps = group, bn.eps
        out = (wide - mean).mul_(scale)
        return (out if bias is None else out.add_(bias)).to(features.dtype)

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        """The parameters' gradients stay this rank's share, for DistributedDataParallel to average."""
        features, mean, inverse, scale, count, weight = ctx.saved_tensors
        wanted = ctx.needs_input_grad
        if wanted[0] and not is_plain_inference():
            average = partial(_joint_mean, ctx.group, count)
            gradients = norm_gradients(features - mean, weight, grad_out, ctx.eps, average)
            return *(grad if wanted[i] else None for i, grad in enumerate(gradients)), None, None
        normal, grad_out = (features - mean).mul_(inverse), widened(grad_out)
        grad_weight, grad_bias = (grad_out * normal).sum(0), grad_out.sum(0)
        grad_in = None
        if wanted[0]:
            sums = torch.stack((grad_weight, grad_bias))
            named("sync_batch_norm_backward", distributed.all_reduce)(sums, group=ctx.group)
            along, level = sums.div_(count)
            grad_in = (grad_out - level).addcmul_(normal, along, value=-1).mul_(scale)
        return grad_in, grad_weight if wanted[1] else None, grad_bias if wanted[2] else None, None, None


def sync_batch_norm(features: Tensor, bn: BatchNorm1d, group: Any) -> Tensor:
    """In training, over the rows of all ranks of the process group. Every rank has to call it."""
    joined = bn.training and distributed.is_available() and distributed.is_initialized()
    if joined and distributed.get_world_size(group) > 1:
        if not is_transformed():
            apply: Callable[..., Tensor] = _Normalize.apply
            return named("sync_batch_norm", apply)(features, bn.weight, bn.bias, bn, group)
        if torch._C._are_functorch_transforms_active():
            raise RuntimeError("torch.func cannot transform a batch norm that is training on several ranks")
        wide = widened(features)
        count, mean, variance = _joint_statistics(wide.detach(), group)
        _track(bn, count, mean, variance)
        average = partial(_joint_mean, group, count.clamp(min=1))
        return normalized(wide - mean.to(wide.dtype), bn.weight, bn.bias, bn.eps, average).to(features.dtype)
    return bias_alone(bn, features) if has_no_spread(bn, features) else BatchNorm1d.forward(bn, features)
