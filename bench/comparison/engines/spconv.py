"""spconv 2, whose variants are its algorithms. Its tuner may choose kernels that accumulate in fp16."""

from typing import ClassVar

import spconv.constants
import spconv.pytorch as sp
import torch
from torch import Tensor, nn

from ..cases import TESTS
from ..data import Scene
from .base import Engine, Sparse, Window, out_first

_MASKED = ("MaskImplicitGemm", "MaskSplitImplicitGemm")


class Spconv(Engine):
    gpu_variants: ClassVar[dict[str, tuple[str, ...]]] = {
        name: (*_MASKED, "Native") if test.of_layer else _MASKED for name, test in TESTS.items()
    }
    cpu_variants: ClassVar[dict[str, tuple[str, ...]]] = dict.fromkeys(
        ["forward", "fresh", "network"], ("Native",)
    )

    def __init__(self, scene: Scene, variant: str) -> None:
        super().__init__(scene, variant)
        spconv.constants.SPCONV_ALLOW_TF32 = torch.backends.cuda.matmul.allow_tf32

    def tensor(self, features: Tensor) -> Sparse:
        return sp.SparseConvTensor(features, self.scene.coordinates, self.scene.extent, self.scene.batch)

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
            "algo": sp.ConvAlgo[self.variant if window.size**3 <= 32 else "Native"],
        }
        if window.is_transposed:
            layer = sp.SparseInverseConv3d(*weights.shape[-2:], window.size, **options)
        else:
            kind = sp.SubMConv3d if window.stride == 1 else sp.SparseConv3d
            layer = kind(*weights.shape[-2:], window.size, window.stride, **options)
        layer.weight = nn.Parameter(self.arrange(weights))
        return layer

    def with_map(self, x: Sparse, layer: nn.Module) -> Sparse:
        x.indice_dict = layer(x).indice_dict
        return x

    def known_fault(self) -> str:
        is_threaded = not self.scene.coordinates.is_cuda and torch.get_num_threads() > 1
        return "on several threads it gets some rows wrong, and others in each run" if is_threaded else ""
