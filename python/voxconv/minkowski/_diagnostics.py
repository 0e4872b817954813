"""What the installation can do."""

import platform

import torch

from .. import _native

__all__ = ["cuda_version", "cudart_version", "get_gpu_memory_info", "is_cuda_available", "print_diagnostics"]


def is_cuda_available() -> bool:
    """Whether the library was built with CUDA, as in MinkowskiEngine; there may still be no GPU."""
    return bool(_native.cuda_info()[0])


def cuda_version() -> int:
    """The toolkit that built the library, as 1000 * major + 10 * minor; -1 without CUDA."""
    return _native.cuda_info()[1] or -1


def cudart_version() -> int:
    return cuda_version()


def get_gpu_memory_info() -> tuple[int, int]:
    """The free and the total bytes of the current GPU; zeros with none."""
    return torch.cuda.mem_get_info() if torch.cuda.is_available() else (0, 0)


def _gpu_lines() -> list[str]:
    try:
        gpus = [_native.device_info(index) for index in range(_native.device_count())]
    except _native.Error as error:
        return [f"GPU: none ({error})"]
    return [f"GPU {i}: {name}, sm_{arch}, {memory >> 20} MiB" for i, (name, memory, arch) in enumerate(gpus)]


def print_diagnostics() -> None:
    """Prints the versions and the GPUs, for a bug report."""
    architectures, runtime, driver = _native.cuda_info()
    build = f"CUDA {runtime // 1000}.{runtime % 1000 // 10} for {architectures}" if runtime else "CPU only"
    print(f"voxconv {_native.version()}: {build}")
    print(f"PyTorch {torch.__version__}: CUDA {torch.version.cuda}, GPU usable: {torch.cuda.is_available()}")
    print(f"Python {platform.python_version()} on {platform.platform()}")
    print(f"Driver: up to CUDA {driver // 1000}.{driver % 1000 // 10}" if driver else "Driver: none")
    print(*_gpu_lines(), sep="\n")
