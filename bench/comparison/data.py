"""Voxels and seeded values, which are the same in every process."""

import functools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .cases import Case, SceneSpec, Setup

COARSEST_STRIDE = 16


@dataclass(frozen=True, eq=False)
class Scene:
    name: str
    coordinates: Tensor  # int32 rows of batch, x, y and z
    batch: int
    extent: list[int]  # a multiple of the coarsest stride on each axis
    is_strict: bool

    def random(self, seed: int, *shape: int, scale: float = 1) -> Tensor:
        """Normal values in fp32. Unless strict, fp16 holds them exactly, and so tf32 would pass for fp32."""
        device = self.coordinates.device
        values = torch.randn(shape, generator=torch.Generator(device).manual_seed(seed), device=device)
        return values * scale if self.is_strict else (values * scale).half().float()

    def features(self, seed: int, channels: int) -> Tensor:
        return self.random(seed, len(self.coordinates), channels)


def load_scene(setup: Setup, case: Case) -> Scene:
    return _load(setup, case.scene, case.dtype == "f32")


@functools.cache
def _load(setup: Setup, spec: SceneSpec, is_strict: bool) -> Scene:
    """Most engines take no negative coordinate. The shift keeps every level of a U-Net as it is."""
    rows = np.fromfile(setup.voxel_file(spec), np.int32).reshape(-1, 4)
    rows[:, 1:] -= rows[:, 1:].min(0) // COARSEST_STRIDE * COARSEST_STRIDE
    extent = (rows[:, 1:].max(0) // COARSEST_STRIDE + 1) * COARSEST_STRIDE
    return Scene(spec.name, torch.from_numpy(rows).to(setup.device), spec.batch, extent.tolist(), is_strict)
