"""Memory, threads, devices and empty input: what the binding adds to the library's promises."""

import gc
import inspect
import itertools
import multiprocessing
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from clouds import random_tensor
from networks import MinkUNet
from watching import Allocator, host_block, network

import voxconv
import voxconv.minkowski as ME
from voxconv import _native
from voxconv._core.context import _gpu_allocator, _gpu_state
from voxconv._core.precision import _matmul_allows_tf32


@pytest.fixture
def allocator(device, monkeypatch):
    gc.collect()  # Earlier tests may have left tensors in cycles.
    gc.disable()  # Memory must go back without the cycle collector.
    yield Allocator(device, monkeypatch)
    gc.enable()


def python_blocks():
    """The live objects, without the interpreter's free lists and its cache of attribute names."""
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
    gc.collect()
    return sys.getallocatedblocks()


@pytest.mark.parametrize("shared", [False, True])
def test_memory_is_flat_over_1000_training_steps(device, allocator, shared):
    if shared:
        ME.set_sparse_tensor_operation_mode(ME.SparseTensorOperationMode.SHARE_COORDINATE_MANAGER)
    model = network(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)

    def step(seed):
        optimizer.zero_grad()
        model(random_tensor(device, rows=50 + seed % 37, seed=seed)).F.square().mean().backward()
        optimizer.step()
        return allocator.live_bytes(), torch.cuda.memory_allocated() if device.type == "cuda" else 0

    early = [step(seed) for seed in range(100)][-1]
    blocks = python_blocks()
    for seed in range(100, 1000):
        assert step(seed) == early
    assert python_blocks() - blocks < 450  # under one for every second step
    assert (early[0] > 0) == shared


def test_out_of_memory_is_pytorchs_error_and_leaks_nothing(device, allocator):
    model = network(device)
    expected = model(random_tensor(device, seed=3)).F.shape

    def refuse():
        if next(countdown) == 0:
            raise torch.cuda.OutOfMemoryError("planted")

    allocator.before = refuse
    for allowed in itertools.count():
        countdown = itertools.count(allowed, -1)
        try:
            out = model(random_tensor(device, seed=3)).F
            out.sum().backward()
            break
        except torch.cuda.OutOfMemoryError:
            out = None
        # Autograd's GPU thread reports a failure before it drops the node, and does that before its next job.
        torch.ones((), device=device, requires_grad=True).neg().backward()
        gc.collect(0)
        assert allocator.live_bytes() == 0
    assert allowed > 5
    assert out.shape == expected


def test_a_tensor_may_be_collected_inside_a_call(device, allocator):
    doomed = [random_tensor(device) for _ in range(50)]
    allocator.before = doomed.clear
    network(device)(random_tensor(device))
    assert not doomed
    assert allocator.live_bytes() == 0


def test_threads_give_the_serial_results(device):
    model = network(device)
    inputs = [(x.F.detach(), x.C) for x in (random_tensor(device, rows=400, seed=s) for s in range(32))]

    def run(given):
        stream = torch.cuda.Stream() if device.type == "cuda" else None
        with torch.cuda.stream(stream):
            out = model(ME.SparseTensor(*given)).F
            return out.tolist(), torch.autograd.grad(out.sum(), model[0].kernel)[0].tolist()

    serial = [run(given) for given in inputs]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, inputs)) == serial


def test_maps_live_in_pytorchs_allocator(gpu):
    features, coordinates = torch.ones(9, 1, device=gpu), torch.arange(18, device=gpu).int().view(9, 2)
    gc.collect()
    torch.cuda.synchronize()
    ME.SparseTensor(features, coordinates)  # takes back the blocks that other streams have freed
    before = torch.cuda.memory_allocated()
    x = ME.SparseTensor(features, coordinates, allocator_type=ME.GPUMemoryAllocatorType.CUDA)
    assert torch.cuda.memory_allocated() == before
    x = ME.SparseTensor(features, coordinates)
    assert torch.cuda.memory_allocated() > before
    del x
    assert torch.cuda.memory_allocated() == before


