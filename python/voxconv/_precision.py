"""PyTorch's settings for the precision of products."""

import torch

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


def allows_tf32(features: torch.Tensor) -> bool:
    """Follows the switch of PyTorch's matrix products, as MinkowskiEngine does."""
    if features.dtype != torch.float32 or not features.is_cuda:
        return False
    matmul = torch.backends.cuda.matmul
    # PyTorch 2.9 added the first switch, and refuses to read the second once the first has been set.
    precision = getattr(matmul, "fp32_precision", None)
    return bool(matmul.allow_tf32 if precision is None else precision == "tf32")
