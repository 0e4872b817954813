"""Batch, instance, group and layer norm."""

import torch
from torch.nn import BatchNorm1d, GroupNorm, LayerNorm, Parameter

from .._core.deferred import TAPES
from .._core.ops.norm import batch_norm, instance_norm, layer_norm
from ._common import MinkowskiModuleBase
from ._enums import PoolingMode
from ._key import CoordinateMapKey
from ._manager import CoordinateManager
from ._rowwise import AnyTensor, deferred_in, features_of

__all__ = [
    "MinkowskiBatchNorm",
    "MinkowskiGroupNorm",
    "MinkowskiInstanceNorm",
    "MinkowskiInstanceNormFunction",
    "MinkowskiLayerNorm",
    "MinkowskiStableInstanceNorm",
]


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
        if TAPES and (deferred := deferred_in(input)):
            made = deferred.tape.batch_norm(deferred, bn)
            if made:
                return input._on(made, input._rows, input._manager)
        features = features_of(input, self, bn.num_features)
        return input._with(batch_norm(input._manager._store.context, features, bn))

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
        return input._with(instance_norm(features, self.weight, self.bias, input._rows.batch_map, self.eps))

    def extra_repr(self) -> str:
        return f"nchannels={self.num_features}"


class MinkowskiInstanceNorm(_InstanceNorm):
    """Normalises each channel of each batch item by its biased variance. `weight` and `bias` are [1, C]."""

    eps = 1e-8


class MinkowskiStableInstanceNorm(_InstanceNorm):
    """Instance norm with a larger `eps`."""

    eps = 1e-6


class MinkowskiGroupNorm(MinkowskiModuleBase):
    """PyTorch's group norm on the rows of each batch item. `gn` holds the settings and the parameters."""

    def __init__(self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True) -> None:
        super().__init__()
        if num_groups < 1:
            raise ValueError(f"num_groups must be positive, not {num_groups}")
        self.gn = GroupNorm(num_groups, num_channels, eps, affine)

    def forward(self, input: AnyTensor) -> AnyTensor:
        gn = self.gn
        features, items = features_of(input, self, gn.num_channels), input._rows.batch_map
        return input._with(instance_norm(features, gn.weight, gn.bias, items, gn.eps, gn.num_groups))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.gn.extra_repr()})"


class MinkowskiLayerNorm(MinkowskiModuleBase):
    """PyTorch's layer norm, `ln`, over the channels of each row."""

    def __init__(
        self, normalized_shape: int, eps: float = 1e-5, elementwise_affine: bool = True, bias: bool = True
    ) -> None:
        super().__init__()
        self.ln = LayerNorm(normalized_shape, eps, elementwise_affine, bias)
        if len(self.ln.normalized_shape) != 1:
            raise ValueError(f"normalized_shape must be the number of channels, not {normalized_shape}")

    def forward(self, input: AnyTensor) -> AnyTensor:
        ln = self.ln
        return input._with(layer_norm(features_of(input, self, ln.normalized_shape[0]), ln))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.ln.extra_repr()})"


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
        return instance_norm(in_feat, None, None, voxels.batch_map, MinkowskiInstanceNorm.eps)