def test_an_empty_batch_launches_nothing_and_breaks_nothing(device):
    ME.set_gpu_allocator(ME.GPUMemoryAllocatorType.CUDA)
    ME.set_sparse_tensor_operation_mode(ME.SparseTensorOperationMode.SHARE_COORDINATE_MANAGER)
    coordinates, features = ME.utils.sparse_collate(
        [torch.zeros(0, 3, dtype=torch.int32)], [torch.zeros(0, 3)]
    )
    before = voxconv.diagnostics(device)
    mode = ME.SparseTensorQuantizationMode.RANDOM_SUBSAMPLE
    x = ME.SparseTensor(features, coordinates, quantization_mode=mode, device=device)
    assert torch.randn(8, device=device).isfinite().all()
    after = voxconv.diagnostics(device)
    assert (after.launches, after.zero_launches, after.pending_error) == (before.launches, 0, 0)

    model = MinkUNet(3, 5).to(device)
    out = model(x)
    out.F.sum().backward()
    assert out.shape == (0, 5)
    assert all(torch.equal(p.grad, torch.zeros_like(p)) for p in model.parameters())
    assert torch.randn(8, device=device).isfinite().all()


def test_importing_starts_no_gpu(gpu):
    script = (
        "import ctypes, voxconv.minkowski\n"
        "count = ctypes.c_int()\n"
        "print(ctypes.CDLL('libcuda.so.1').cuDeviceGetCount(ctypes.byref(count)))"
    )
    not_initialized = "3"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == not_initialized


def test_an_empty_batch_adds_nothing_after_global_pooling(device):
    model = torch.nn.Sequential(
        network(device),
        ME.MinkowskiGlobalAvgPooling(),
        ME.MinkowskiSyncBatchNorm(2),
        ME.MinkowskiLinear(2, 3),
    ).to(device)
    out = model(random_tensor(device, rows=0))
    out.F.sum().backward()
    assert out.shape == (0, 3)
    assert not any(p.grad.any() for p in model.parameters())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_can_use_older_tensors_though_a_thread_was_inside_a_call(monkeypatch):
    cpu, inside = torch.device("cpu"), threading.Event()
    allocator = Allocator(cpu, monkeypatch)
    x, layer = line(torch.tensor([[1.0], [2.0], [4.0]])), ones(cpu)

    def linger():
        allocator.before = lambda: None
        inside.set()
        time.sleep(0.5)

    def use():
        assert layer(x).F.flatten().tolist() == [3, 7, 6]

    allocator.before = linger
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(random_tensor, cpu)
        assert inside.wait(60)
        child = multiprocessing.get_context("fork").Process(target=use, daemon=True)
        child.start()
        child.join(30)
        child.kill()
        assert child.exitcode == 0
        busy.result()
    use()


class TwoGpus:
    """PyTorch's rule for its current device: one that it has not started is only remembered, and then wins
    over CUDA's. Its allocator takes memory on the current device, and so starts that."""

    def __init__(self):
        self.started, self.bound, self.remembered = {1}, 1, 0
        self.blocks, self.used = {}, set()

    def current(self):
        return self.bound if self.remembered is None else self.remembered

    def select(self):
        before, self.bound, self.remembered = self.current(), 1, None
        return before

    def restore(self, device):
        self.bound, self.remembered = (device, None) if device in self.started else (self.bound, device)

    def allocate(self, size, stream):
        self.used.add(self.current())
        self.started.add(self.current())
        return host_block(self.blocks, size)


def test_memory_is_taken_on_the_tensors_device_and_the_current_one_stays(monkeypatch):
    gpus, cpu = TwoGpus(), torch.device("cpu")
    hooks = gpus.allocate, gpus.blocks.pop, lambda: 0, gpus.select, gpus.restore
    context = _native.context_create(cpu, -1, 0, *hooks)
    monkeypatch.setattr("voxconv._core.store.context_for", lambda *_: context)
    network(cpu)(random_tensor(cpu)).F.sum().backward()
    with pytest.raises(voxconv.Error, match="batch"):
        ME.SparseTensor(torch.ones(1, 1), torch.tensor([[-1, 0]], dtype=torch.int32))
    assert (gpus.used, gpus.started, gpus.current()) == ({1}, {1}, 0)


