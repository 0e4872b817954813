"""TorchSparse++, with its implicit GEMM.

A variant is `unsorted`, or `sorted` and the number of parts that the masks are split into. A network needs
one of two more words: by default a coarse level's hash table is taken for a finer one's, which gives wrong
results. `hashmap` builds maps in another way, and `cleared` drops the tables before each transposed layer.
"""

from typing import ClassVar

import torch
import torchsparse
import torchsparse.nn
from torch import Tensor, nn

from ..data import Scene
from .base import Engine, Sparse, Window, x_fastest


class TorchSparse(Engine):
    gpu_variants: ClassVar[dict[str, tuple[str, ...]]] = {
        **dict.fromkeys(["forward", "backward"], ("sorted1", "sorted2", "sorted3")),
        "fresh": ("unsorted", "sorted1", "sorted2"),
        **dict.fromkeys(["network", "training"], ("sorted1 hashmap", "sorted2 hashmap", "sorted2 cleared")),
    }

    def __init__(self, scene: Scene, variant: str) -> None:
        super().__init__(scene, variant)
        self._range = (scene.batch, *scene.extent)
        torchsparse.backends.allow_tf32 = torch.backends.cuda.matmul.allow_tf32

    def tensor(self, features: Tensor) -> Sparse:
        return torchsparse.SparseTensor(features, self.scene.coordinates, spatial_range=self._range)

    def features(self, x: Sparse) -> Tensor:
        return x.feats

    def with_features(self, x: Sparse, features: Tensor) -> Sparse:
        out = torchsparse.SparseTensor(features, x.coords, x.stride, x.spatial_range)
        out._caches = x._caches
        return out

    def arrange(self, weights: Tensor) -> Tensor:
        return x_fastest(weights) if len(weights) % 2 else super().arrange(weights)

    def convolution(self, weights: Tensor, window: Window) -> nn.Module:
        order, _, maps = self.variant.partition(" ")
        config = torchsparse.nn.functional.conv_config.get_default_conv_config().copy()
        if order != "unsorted" and window.size**3 <= 32:  # the bits of a mask
            config.ifsort = True
            config.split_mask_num = config.split_mask_num_bwd = int(order.removeprefix("sorted"))
        if maps == "hashmap":
            config.kmap_mode = "hashmap"
        layer = torchsparse.nn.Conv3d(
            *weights.shape[-2:], window.size, window.stride, transposed=window.is_transposed, config=config
        )
        layer.kernel = nn.Parameter(self.arrange(weights))
        if maps == "cleared" and window.is_transposed:
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0]._caches.hashmaps.clear())
        return layer
