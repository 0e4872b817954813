"""Spira, which has no backward pass. Some of its dataflows accumulate in fp16.

A variant is a dataflow's number, or `tuned` for the choice of Spira's tuner for each group of layers.
"""

import itertools
import tempfile
from typing import Any, ClassVar

import spira
import torch
from torch import Tensor, nn

from ..data import COARSEST_STRIDE, Scene
from ..network import LEVELS, MinkUNet34C
from .base import Engine, Sparse, Window
from .plain import cell_keys

_OUTPUT_STATIONARY, _GATHER_SCATTER = 0, 2
_PACKED_EXTENT = (4064, 4064, 224)  # what 32-bit coordinates hold, with room for a window


def _offset_order(size: int, dataflow: int) -> list[int]:
    """A hybrid dataflow keeps the offsets near the centre first, and the output-stationary one goes by z."""
    offsets = list(itertools.product(range(-(size // 2), (size + 1) // 2), repeat=3))
    if dataflow == _OUTPUT_STATIONARY:
        ranks = [z for _, _, z in offsets]
    else:
        ranks = [int(abs(x) + abs(y) + abs(z) >= (dataflow - 1) // 2) for x, y, z in offsets]
    return sorted(range(len(offsets)), key=ranks.__getitem__)


class Spira(Engine):
    gpu_variants: ClassVar[dict[str, tuple[str, ...]]] = {
        **dict.fromkeys(["forward", "fresh"], ("0", "2")),
        "network": ("tuned",),
    }
    wide_variants: ClassVar[dict[str, tuple[str, ...]] | None] = {"forward": ("2", "3")}

    def __init__(self, scene: Scene, variant: str) -> None:
        super().__init__(scene, variant)
        self._maps = spira.nn.KernelMapCache()
        self._streamed: tuple[Any, ...] = ()
        # It has no batch index, so the items lie side by side.
        self._cells = scene.coordinates[:, 1:].contiguous()
        self._cells[:, 0] += scene.coordinates[:, 0] * (scene.extent[0] + 4 * COARSEST_STRIDE)
        too_large = any(cells > limit for cells, limit in zip(scene.extent, _PACKED_EXTENT, strict=True))
        self._is_wide = scene.batch > 1 or too_large

    def tensor(self, features: Tensor) -> Sparse:
        self._maps.reset()
        x = spira.SparseTensor(self._cells, features, double=self._is_wide).order()
        if self._streamed:
            self._maps.add_all_kernel_maps(x._coordinates, *self._streamed)
        return x

    def features(self, x: Sparse) -> Tensor:
        return x._features

    def with_features(self, x: Sparse, features: Tensor) -> Sparse:
        return spira.SparseTensor(x._coordinates, features, x._stride)

    def in_own_order(self, rows: Tensor) -> Tensor:
        return rows[cell_keys(self.scene, self.scene.coordinates).argsort()]

    def convolution(self, weights: Tensor, window: Window) -> nn.Module:
        layer = spira.nn.SparseConv(
            *weights.shape[-2:], window.size, window.stride, transposed=window.is_transposed
        )
        layer.kernel = nn.Parameter(self.arrange(weights))
        layer.tunable_config["map_dataflow"] = (
            _GATHER_SCATTER if self.variant == "tuned" else int(self.variant)
        )
        layer.set_kernel_map_cache(self._maps)
        return layer

    def search(self, model: Any, features: Tensor) -> None:
        """Leaves the fastest settings in each layer's `tunable_config`."""
        if self.variant == "tuned":
            samples = 5  # of which it times the last two
            with tempfile.TemporaryDirectory() as folder:
                inputs = [self.tensor(features)] * (samples + 1)
                spira.tune(model, inputs, self._maps, n_samples=samples, save_dir=folder)
        elif int(self.variant) == _GATHER_SCATTER:
            with model.tune_gs():
                model(self.tensor(features))

    @torch.no_grad()
    def tune(self, model: nn.Module, features: Tensor) -> None:
        self.search(model, features)
        layers: list[Any] = [module for module in model.modules() if isinstance(module, spira.nn.SparseConv)]
        for layer in layers:
            order = _offset_order(layer.kernel_size[0], layer.tunable_config["map_dataflow"])
            layer.kernel.copy_(layer.kernel[order])
        if isinstance(model, MinkUNet34C):
            self._stream_maps(model)

    def _stream_maps(self, model: MinkUNet34C) -> None:
        """Spira can build the 3x3x3 and strided maps of all levels at once, on parallel streams."""
        windows = [Window(2 if i % 2 else 3, i // 2, (i + 1) // 2) for i in range(2 * LEVELS - 1)]
        layers: list[Any] = [model.first_with_window[window] for window in windows]
        strides = [(2**level,) * 3 for level in range(LEVELS)]
        self._streamed = (
            [layer.kernel_size for layer in layers],
            [stride for stride in strides for _ in range(2)],
            strides[1:],
            strides[0],
            [layer.tunable_config["map_dataflow"] for layer in layers],
        )

    def release(self) -> None:
        self._maps.reset()
        spira.nn.functional.cuda_free_buffers()