def test_a_second_gpu_needs_no_set_device(gpu):
    if torch.cuda.device_count() < 2:
        pytest.skip("there is no second GPU")
    script = (
        "import torch, voxconv.minkowski as ME\n"
        "rows = torch.tensor([[0, 0], [0, 1], [0, 2]]).int()\n"
        "x = ME.SparseTensor(torch.ones(3, 1), rows, device='cuda:1')\n"
        "y = ME.MinkowskiSumPooling(3, dimension=1)(x)\n"
        "print(y.F.flatten().tolist(), y.device, torch.cuda.current_device(), torch.cuda.memory_reserved(0))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == "[2.0, 3.0, 2.0] cuda:1 0 0"


def test_this_pytorch_has_the_calls_that_a_gpu_context_makes():
    if not torch.backends.cuda.is_built():
        pytest.skip("this PyTorch has no CUDA")
    hooks = [*_gpu_allocator(), *_gpu_state(0)]
    assert all(inspect.isbuiltin(getattr(hook, "func", hook)) for hook in hooks)


def test_tf32_follows_pytorchs_switch():
    assert not _matmul_allows_tf32()
    torch.set_float32_matmul_precision("high")
    try:
        assert _matmul_allows_tf32()
    finally:
        torch.set_float32_matmul_precision("highest")


def line(features):
    rows = torch.tensor([[0, 0], [0, 1], [0, 2]], dtype=torch.int32, device=features.device)
    return ME.SparseTensor(features, rows)


def ones(device, channels=1):
    layer = ME.MinkowskiConvolution(channels, channels, 3, bias=True, dimension=1).to(device)
    torch.nn.init.ones_(layer.kernel)
    torch.nn.init.zeros_(layer.bias)
    return layer


@pytest.mark.parametrize("channels", [1, 2])
def test_a_pending_negation_is_applied(device, channels):
    values = torch.tensor([[1.0], [2.0], [4.0]], device=device).repeat(1, channels)
    negated = torch.complex(values, values).conj().imag
    assert negated.is_neg()
    layer, sums = ones(device, channels), torch.tensor([[3.0], [7.0], [6.0]], device=device) * channels
    assert torch.equal(layer(line(negated)).F, -sums.expand(3, channels))
    assert torch.equal(ME.MinkowskiGlobalMaxPooling()(line(negated)).F, -values[:1])

    features = values.clone().requires_grad_()
    layer(line(features)).F.backward(negated)
    assert torch.equal(features.grad, -sums.expand(3, channels))

    layer.kernel = torch.nn.Parameter(torch._neg_view(layer.kernel.detach()))
    layer.bias = torch.nn.Parameter(torch._neg_view(torch.ones_like(layer.bias)))
    assert torch.equal(layer(line(values)).F, -sums.expand(3, channels) - 1)


@pytest.mark.parametrize("make", [ones, lambda _: ME.MinkowskiMaxPooling(3, dimension=1)])
def test_a_gradient_with_no_memory_is_zeros(device, make):
    features = torch.tensor([[1.0], [2.0], [4.0]], device=device, requires_grad=True)
    layer = make(device)
    layer(line(features)).F.sgn().sum().backward()
    for tensor in (features, *layer.parameters()):
        assert torch.equal(tensor.grad, torch.zeros_like(tensor))


def test_a_tensor_whose_memory_was_taken_away_is_refused(device):
    layer, x = ones(device), line(torch.ones(3, 1, device=device))
    layer.kernel.untyped_storage().resize_(0)
    with pytest.raises(TypeError, match="no memory of its own"):
        layer(x)
