"""Batch norm over the rows of all ranks."""

from copy import deepcopy
from typing import Any

from torch import Tensor, nn

from .._core.ops.sync_norm import sync_batch_norm
from ._normalization import MinkowskiBatchNorm

__all__ = ["MinkowskiSyncBatchNorm"]


class _SyncBatchNorm(nn.BatchNorm1d):
    """Not PyTorch's SyncBatchNorm, which waits for the GPU and is refused on the CPU."""

    process_group: Any = None

    def forward(self, input: Tensor) -> Tensor:
        return sync_batch_norm(input, self, self.process_group)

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
