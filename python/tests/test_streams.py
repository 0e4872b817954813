"""Other streams than the default one, and CUDA graphs."""

import ctypes
import multiprocessing
import os
import sys
import weakref
from contextlib import contextmanager

import pytest
import torch
from clouds import random_tensor
from watching import Allocator, network

import voxconv
import voxconv.minkowski as ME

SECOND = 2_000_000_000  # in the GPU's cycles, about


def same_tensor(gpu, rows=60):
    """The same rows and features every time, in a new manager."""
    torch.manual_seed(1)
    return random_tensor(gpu, rows=rows, seed=1)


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


@contextmanager
def external_stream():
    """A stream of the driver's own, which is destroyed on the way out."""
    driver, handle, non_blocking = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), 1
    assert driver.cuStreamCreate(ctypes.byref(handle), non_blocking) == 0
    stream = torch.cuda.ExternalStream(handle.value)
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        yield stream
    assert driver.cuStreamDestroy_v2(handle) == 0


@pytest.mark.parametrize("memory", list(ME.GPUMemoryAllocatorType))
@pytest.mark.parametrize("then", ["layer", "release", "failure"])
def test_a_stream_may_be_destroyed_after_a_layer(gpu, memory, then):
    ME.set_gpu_allocator(memory)
    model = network(gpu).requires_grad_(False)
    expected = model(same_tensor(gpu)).F.tolist()
    before = torch.cuda.memory_allocated()
    for _ in range(3):
        with external_stream() as stream:
            x = same_tensor(gpu)
            assert model(x).F.tolist() == expected
            if then == "failure":
                with pytest.raises(RuntimeError, match="batch"):
                    ME.SparseTensor(torch.ones(1, 1), torch.tensor([[-1, 0]]).int(), device=gpu)
            stream.synchronize()
        if then == "release":
            x = None
        else:
            assert model(x).F.tolist() == expected
        assert model(same_tensor(gpu)).F.tolist() == expected
    x = None
    assert torch.cuda.memory_allocated() <= before


def test_work_follows_that_of_a_stream_destroyed_while_busy(gpu):
    layer = ME.MinkowskiConvolution(3, 8, 3, dimension=3).to(gpu).requires_grad_(False)
    expected, x = layer(same_tensor(gpu)).F.tolist(), same_tensor(gpu)
    with external_stream():
        layer(random_tensor(gpu, seed=2))  # so that the next call finds its memory cached
        torch.cuda._sleep(SECOND // 2)
        layer(x)  # builds the map, late
    assert layer(x).F.tolist() == expected


def keep_busy(x):
    """Leaves the context behind a second of other work, on a new stream, which it returns."""
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(SECOND)
        x.coordinate_manager.get_coordinates(x.coordinate_map_key)
    return stream


def test_a_map_goes_back_only_when_the_stream_that_used_it_last_is_done(gpu, monkeypatch):
    allocator = Allocator(gpu, monkeypatch)
    x = random_tensor(gpu)
    held = allocator.live_bytes()
    stream = keep_busy(x)
    del x
    assert allocator.live_bytes() == held > 0
    assert not stream.query()
    with torch.cuda.stream(stream):
        random_tensor(gpu)  # waits
    assert allocator.live_bytes() == 0


def test_a_map_goes_back_when_its_own_stream_is_ordered_after_the_last_use(gpu, monkeypatch):
    allocator = Allocator(gpu, monkeypatch)
    other = random_tensor(gpu)
    held = allocator.live_bytes()
    stream = keep_busy(random_tensor(gpu))
    assert allocator.live_bytes() > held
    assert other.C.shape == (len(other), 4)
    assert allocator.live_bytes() == held
    assert not stream.query()
    assert not torch.cuda.current_stream().query()


def test_running_out_of_memory_waits_for_a_map_that_another_stream_uses(gpu, monkeypatch):
    allocator = Allocator(gpu, monkeypatch)
    layer, x = ME.MinkowskiSumPooling(3, dimension=3), same_tensor(gpu)
    expected = layer(same_tensor(gpu)).F.tolist()
    doomed = [random_tensor(gpu)]
    stream, full = keep_busy(doomed[0]), set(allocator.live)
    doomed.clear()

    def refuse_while_full():
        if full and full <= set(allocator.live):
            raise torch.cuda.OutOfMemoryError
        assert not full or stream.query()
        full.clear()

    allocator.before = refuse_while_full
    assert not stream.query()
    with torch.cuda.stream(stream):
        assert layer(x).F.tolist() == expected
    assert not full


def two_layers(gpu):
    layers = [ME.MinkowskiConvolution(3, 3, 3, dimension=3) for _ in range(2)]
    return torch.nn.Sequential(*layers).to(gpu).requires_grad_(False)


def on_a_field(gpu):
    x = same_tensor(gpu)
    field = ME.TensorField(x.F.detach(), x.C.float(), coordinate_manager=x.coordinate_manager)
    return lambda: x.slice(field).F


def on_voxels(use):
    def prepare(gpu):
        x, model = same_tensor(gpu), two_layers(gpu)
        return lambda: use(model, x)

    return prepare


FIRST_USES = {
    "kernel map": on_voxels(lambda model, x: model(x).F),
    "batch map": on_voxels(lambda _, x: x._rows.batch_map.read()),
    "coordinates": on_voxels(lambda _, x: x.C),
    "unique_index": on_voxels(lambda _, x: x.unique_index),
    "inverse_mapping": on_voxels(lambda _, x: x.inverse_mapping),
    "points": on_a_field,
}


@pytest.mark.parametrize("name", FIRST_USES)
def test_what_a_graph_makes_first_is_made_again_outside_and_in_another(gpu, name):
    expected, use = FIRST_USES[name](gpu)().tolist(), FIRST_USES[name](gpu)
    graphs, results = [torch.cuda.CUDAGraph() for _ in range(2)], []
    for graph in graphs:
        with torch.cuda.graph(graph):
            results.append(use())
    assert use().tolist() == expected  # before either graph has run
    for graph, result in reversed(list(zip(graphs, results, strict=True))):
        graph.replay()
        assert result.tolist() == expected


def test_a_graph_builds_a_map_once_for_all_its_layers(gpu):
    def launches(run):
        before = voxconv.diagnostics(gpu).launches
        run()
        return voxconv.diagnostics(gpu).launches - before

    eager, captured = (FIRST_USES["kernel map"](gpu) for _ in range(2))
    once, warm = launches(eager), launches(eager)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        assert launches(captured) - launches(captured) == once - warm > 0


def test_training_works_in_and_after_a_graph_that_built_its_maps(gpu):
    model = two_layers(gpu).requires_grad_()

    def gradient(x):
        return torch.autograd.grad(model(x).F.square().sum(), model[0].kernel)[0]

    with torch.cuda.stream(torch.cuda.Stream()):
        expected = gradient(same_tensor(gpu)).tolist()
    x, graph = same_tensor(gpu).detach(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = gradient(x)
    assert gradient(x).tolist() == expected
    graph.replay()
    assert captured.tolist() == expected


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
@pytest.mark.parametrize("rows", [0, 100])
def test_new_coordinates_are_refused_in_a_graph_and_work_after_it(gpu, rows):
    model, x = network(gpu).requires_grad_(False), same_tensor(gpu, rows)
    expected = model(same_tensor(gpu, rows)).F.tolist()
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(RuntimeError, match="before the capture"):
        model(x)
    assert model(x).F.tolist() == expected
