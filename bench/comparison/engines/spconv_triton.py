"""spconv-triton. It runs single layers only, because it tunes for minutes on each shape."""

from typing import ClassVar

import spconv_triton.constants
import spconv_triton.pytorch

from .spconv_api import SpconvApi


class SpconvTriton(SpconvApi):
    package = spconv_triton
    # Its other algorithms run the same kernel, but without skipping absent offsets.
    gpu_variants: ClassVar[dict[str, tuple[str, ...]]] = dict.fromkeys(
        ["forward", "fresh", "backward"], ("MaskImplicitGemm",)
    )
