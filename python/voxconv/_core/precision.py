"""PyTorch's settings for the precision of products."""

import torch
from torch._C import _is_any_autocast_enabled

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


def autocast_dtype_on(on_gpu: bool, dtype: torch.dtype) -> torch.dtype | None:
    """The type that autocast multiplies features of `dtype` in, or None if it leaves them alone."""
    return _autocast_dtype(on_gpu) if dtype.is_floating_point and dtype != torch.float64 else None


def autocast_dtype(features: torch.Tensor) -> torch.dtype | None:
    return autocast_dtype_on(features.is_cuda, features.dtype) if _is_any_autocast_enabled() else None


def _matmul_allows_tf32() -> bool:
    # PyTorch 2.9 added the first switch, and refuses to read the second once the first has been set. Before
    # that, asking for the first can raise AssertionError, so getattr() cannot tell.
    if _HAS_FP32_PRECISION:
        return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")
    return bool(torch.backends.cuda.matmul.allow_tf32)


def allows_tf32(features: torch.Tensor) -> bool:
    """Follows the switch of PyTorch's matrix products."""
    return features.dtype == torch.float32 and features.is_cuda and _matmul_allows_tf32()
