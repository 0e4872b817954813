"""Features at points between the voxels."""

import torch

from .._core.ops.interpolation import interpolated
from ._common import MinkowskiModuleBase
from ._key import CoordinateMapKey
from ._manager import CoordinateManager
from ._sparse_tensor import SparseTensor

__all__ = ["MinkowskiInterpolation", "MinkowskiInterpolationFunction"]


class MinkowskiInterpolation(MinkowskiModuleBase):
    """Interpolates linearly between the 2^D corners around each point. Absent corners count as 0."""

    def __init__(self, return_kernel_map: bool = False, return_weights: bool = False) -> None:
        super().__init__()
        self.return_kernel_map = return_kernel_map
        self.return_weights = return_weights

    def forward(
        self, input: SparseTensor, tfield: torch.Tensor
    ) -> torch.Tensor | tuple[torch.Tensor | tuple[torch.Tensor, torch.Tensor], ...]:
        """The features at `tfield` [N, 1 + D]; then, if asked, each corner's (row, point), and its weight."""
        if not isinstance(input, SparseTensor) or not isinstance(tfield, torch.Tensor):
            raise TypeError(
                f"{type(self).__name__} takes a SparseTensor and a torch.Tensor of points, "
                f"not a {type(input).__name__} and a {type(tfield).__name__}"
            )
        features = input.features_at_coordinates(tfield)
        if not (self.return_kernel_map or self.return_weights):
            return features
        rows, points, weights = input._manager.interpolation_map_weight(input.coordinate_map_key, tfield)
        if not self.return_kernel_map:
            return features, weights
        return (features, (rows, points), weights) if self.return_weights else (features, (rows, points))


class MinkowskiInterpolationFunction:
    """Interpolates bare features. Also gives the row, the point and the weight of each corner present."""

    @staticmethod
    def apply(
        input_features: torch.Tensor,
        tfield: torch.Tensor,
        in_coordinate_map_key: CoordinateMapKey,
        coordinate_manager: CoordinateManager,
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor]:
        voxels = coordinate_manager._store.voxels(in_coordinate_map_key)
        corners = coordinate_manager.interpolation_map_weight(in_coordinate_map_key, tfield)
        return interpolated(input_features, voxels, tfield), *corners
