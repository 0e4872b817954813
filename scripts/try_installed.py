"""Fails unless this interpreter's voxconv is complete, and runs a layer and a model file."""

import importlib.metadata
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

import voxconv
import voxconv.minkowski as ME
import voxconv.runtime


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


def check_export(device: str, folder: Path) -> None:
    """An exported model gives what its module does."""
    torch.manual_seed(0)
    voxels = torch.randint(12, (400, 3)).unique(dim=0)
    features = torch.randn(len(voxels), 1)
    x = ME.SparseTensor(features, ME.utils.batched_coordinates([voxels]))
    module = torch.nn.Sequential(
        ME.MinkowskiConvolution(1, 8, kernel_size=3, dimension=3),
        ME.MinkowskiReLU(),
        ME.MinkowskiConvolution(8, 2, kernel_size=3, dimension=3),
    ).eval()
    voxconv.export(module, x, folder / "model.safetensors", voxel_size=1.0, features=["intensity"])
    model = voxconv.runtime.load(folder / "model.safetensors", device=device)
    points = torch.cat([voxels + 0.5, features], 1).numpy()
    scores = torch.from_numpy(model.run(points, "x,y,z,intensity")["output"].values)
    require(torch.allclose(scores, module(x).F, atol=1e-5), f"the exported model is wrong on {device}")


def check_self_contained(distribution: importlib.metadata.Distribution) -> None:
    """Without PyTorch's help, a manylinux wheel loads its own copies of the libraries."""
    package = Path(voxconv.__file__).parent
    script = (
        "import ctypes, sys, voxconv._native; ctypes.CDLL(sys.argv[1]); print(open('/proc/self/maps').read())"
    )
    maps = subprocess.check_output(
        [sys.executable, "-I", "-c", script, package / "liblaszip.so.8"], text=True
    )
    for library in ("jansson", "lzf", "gomp", "laszip"):
        folders = {Path(path).parent for path in re.findall(rf"/.*/lib{library}.*", maps)}
        require(folders in ({package}, {package.with_suffix(".libs")}), f"lib{library} is from {folders}")
    notices = ["jansson", "liblzf", "libgomp", "laszip"]
    for name in notices + (["cudart", "cccl"] if "+cu" in distribution.version else []):
        require(len(distribution.read_text(f"licenses/{name}.txt") or "") > 500, f"{name} has no notice")


if __name__ == "__main__":
    installed = importlib.metadata.distribution("voxconv")
    check_files(installed)
    if "manylinux" in (installed.read_text("WHEEL") or ""):
        check_self_contained(installed)
    devices = ["cpu", "cuda"] if torch.cuda.is_available() and ME.is_cuda_available() else ["cpu"]
    require("cuda" in devices or os.environ.get("VOXCONV_REQUIRE_GPU", "0") == "0", "no usable GPU")
    for name in devices:
        check_convolution(name)
        with tempfile.TemporaryDirectory() as scratch:
            check_export(name, Path(scratch))
    print(f"voxconv {installed.version} works on {' and '.join(devices)}")
