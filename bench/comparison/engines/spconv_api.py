"""What spconv and its port to Triton share. A variant is one of their algorithms."""

from types import ModuleType
from typing import ClassVar

import torch
from torch import Tensor, nn

from ..data import Scene
from .base import Engine, Sparse, Window, out_first


class SpconvApi(Engine):
    package: ClassVar[ModuleType]  # with its `constants` and `pytorch` imported

    def __init__(self, scene: Scene, variant: str) -> None:
        super().__init__(scene, variant)
        self.api = self.package.pytorch
        self.package.constants.SPCONV_ALLOW_TF32 = torch.backends.cuda.matmul.allow_tf32

    def tensor(self, features: Tensor) -> Sparse:
        return self.api.SparseConvTensor(
            features, self.scene.coordinates, self.scene.extent, self.scene.batch
        )

    def features(self, x: Sparse) -> Tensor:
        return x.features

    def with_features(self, x: Sparse, features: Tensor) -> Sparse:
        return x.replace_feature(features)

    def arrange(self, weights: Tensor) -> Tensor:
        return out_first(weights)

    def convolution(self, weights: Tensor, window: Window) -> nn.Module:
        options = {
            "bias": False,
            "indice_key": f"level {window.finer_level}, size {window.size}",
            # Past 32 offsets spconv's own choice is Native: the others compile kernels at run time.
            "algo": self.api.ConvAlgo[self.variant if window.size**3 <= 32 else "Native"],
        }
        if window.is_transposed:
            layer = self.api.SparseInverseConv3d(*weights.shape[-2:], window.size, **options)
        else:
            kind = self.api.SubMConv3d if window.stride == 1 else self.api.SparseConv3d
            layer = kind(*weights.shape[-2:], window.size, window.stride, **options)
        layer.weight = nn.Parameter(self.arrange(weights))
        return layer

    def with_map(self, x: Sparse, layer: nn.Module) -> Sparse:
        x.indice_dict = layer(x).indice_dict
        return x
