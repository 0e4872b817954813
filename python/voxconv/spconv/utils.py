"""The voxel generators that take arrays, for data loaders."""

from typing import Any

import numpy as np
import torch

from ._generator import Generator
from ._tensorview import Tensor

__all__ = ["Point2VoxelCPU1d", "Point2VoxelCPU2d", "Point2VoxelCPU3d", "Point2VoxelCPU4d"]


class _Point2Voxel(Generator):
    """Each call gives the zero-padded points [M, P, F], the int32 indices [M, D] and the counts [M]."""

    _NDIM: int

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.ndim != self._NDIM:
            raise ValueError(f"{type(self).__name__} needs {self._NDIM} voxel sizes, not {self.ndim}")

    def _run(self, points: Tensor, empty_mean: bool) -> tuple[Tensor, ...]:
        array = np.array(points.numpy_view(), np.float32, order="C")
        return tuple(Tensor(part.numpy()) for part in self._generate(torch.from_numpy(array), empty_mean)[:3])

    def point_to_voxel(self, points: Tensor, clear_voxels: bool = True) -> tuple[Tensor, ...]:
        return self._run(points, False)

    def point_to_voxel_empty_mean(self, points: Tensor, clear_voxels: bool = True) -> tuple[Tensor, ...]:
        """Pads each voxel with the mean of its points."""
        return self._run(points, True)


class Point2VoxelCPU1d(_Point2Voxel):
    _NDIM = 1


class Point2VoxelCPU2d(_Point2Voxel):
    _NDIM = 2


class Point2VoxelCPU3d(_Point2Voxel):
    _NDIM = 3


class Point2VoxelCPU4d(_Point2Voxel):
    _NDIM = 4
