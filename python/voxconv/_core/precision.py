"""PyTorch's settings for the precision of products."""

import torch

_HAS_FP32_PRECISION = hasattr(torch._C, "_get_fp32_precision_getter")

if hasattr(torch, "get_autocast_dtype"):

    def _autocast_dtype(on_gpu: bool) -> torch.dtype | None:
        kind = "cuda" if on_gpu else "cpu"
        return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None

else:  # before PyTorch 2.4

    def _autocast_dtype(on_gpu: bool) -> torch.dtype | None:
        if on_gpu:
            return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else None
        return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None


def autocast_dtype(features: torch.Tensor) -> torch.dtype | None:
    """The type that autocast multiplies these features in, or None if it leaves them alone."""
    dtype = _autocast_dtype(features.is_cuda) if torch._C._is_any_autocast_enabled() else None
    return dtype if dtype and features.is_floating_point() and features.dtype != torch.float64 else None


def _matmul_allows_tf32() -> bool:
    # PyTorch 2.9 added the first switch, and refuses to read the second once the first has been set. Before
    # that, asking for the first can raise AssertionError, so getattr() cannot tell.
    if _HAS_FP32_PRECISION:
        return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")
    return bool(torch.backends.cuda.matmul.allow_tf32)


def allows_tf32(features: torch.Tensor) -> bool:
    """Follows the switch of PyTorch's matrix products."""
    return features.dtype == torch.float32 and features.is_cuda and _matmul_allows_tf32()
