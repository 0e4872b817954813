"""Memory, streams, threads and empty input: what the binding adds to the library's promises."""

import gc
import itertools
import multiprocessing
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from clouds import random_tensor
from networks import MinkUNet

import voxconv
import voxconv.minkowski as ME
from voxconv import _context, _memory, _native


def network(device):
    return torch.nn.Sequential(
        ME.MinkowskiConvolution(3, 8, 3, dimension=3),
        ME.MinkowskiConvolution(8, 8, 2, 2, dimension=3),
        ME.MinkowskiConvolutionTranspose(8, 2, 2, 2, dimension=3),
    ).to(device)


class Allocator:
    """Watches PyTorch's, under every manager that is made during a test."""

    def __init__(self, device, monkeypatch):
        gpu = device.type == "cuda"
        self.live = {}
        self.before = lambda: None
        self.inner = _memory.GpuMemory(device) if gpu else _memory.HostMemory()
        stream = _context._stream_getter(0) if gpu else None
        context = _native.context_create(device, 0 if gpu else -1, 0, stream, self.allocate, self.free)
        monkeypatch.setattr("voxconv.minkowski._store.context_for", lambda *_: context)

    def allocate(self, size, stream):
        self.before()
        address = self.inner.allocate(size, stream)
        self.live[address] = size
        return address

    def free(self, address, stream):
        del self.live[address]
        self.inner.free(address, stream)

    def live_bytes(self):
        return sum(self.live.values())


@pytest.fixture
def allocator(device, monkeypatch):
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


def test_work_runs_on_the_current_stream(gpu):
    model, x = network(gpu), random_tensor(gpu)
    expected = model(x).F
    late = torch.zeros_like(x.F)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        late.copy_(x.F)
        out = model(
            ME.SparseTensor(
                late, coordinate_map_key=x.coordinate_map_key, coordinate_manager=x.coordinate_manager
            )
        )
        assert torch.equal(out.F, expected)


def test_a_block_freed_on_another_stream_waits_for_it_without_joining_a_capture(gpu):
    memory, own, other = _memory.GpuMemory(gpu), torch.cuda.Stream(), torch.cuda.Stream()
    size, values = 3 << 20, torch.zeros(4, device=gpu)
    values.add_(1)
    block = memory.allocate(size, own.cuda_stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=own, capture_error_mode="relaxed"):
        values.add_(1)
        with torch.cuda.stream(other):
            torch.cuda._sleep(2_000_000_000)
        memory.free(block, other.cuda_stream)
    graph.replay()
    early = memory.allocate(size, own.cuda_stream)
    assert early != block
    torch.cuda.synchronize()
    held = torch.cuda.memory_allocated()
    late = memory.allocate(size, own.cuda_stream)
    assert torch.cuda.memory_allocated() == held
    assert values.tolist() == [2] * 4
    for address in (early, late):
        memory.free(address, own.cuda_stream)


def test_a_block_freed_on_another_stream_goes_back_when_idle_or_needed(gpu):
    memory, own, other = _memory.GpuMemory(gpu), torch.cuda.Stream().cuda_stream, torch.cuda.Stream()
    gc.collect()
    torch.cuda.synchronize()
    before = torch.cuda.memory_allocated()
    memory.free(memory.allocate(1 << 20, own), other.cuda_stream)
    assert torch.cuda.memory_allocated() == before

    block = memory.allocate(1 << 20, own)
    with torch.cuda.stream(other):
        torch.cuda._sleep(2_000_000_000)
    memory.free(block, other.cuda_stream)
    assert torch.cuda.memory_allocated() > before
    with pytest.raises(torch.cuda.OutOfMemoryError):
        memory.allocate(1 << 40, own)
    assert torch.cuda.memory_allocated() == before


def test_running_out_of_memory_waits_for_a_block_freed_on_another_stream(gpu):
    memory, own, other = _memory.GpuMemory(gpu), torch.cuda.Stream().cuda_stream, torch.cuda.Stream()
    block, allocate = memory.allocate(1 << 20, own), memory._allocate
    gc.collect()
    full = torch.cuda.memory_allocated()

    # PyTorch's own failure may wait for the device, which would hide a missing wait.
    def allocate_if_freed(size, stream):
        if torch.cuda.memory_allocated() >= full:
            raise torch.cuda.OutOfMemoryError
        assert other.query()
        return allocate(size, stream)

    memory._allocate = allocate_if_freed
    with torch.cuda.stream(other):
        torch.cuda._sleep(2_000_000_000)
    memory.free(block, other.cuda_stream)
    assert not other.query()
    again = memory.allocate(1 << 20, own)
    assert torch.cuda.memory_allocated() == full
    memory.free(again, own)


def made_on_another_stream(gpu):
    """A tensor whose maps go back on the default stream, where the context is left."""
    with torch.cuda.stream(torch.cuda.Stream()):
        x = random_tensor(gpu)
    random_tensor(gpu)
    torch.cuda.synchronize()
    return x


def test_maps_can_be_dropped_during_the_callers_capture(gpu):
    manager, values = made_on_another_stream(gpu).coordinate_manager, torch.zeros(4, device=gpu)
    values.add_(1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        values.add_(1)
        before = torch.cuda.memory_allocated()
        del manager
        assert torch.cuda.memory_allocated() < before
    graph.replay()
    assert values.tolist() == [2] * 4


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_drops_its_parents_maps_quietly(gpu):
    model, held = network(gpu), [made_on_another_stream(gpu)]
    expected = model(held[0]).F.tolist()

    def drop():
        sys.unraisablehook = lambda _: os._exit(1)
        manager = weakref.ref(held.pop().coordinate_manager)
        assert manager() is None

    child = multiprocessing.get_context("fork").Process(target=drop, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert model(held[0]).F.tolist() == expected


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
