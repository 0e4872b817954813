"""Fails unless the voxconv that this interpreter has installed is complete, and convolves correctly."""

import importlib.metadata
import os
import subprocess
import sys
from pathlib import Path

import torch

import voxconv
import voxconv.minkowski as ME


def require(condition: bool, problem: str) -> None:
    if not condition:
        sys.exit(f"{voxconv.__file__}: {problem}")


def check_files(distribution: importlib.metadata.Distribution) -> None:
    package = Path(voxconv.__file__).parent
    require(package.is_relative_to(sys.prefix), "not the installed copy")
    require(distribution.version.partition("+")[0] == voxconv.__version__, "the versions differ")
    require("Tag: cp310-abi3-" in (distribution.read_text("WHEEL") or ""), "not an abi3 wheel")
    for name in ("py.typed", "_native.pyi"):
        require((package / name).exists(), f"{name} is missing")

    extension = package / "_native.abi3.so"
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", extension], text=True)
    require(symbols.split()[2::3] == ["PyInit__native"], f"the extension exports:\n{symbols}")
    links = subprocess.check_output(["readelf", "--dynamic", extension], text=True)
    for library in ("libtorch", "libc10", "libpython", "libcudart", "libcublas"):
        require(f"[{library}" not in links, f"the extension links {library}")
    notice = distribution.read_text("licenses/liblzf.txt")
    require("[liblzf" in links or bool(notice), "liblzf is inside, but its notice is missing")
    notice = distribution.read_text("licenses/laszip.txt")
    require((package / "liblaszip.so.8").exists() == bool(notice), "LASzip and its notice must come together")
    subprocess.run([sys.executable, "-I", "-m", "voxconv", "info"], check=True, stdout=subprocess.DEVNULL)


def check_convolution(device: str) -> None:
    """A kernel of ones counts the neighbours of three voxels in a row."""
    coordinates = torch.tensor([[0, 0, 0], [0, 1, 0], [0, 2, 0]], dtype=torch.int32, device=device)
    features = torch.ones(3, 1, device=device, requires_grad=True)
    layer = ME.MinkowskiConvolution(1, 1, kernel_size=3, dimension=2).to(device)
    torch.nn.init.ones_(layer.kernel)
    result = layer(ME.SparseTensor(features, coordinates)).F
    (gradient,) = torch.autograd.grad(result.sum(), features)
    require(result.tolist() == gradient.tolist() == [[2], [3], [2]], f"a wrong result on {device}")


if __name__ == "__main__":
    installed = importlib.metadata.distribution("voxconv")
    check_files(installed)
    devices = ["cpu", "cuda"] if torch.cuda.is_available() and ME.is_cuda_available() else ["cpu"]
    require("cuda" in devices or os.environ.get("VOXCONV_REQUIRE_GPU", "0") == "0", "no usable GPU")
    for name in devices:
        check_convolution(name)
    print(f"voxconv {installed.version} works on {' and '.join(devices)}")
