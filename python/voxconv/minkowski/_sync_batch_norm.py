"""Batch norm over the rows of all ranks."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.autograd.function import once_differentiable

from ._normalization import MinkowskiBatchNorm, bias_alone, has_no_spread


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


def _widened(features: Tensor) -> Tensor:
    return features.to(torch.promote_types(features.dtype, torch.float32))


class _Normalize(torch.autograd.Function):
    """Normalises by the joint statistics. Its gradient includes their dependence on every rank's rows."""

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor | None, bias: Tensor | None, bn: "_SyncBatchNorm"
    ) -> Tensor:
        wide = _widened(features)
        count, mean, variance = _joint_statistics(wide, bn.process_group)
        bn._track(count, mean, variance)
        mean, inverse = mean.to(wide.dtype), (variance + bn.eps).rsqrt().to(wide.dtype)
        scale = inverse if weight is None else inverse * weight
        ctx.save_for_backward(features, mean, inverse, scale, count.clamp(min=1))
        ctx.group = bn.process_group
        out = (wide - mean).mul_(scale)
        return (out if bias is None else out.add_(bias)).to(features.dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        features, mean, inverse, scale, count = ctx.saved_tensors
        normal, grad_out = (features - mean).mul_(inverse), _widened(grad_out)
        # The parameters' gradients stay this rank's share, for DistributedDataParallel to average.
        grad_weight, grad_bias = (grad_out * normal).sum(0), grad_out.sum(0)
        grad_in = None
        wanted = ctx.needs_input_grad
        if wanted[0]:
            sums = torch.stack((grad_weight, grad_bias))
            distributed.all_reduce(sums, group=ctx.group)
            along, level = sums.div_(count)
            grad_in = (grad_out - level).addcmul_(normal, along, value=-1).mul_(scale)
        return grad_in, grad_weight if wanted[1] else None, grad_bias if wanted[2] else None, None


class _SyncBatchNorm(nn.BatchNorm1d):
    """Not PyTorch's SyncBatchNorm, which waits for the GPU and is refused on the CPU."""

    process_group: Any = None

    def forward(self, input: Tensor) -> Tensor:
        joined = self.training and distributed.is_available() and distributed.is_initialized()
        if joined and distributed.get_world_size(self.process_group) > 1:
            return _Normalize.apply(input, self.weight, self.bias, self)
        return bias_alone(self, input) if has_no_spread(self, input) else super().forward(input)

    def _track(self, count: Tensor, mean: Tensor, variance: Tensor) -> None:
        """Updates the running statistics if there were two rows or more, which the host does not know."""
        batches = self.num_batches_tracked
        if not self.track_running_stats or batches is None:
            return
        counts = (count > 1).double()
        batches.add_(counts.long())
        share = counts / batches.clamp(min=1) if self.momentum is None else counts * self.momentum
        unbiased = variance * (count / (count - 1).clamp(min=1))
        for running, value in ((self.running_mean, mean), (self.running_var, unbiased)):
            if running is not None:
                running.copy_(running.double().lerp(value, share))

    def __deepcopy__(self, memo: dict[int, Any]) -> "_SyncBatchNorm":
        """The copy shares the process group."""
        memo[id(self.process_group)] = self.process_group
        twin = memo[id(self)] = type(self).__new__(type(self))
        twin.__dict__.update(deepcopy(self.__dict__, memo))
        return twin


class MinkowskiSyncBatchNorm(MinkowskiBatchNorm):
    """In training, batch norm over the rows of all ranks of `process_group`, on CPUs or GPUs.

    Every rank has to run it, forward and backward, even with no rows. In eval mode, or with one process, it
    is MinkowskiBatchNorm.
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
    ) -> None:
        nn.Module.__init__(self)
        bn = _SyncBatchNorm(num_features, eps, momentum, affine, track_running_stats)
        bn.process_group = process_group
        self.bn = bn

    @classmethod
    def convert_sync_batchnorm(cls, module: nn.Module, process_group: Any = None) -> nn.Module:
        """Replaces each MinkowskiBatchNorm in `module`, or `module` itself, keeping its tensors and mode."""
        if not isinstance(module, MinkowskiBatchNorm):
            # named_children() would skip a module's second name.
            for name, child in list(module._modules.items()):
                if child is not None:
                    module.add_module(name, cls.convert_sync_batchnorm(child, process_group))
            return module
        old = module.bn
        new = cls(old.num_features, old.eps, old.momentum, old.affine, old.track_running_stats, process_group)
        for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked", "training"):
            setattr(new.bn, name, getattr(old, name))
        new.training = module.training
        return new
