"""Steps that tracing does not see by itself, and the run in the C runtime that precedes writing."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from clouds import random_tensor, with_features
from conftest import needs_torchscript
from export_models import Net, autocast, check, conv, on_features, refuse, run_in_c, with_statistics
from networks import MinkUNet
from torch import nn

import voxconv
import voxconv.minkowski as ME
from voxconv._core.graph import RULES

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")


def swish(features):
    return features * torch.sigmoid(2 * features)


def doubled_in_place(features):
    return features.mul_(2)


def squashed(features):
    return features.lgamma()


def factor(features) -> float:
    return 2.0 if features.size(0) > 1000000 else 1.0


@needs_torchscript
@pytest.mark.parametrize("function", [swish, doubled_in_place])
def test_a_scripted_function_is_exported(device, tmp_path, function):
    check(nn.Sequential(conv(), on_features(torch.jit.script(function))), device, tmp_path)


@needs_torchscript
def test_what_a_scripted_function_does_is_judged_as_in_python(tmp_path):
    x, scripted = random_tensor("cpu", 4), torch.jit.script(factor)
    refuse(on_features(torch.jit.script(squashed)), x, tmp_path, r"lgamma\(\)")
    refuse(on_features(lambda f: f * scripted(f)), x, tmp_path, "branches on a count of rows")


@needs_torchscript
@pytest.mark.parametrize("inplace", [False, True])
def test_torchscript_with_no_source_is_refused(device, tmp_path, inplace):
    model = on_features(lambda f, a: f + a(f.clone()), torch.jit.script(nn.ReLU(inplace)))
    refuse(model, random_tensor(device, 4), tmp_path, "module 'parts.0'.*TorchScript")
    unit = torch.jit.CompilationUnit("def large(f):\n    return f.size(0) > 1000000\n")
    refuse(Net(lambda x: -x if unit.large(x.F) else x), random_tensor(device, 4), tmp_path, "TorchScript")


@pytest.mark.parametrize("part", [slice(None), 1])
def test_a_compiled_model_gives_the_same_output(tmp_path, part):
    model, x = nn.Sequential(conv(), on_features(swish), conv()), random_tensor("cpu", 4)
    voxconv.export(model, x, tmp_path / "plain", voxel_size=1)
    compiled = torch.compile(model[part], backend="eager")
    whole = nn.Sequential(model[0], compiled, model[2]) if part == 1 else compiled
    voxconv.export(whole, x, tmp_path / "compiled", voxel_size=1)
    found, expected = (run_in_c(tmp_path / name, x.device, x.C[:, 1:], x.F) for name in ("compiled", "plain"))
    assert torch.equal(found, expected)


def test_a_compiled_function_is_exported_and_stays_compiled(tmp_path):
    calls = []
    compiled = torch.compile(swish, backend=lambda graph, _: lambda *args: calls.append(1) or graph(*args))
    check(on_features(compiled), torch.device("cpu"), tmp_path)
    calls.clear()
    compiled(torch.ones(3, 4))
    assert calls


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (lambda f: f[torch.zeros(1, dtype=torch.long)], "__getitem__"),
        (lambda f: f[f[:, 0].argsort()], "__getitem__"),
        (lambda f: f[0], "__getitem__"),
        (lambda f: f.__setitem__(torch.zeros(1, dtype=torch.long), 1) or f, "__setitem__"),
    ],
)
def test_indexing_is_seen(device, tmp_path, step, name):
    refuse(on_features(lambda f: f + step(f)), random_tensor(device, 4), tmp_path, name)


def in_another_thread(step):
    """No mode reaches there."""

    def run(features):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(step, features.data).result()
        return features

    return on_features(run)


UNSEEN = {
    "scale": lambda f: f.mul_(1.01),
    "one channel": lambda f: f[:, 2].add_(0.01),
    "one row": lambda f: f[-1].zero_(),
    "identity on the example": lambda f: f.relu_(),
    "across batch items": lambda f: f.sub_(f.mean(0)),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("name", UNSEEN)
def test_the_run_finds_a_step_that_the_trace_missed(device, tmp_path, name, dtype):
    x = random_tensor(device, 4)
    model = nn.Sequential(in_another_thread(UNSEEN[name]), conv()).to(device)
    refuse(model, with_features(x, torch.ones_like(x.F)), tmp_path, "the file differs", dtype=dtype)


def test_the_run_finds_a_wrong_translation(tmp_path, monkeypatch):
    monkeypatch.setitem(RULES, F.silu, RULES[F.relu])
    model = with_statistics(
        nn.Sequential(MinkUNet(4, 4, layers=(1,) * 8, planes=(8,) * 8), ME.MinkowskiSiLU())
    )
    refuse(model, random_tensor("cpu", 4), tmp_path, "the file differs")


def deep(layers):
    blocks = [(conv(channels=(4, 4)), ME.MinkowskiInstanceNorm(4), ME.MinkowskiELU()) for _ in range(layers)]
    return nn.Sequential(*(layer for block in blocks for layer in block))


ROUNDED = {
    "cancellation": lambda: nn.Sequential(conv(), on_features(lambda f: f + 1e4 - 1e4)),
    "deep": lambda: deep(60),
    "ties": lambda: nn.Sequential(ME.MinkowskiReLU(), ME.MinkowskiMaxPooling(3, 2, dimension=3)),
    "norm of few voxels": lambda: nn.Sequential(conv(4, 4), conv(4, 4), conv(4, 4), conv(4, 4), deep(2)),
    "half inside": lambda: nn.Sequential(conv(), on_features(lambda f: (f.bfloat16() * 3).float()), conv()),
    "zeros": lambda: on_features(lambda f: f * 0),
}


@pytest.mark.parametrize("name", ROUNDED)
def test_rounding_is_no_difference(device, tmp_path, name):
    voxconv.export(ROUNDED[name]().to(device), random_tensor(device, 4), tmp_path / "model", voxel_size=1)
    assert (tmp_path / "model").exists()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_network_in_16_bits_is_exported(device, tmp_path, dtype):
    model = with_statistics(MinkUNet(4, 7, layers=(2,) * 8, planes=(8,) * 8)).to(device)
    x = random_tensor(device, 4)
    voxconv.export(model, x, tmp_path / "narrowed", voxel_size=1, dtype=dtype)
    with autocast(device, dtype):
        voxconv.export(model, x, tmp_path / "autocast", voxel_size=1, dtype=dtype)
    assert (tmp_path / "narrowed").read_bytes() == (tmp_path / "autocast").read_bytes()


def test_weights_that_16_bits_would_lose_are_refused(tmp_path):
    layer = ME.MinkowskiConvolution(4, 4, 3, dimension=3)
    layer.kernel.data *= 1e-8
    model = Net(lambda x, a: a(x) * 1e8, layer)
    refuse(
        model, random_tensor("cpu", 4), tmp_path, "float16 change its output.* by 100%", dtype=torch.float16
    )


def test_the_check_leaves_the_random_state_alone(tmp_path):
    model, x = conv(), random_tensor("cpu", 4)
    state = torch.get_rng_state()
    voxconv.export(model, x, tmp_path / "model", voxel_size=1)
    assert torch.equal(torch.get_rng_state(), state)
