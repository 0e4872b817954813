"""spconv 2, whose variants are its algorithms. Its tuner may choose kernels that accumulate in fp16."""

from typing import ClassVar

import spconv.constants
import spconv.pytorch
import torch

from ..cases import TESTS
from .spconv_api import SpconvApi

_MASKED = ("MaskImplicitGemm", "MaskSplitImplicitGemm")


class Spconv(SpconvApi):
    package = spconv
    gpu_variants: ClassVar[dict[str, tuple[str, ...]]] = {
        name: (*_MASKED, "Native") if test.of_layer else _MASKED for name, test in TESTS.items()
    }
    cpu_variants: ClassVar[dict[str, tuple[str, ...]]] = dict.fromkeys(
        ["forward", "fresh", "network"], ("Native",)
    )

    def known_fault(self) -> str:
        is_threaded = not self.scene.coordinates.is_cuda and torch.get_num_threads() > 1
        return "on several threads it gets some rows wrong, and others in each run" if is_threaded else ""
