"""Batch norm and instance norm."""

import torch
from torch.nn import BatchNorm1d, Parameter
from torch.overrides import has_torch_function_unary

from .. import _ops
from ._common import MinkowskiModuleBase
from ._enums import PoolingMode
from ._key import CoordinateMapKey
from ._manager import CoordinateManager
from ._rowwise import AnyTensor, features_of, is_unwatched

_LEARNED = {"weight", "bias"}


def has_no_spread(bn: BatchNorm1d, features: torch.Tensor) -> bool:
    """Whether `bn` would take statistics from fewer than two rows."""
    return features.shape[0] < 2 and (bn.training or bn.running_mean is None)


def bias_alone(bn: BatchNorm1d, features: torch.Tensor) -> torch.Tensor:
    """Batch norm of a row that is its own mean, or of none. The input and the weight get zero gradients."""
    centred = features - features
    return (centred * bn.weight + bn.bias).to(features.dtype) if bn.affine else centred


def _library_may_run(bn: BatchNorm1d, features: torch.Tensor) -> bool:
    """In eval mode on a GPU it takes one launch, where PyTorch takes three."""
    return (
        not bn.training
        and features.is_cuda
        and features.is_floating_point()
        and bn._buffers.get("running_var") is not None
        and bn._parameters.keys() == _LEARNED
        and not has_torch_function_unary(features)
        and is_unwatched(bn)
        and _ops.is_plain_inference()
    )


class MinkowskiBatchNorm(MinkowskiModuleBase):
    """PyTorch's batch norm, `bn`, over the rows of all batch items.

    In training, one row gives the bias, since it is its own mean. One row or none leaves the running
    statistics and their counter as they are.
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        super().__init__()
        self.bn = BatchNorm1d(num_features, eps, momentum, affine, track_running_stats)

    def forward(self, input: AnyTensor) -> AnyTensor:
        bn = self._modules.get("bn")  # The attribute's lookup is slow.
        # Anything else in its place, such as PyTorch's SyncBatchNorm, has to see every batch.
        if type(bn) is not BatchNorm1d:
            features = self.bn(features_of(input, self, getattr(self.bn, "num_features", None)))
            return input._with(features)
        features = features_of(input, self, bn.num_features)
        if _library_may_run(bn, features):
            return input._with(_ops.batch_norm_as_given(input._manager._store.context, features, bn))
        return input._with(bias_alone(bn, features) if has_no_spread(bn, features) else bn(features))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.bn.extra_repr()})"


class _InstanceNorm(MinkowskiModuleBase):
    eps: float

    def __init__(self, num_features: int) -> None:
        super().__init__()
        self.num_features = num_features
        self.weight = Parameter(torch.empty(1, num_features))
        self.bias = Parameter(torch.empty(1, num_features))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        torch.nn.init.ones_(self.weight)
        torch.nn.init.zeros_(self.bias)

    def forward(self, input: AnyTensor) -> AnyTensor:
        features = features_of(input, self, self.num_features)
        return input._with(
            _ops.instance_norm(features, self.weight, self.bias, input._rows.batch_map, self.eps)
        )

    def extra_repr(self) -> str:
        return f"nchannels={self.num_features}"


class MinkowskiInstanceNorm(_InstanceNorm):
    """Normalises each channel of each batch item by its biased variance. `weight` and `bias` are [1, C]."""

    eps = 1e-8


class MinkowskiStableInstanceNorm(_InstanceNorm):
    """Instance norm with a larger `eps`."""

    eps = 1e-6


class MinkowskiInstanceNormFunction:
    """Instance norm of bare features, with no weight or bias. It sets a `glob_coords_key` that is not set."""

    @staticmethod
    def apply(
        in_feat: torch.Tensor,
        in_coords_key: CoordinateMapKey,
        glob_coords_key: CoordinateMapKey | None = None,
        coords_manager: CoordinateManager | None = None,
        gpooling_mode: PoolingMode = PoolingMode.GLOBAL_AVG_POOLING_KERNEL,
    ) -> torch.Tensor:
        if coords_manager is None:
            raise ValueError("instance norm needs the coords_manager that in_coords_key belongs to")
        voxels = coords_manager._store.voxels(in_coords_key)
        if glob_coords_key is not None and not glob_coords_key.is_key_set():
            glob_coords_key._hold(coords_manager._store.origin(voxels.batch_size))
        return _ops.instance_norm(in_feat, None, None, voxels.batch_map, MinkowskiInstanceNorm.eps)
