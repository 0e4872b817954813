"""Ctrl-C and other signals during training. A handler runs in the next Python code, and its exception is lost
if that code is a finaliser, a weak reference's callback or an allocator's."""

import ctypes
import gc
import random
import signal
import sys
import time

import pytest
import torch
from clouds import random_tensor
from watching import network

import voxconv.minkowski as ME


def training_step(device):
    """Makes and drops every kind of set and map."""
    model = network(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    example = random_tensor(device, rows=10_000, span=50)
    features, points = example.F.detach(), example.C.float()
    grow = ME.MinkowskiGenerativeConvolutionTranspose(2, 2, 1, dimension=3).to(device)
    # Not in the step: once torch.compile has run, PyTorch has a callback for each module that is dropped.
    prune, pool = ME.MinkowskiPruning(), ME.MinkowskiGlobalAvgPooling()

    def step():
        optimizer.zero_grad()
        field = ME.TensorField(features, points)
        y = grow(model(field.sparse()))
        kept = prune(y, y.F[:, 0] > 0)
        loss = (kept + y).slice(field).F.square().mean() + pool(kept).F.mean()
        loss.backward()
        optimizer.step()

    step()
    return step


class HeapInfo(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_size_t) for name in ("a", "b", "c", "d", "mapped", "e", "f", "used", "g", "h")
    ]


def bytes_in_use(device):
    gc.collect()
    if device.type == "cuda":
        torch.cuda.synchronize()
        return torch.cuda.memory_allocated()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = HeapInfo
    heap = mallinfo2()
    return heap.used + heap.mapped


def interrupted(step, after):
    """Whether the handler's exception came out of the step in which it was raised."""
    fired = []

    def leave(*_):
        fired.append(True)
        sys.exit(3)

    before = signal.signal(signal.SIGALRM, leave)
    try:
        signal.setitimer(signal.ITIMER_REAL, after)
        while not fired:
            step()
    except SystemExit as stop:
        return stop.code == 3
    finally:
        signal.signal(signal.SIGALRM, before)
        torch.set_grad_enabled(True)  # The optimiser may have been cut off while it had them off.
    return False


@pytest.mark.parametrize("shared", [False, True])
def test_a_handlers_exception_reaches_the_caller_and_nothing_leaks(device, shared):
    if shared:
        ME.set_sparse_tensor_operation_mode(ME.SparseTensorOperationMode.SHARE_COORDINATE_MANAGER)
    step = training_step(device)
    start = time.perf_counter()
    step()
    seconds, moments = time.perf_counter() - start, random.Random(0)

    def lost(tries):
        # On Python 3.14 a signal in PyTorch's optimiser can leave torch functions off. This restores them.
        with torch._C._EnableTorchFunction():
            count = sum(not interrupted(step, moments.uniform(1e-4, seconds)) for _ in range(tries))
        step()
        return count

    while gc.collect():  # Other tests' garbage may have finalisers, and those may leave more.
        pass
    assert lost(10) == 0
    before = bytes_in_use(device)
    assert lost(50) == 0
    # The heap also holds Python's and PyTorch's odds and ends. One set's rows take 160 KB.
    assert bytes_in_use(device) - before <= (0 if device.type == "cuda" else 1 << 17)


def test_dropping_tensors_and_maps_runs_no_python_code(device):
    field = ME.TensorField(torch.ones(50, 3), torch.rand(50, 4).mul(9).floor(), device=device)
    grow = ME.MinkowskiGenerativeConvolutionTranspose(2, 2, 3, dimension=3).to(device)
    held = [grow(network(device)(field.sparse())) for _ in range(2)]
    held += [held[1].slice(field), field]
    del field
    ran = []
    gc.collect()
    sys.setprofile(lambda frame, event, _: event == "call" and ran.append(frame.f_code))
    try:
        del held[1], held[:]
    finally:
        sys.setprofile(None)
    assert not ran
