"""FlexGEMM. It has no transposed convolution, and so runs single layers only."""

import os
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
import triton
from torch import Tensor, nn

# Its saved tuning does not say which tiles were on offer, so the two engines here could not share it.
os.environ.update(FLEX_GEMM_USE_AUTOTUNE_CACHE="0", FLEX_GEMM_AUTOSAVE_AUTOTUNE_CACHE="0")

from flex_gemm.kernels.triton.spconv import config
from flex_gemm.ops import spconv

from ..data import Scene
from .base import Engine, Lambda, Window, out_first

_WHOLE, _SPLIT = "masked_implicit_gemm", "masked_implicit_gemm_splitk"


@dataclass
class _Sparse:
    features: Tensor
    neighbors: Any = None


class FlexGemm(Engine):
    gpu_variants: ClassVar[dict[str, tuple[str, ...]]] = {
        **dict.fromkeys(["forward", "fresh"], (_WHOLE, _SPLIT)),
        "backward": (_SPLIT,),
    }

    def __init__(self, scene: Scene, variant: str) -> None:
        super().__init__(scene, variant)
        spconv.set_algorithm(variant)
        config.allow_tf32 = torch.backends.cuda.matmul.allow_tf32

    def tensor(self, features: Tensor) -> _Sparse:
        return _Sparse(features)

    def features(self, x: _Sparse) -> Tensor:
        return x.features

    def with_features(self, x: _Sparse, features: Tensor) -> _Sparse:
        return _Sparse(features, x.neighbors)

    def arrange(self, weights: Tensor) -> Tensor:
        return out_first(weights)

    def convolution(self, weights: Tensor, window: Window) -> nn.Module:
        shape = torch.Size([self.scene.batch, weights.shape[-2], *self.scene.extent])
        zeros = weights.new_zeros(weights.shape[-1])

        def run(x: _Sparse, weights: Tensor) -> _Sparse:
            bias = zeros if weights.requires_grad else None  # the backward pass needs one
            out, x.neighbors = spconv.sparse_submanifold_conv3d(
                x.features, self.scene.coordinates, shape, weights, bias, x.neighbors
            )
            return _Sparse(out, x.neighbors)

        return Lambda(run, self.arrange(weights))


class FlexGemmSmallTiles(FlexGemm):
    """Its tuner gets tiles that suit few channels, which its list for the H100 lacks."""

    gpu_variants: ClassVar[dict[str, tuple[str, ...]]] = dict.fromkeys(
        ["forward", "fresh", "backward"], (_SPLIT,)
    )
    wide_variants: ClassVar[dict[str, tuple[str, ...]] | None] = {}

    def __init__(self, scene: Scene, variant: str) -> None:
        super().__init__(scene, variant)
        for columns, depth, stages in (32, 32, 4), (64, 64, 3), (128, 64, 3):
            for rows in 64, 128:
                tile = triton.Config({"B1": rows, "B2": columns, "BK": depth}, num_stages=stages, num_warps=4)
                if tile not in config.autotune_config:
                    config.autotune_config.append(tile)
