import gc
import os
from pathlib import Path

import pytest
import torch

import voxconv
import voxconv.minkowski as ME

# A Gloo process group that an earlier test left as garbage would crash the child that collects it.
os.register_at_fork(before=gc.collect)


def require_gpu():
    if torch.cuda.is_available() and ME.is_cuda_available():
        return
    if os.environ.get("VOXCONV_REQUIRE_GPU", "0") != "0":
        pytest.fail("VOXCONV_REQUIRE_GPU is set, but there is no usable GPU")
    pytest.skip("no GPU")


needs_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript"
)


def require_dtype(device, dtype):
    if (device.type, dtype) == ("cpu", torch.float16) and torch.__version__ < "2.2":
        pytest.skip("this PyTorch has no fp16 autocast or batch norm on the CPU")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Runs a test on each backend, and checks that it left no empty launch and no CUDA error behind."""
    if request.param == "cuda":
        require_gpu()
    yield torch.device("cuda:0" if request.param == "cuda" else "cpu")
    if request.param == "cuda":
        torch.cuda.synchronize()
    seen = voxconv.diagnostics(request.param)
    assert (seen.zero_launches, seen.pending_error) == (0, 0)


@pytest.fixture
def gpu():
    require_gpu()
    return torch.device("cuda:0")


@pytest.fixture
def test_data():
    """The folder with reference/ and data/."""
    if not os.environ.get("VOXCONV_TEST_DATA"):
        pytest.skip("VOXCONV_TEST_DATA is not set")
    return Path(os.environ["VOXCONV_TEST_DATA"])


@pytest.fixture(autouse=True)
def _defaults():
    torch.manual_seed(0)
    yield
    ME.set_sparse_tensor_operation_mode(ME.SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER)
    ME.clear_global_coordinate_manager()
    ME.set_gpu_allocator(ME.GPUMemoryAllocatorType.PYTORCH)
