"""Two ranks against one process on the joined batch. On CUDA, both ranks use GPU 0."""

import os
import subprocess
import sys

import pytest
import ranks
import site_models
import torch
from clouds import random_tensor
from torch import nn
from torch.testing import assert_close
from torchrun import TORCHRUN

import voxconv.minkowski as ME


def launch(device, folder):
    command = [sys.executable, *TORCHRUN, ranks.__file__, str(device), str(folder)]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, env=environment) as launcher:
        try:
            status = launcher.wait(timeout=300)
        finally:
            launcher.terminate()  # It passes this signal on to the ranks.
    return None if status else [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.fixture(scope="module")
def launches():
    return {}


@pytest.fixture
def results(device, launches, tmp_path):
    """What each rank saved. One launch for each device serves all tests."""
    if device not in launches:
        launches[device] = None
        launches[device] = launch(device, tmp_path)
    assert launches[device], "torchrun failed"
    return launches[device]


def joined(results, case, name):
    return torch.cat([rank[case][name] for rank in results])


def assert_same(actual, expected):
    assert_close(actual, expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("split", ranks.SPLITS)
@pytest.mark.parametrize("case", ["network", "unused", "synced and compiled"])
def test_unet_has_the_gradients_of_the_joined_batch(results, device, case, split):
    model = ranks.network(device) if case != "unused" else ranks.Logits(ranks.network(device)).to(device)
    expected = ranks.steps(model, ranks.SPLITS[split], [0, 1], device)
    for name in ("out", "grad_in"):
        assert_same(joined(results, (case, split), name), expected[name])
    for rank in results:
        for name in ("gradients", "buffers"):
            assert_same(rank[case, split][name], expected[name])


@pytest.mark.parametrize("split", ranks.SPLITS)
def test_a_compiled_model_trains_as_the_plain_one(results, split):
    for rank in results:
        assert_same(rank["compiled", split], rank["local", split])


def test_with_no_rows_on_any_rank_every_gradient_is_zero(results, device):
    fresh = ranks.network(device)
    for rank in results:
        seen = rank["network", "none"]
        zeros = {name: torch.zeros_like(parameter) for name, parameter in fresh.named_parameters()}
        assert_close(seen["gradients"], zeros, rtol=0, atol=0)
        assert_close(seen["buffers"], dict(fresh.named_buffers()), rtol=0, atol=0)


@pytest.mark.parametrize("split", ranks.SPLITS)
@pytest.mark.parametrize("kind", ranks.NORMS)
def test_norm_is_that_of_the_joined_batch(results, device, kind, split):
    norm = ME.MinkowskiBatchNorm(3, **ranks.NORMS[kind]).to(device, torch.float64)
    expected = ranks.steps(norm, ranks.SPLITS[split], [0, 1], device)
    first, second = (rank[kind, split] for rank in results)
    for name in ("out", "grad_in"):
        assert_same(joined(results, (kind, split), name), expected[name])
    sums = {name: grad + second["gradients"][name] for name, grad in first["gradients"].items()}
    assert_same(sums, expected["gradients"])
    assert_same(first["buffers"], expected["buffers"])
    assert_close(first["buffers"], second["buffers"], rtol=0, atol=0)


@pytest.mark.parametrize("split", ranks.SPLITS)
@pytest.mark.parametrize("kind", ranks.NORMS)
def test_second_derivatives_are_those_of_the_joined_batch(results, device, kind, split):
    norm = ME.MinkowskiBatchNorm(3, **ranks.NORMS[kind]).to(device, torch.float64)
    expected, case = ranks.penalty(norm, ranks.SPLITS[split], [0, 1], device), ("penalty", kind, split)
    for name in ("first", "grad_in"):
        assert_same(joined(results, case, name), expected[name])
    shares = zip(*(rank[case]["gradients"] for rank in results), strict=True)
    assert_same([first + second for first, second in shares], expected["gradients"])


@pytest.mark.parametrize(("dtype", "offset"), ranks.TYPES)
def test_narrow_types_keep_their_precision_far_from_zero(results, device, dtype, offset):
    x, grad = ranks.batch(ranks.SPLITS["uneven"], [0, 1], device, dtype, offset)
    exact = x.F.detach().double().requires_grad_()
    out = nn.functional.batch_norm(exact, None, None, training=True)
    out.backward(grad[:, :3].double())
    # A rounding of the result, and one of the mean in fp32.
    bounds = {"rtol": torch.finfo(dtype).eps, "atol": torch.finfo(torch.float32).eps * (offset + 8)}
    for name, expected in (("out", out), ("grad_in", exact.grad)):
        actual = joined(results, ("type", str(dtype)), name)
        assert actual.dtype == dtype
        assert_close(actual.double(), expected, **bounds)


def test_a_group_of_one_and_eval_mode_stay_local(results, device):
    for case, rank in (("alone", 0), ("alone", 1), ("eval", 0)):
        norm = ME.MinkowskiBatchNorm(3).to(device, torch.float64).train(case != "eval")
        assert_same(results[rank][case], ranks.steps(norm, ranks.SPLITS["uneven"], [rank], device))


def test_conversion_keeps_tensors_keys_and_modes(device):
    shared = ME.MinkowskiBatchNorm(3, eps=0.5, momentum=0.3)
    bare = ME.MinkowskiBatchNorm(3, affine=False, track_running_stats=False)
    model = nn.Sequential(shared, nn.Sequential(bare, ME.MinkowskiReLU()), shared).to(device)
    x = random_tensor(device)
    model(x)
    shared.eval()
    expected, before = model(x).F, model.state_dict(keep_vars=True)
    assert ME.MinkowskiSyncBatchNorm.convert_sync_batchnorm(model) is model
    norms = model[0], model[1][0], model[2]
    assert all(type(norm) is ME.MinkowskiSyncBatchNorm for norm in norms)
    assert [(norm.training, norm.bn.momentum) for norm in norms] == [(False, 0.3), (True, 0.1), (False, 0.3)]
    after = model.state_dict(keep_vars=True)
    assert list(after) == list(before)
    assert all(after[key] is before[key] for key in before)
    assert_close(model(x).F, expected)


@pytest.mark.parametrize("split", ranks.SPLITS)
@pytest.mark.parametrize("kind", ranks.NORMS)
def test_forward_mode_has_the_tangent_of_the_joined_batch(results, device, kind, split):
    norm = ME.MinkowskiBatchNorm(3, **ranks.NORMS[kind]).to(device, torch.float64)
    expected = ranks.tangent(norm, ranks.SPLITS[split], [0, 1], device)
    for name in ("out", "tangent"):
        assert_same(joined(results, ("tangent", kind, split), name), expected[name])
    assert_same(results[0]["tangent", kind, split]["buffers"], expected["buffers"])


def test_torch_func_is_refused_on_several_ranks(results):
    assert all("torch.func cannot" in rank["func"] for rank in results)


@pytest.mark.parametrize("name", site_models.FRONT_ENDS)
def test_the_other_front_ends_average_their_gradients(results, device, name):
    alone = [ranks.site_gradients(name, rank, device) for rank in range(2)]
    for rank in results:
        assert_same(rank["sites", name], [(first + second) / 2 for first, second in zip(*alone, strict=True)])
