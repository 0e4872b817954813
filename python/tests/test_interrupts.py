"""Ctrl-C after any line comes out, leaves nothing of voxconv's installed, and the next call is right."""

import builtins
import sys
from functools import cache, partial
from pathlib import Path

import pytest
import site_models
import torch
from clouds import random_tensor
from export_models import conv, up
from interrupts import interrupt, places_in
from torch import nn
from torch.utils import _python_dispatch

import voxconv
import voxconv.minkowski as ME
from voxconv._core.deferred import TAPES
from voxconv._export._unseen import TRACING
from voxconv.minkowski.utils.summary import minkowski_summary_string


@pytest.fixture(autouse=True)
def _after_torch_compile():
    """It gives each later module a callback, in which Ctrl-C would be lost."""
    torch.compile(torch.sin, backend="eager")(torch.ones(1))


def installed(model):
    parts = getattr(model, "_voxconv_parts", None)
    return {
        "builtins": (builtins.len, builtins.min),
        "methods": [dict(vars(kind)) for kind in (torch._C.ScriptFunction, torch._C.ScriptMethod)],
        "indexing": (torch.Tensor.__getitem__, torch.Tensor.__setitem__),
        "profile": sys.getprofile(),
        "function modes": (torch._C._len_torch_function_stack(), torch._C._is_torch_function_enabled()),
        "dispatch modes": (
            torch._C._len_torch_dispatch_stack(),
            getattr(_python_dispatch, "_is_in_torch_dispatch_mode", None),
        ),
        "autograd": (torch.is_grad_enabled(), torch.is_inference_mode_enabled()),
        "saved tensor hooks": torch._C._autograd._saved_tensors_hooks_is_enabled(),
        "compiler": getattr(torch._dynamo.eval_frame, "_stance", None),
        "tapes": dict(TAPES),
        "locks": (TRACING._is_owned(), bool(parts) and parts._lock._is_owned()),
        "modules": [
            (m.training, "forward" in vars(m), len(m._forward_hooks), len(m._forward_pre_hooks))
            for m in model.modules()
        ],
    }


def assert_survives(make, run, chosen=lambda code: True):
    """Interrupts `run(make())` at each place. Returns the last model, after one more run."""
    expected = run(make())
    places = places_in(partial(run, make()), chosen)
    reached = 0
    for place in places:
        model = make()
        before = installed(model)
        reached += interrupt(partial(run, model), place)
        assert installed(model) == before, place
        assert torch.allclose(run(model), expected, atol=1e-5), place
    assert reached > 0.9 * len(places) > 50
    return model


def changes_things(code):
    """A trace passes thousands of places. These are in the files that install or remove something."""
    ours = ("undo", "observed", "_unseen", "_trace", "_watch", "_part", "_parts")
    others = ("contextlib", "overrides", "_python_dispatch", "hooks", "grad_mode", "decorators")
    return code.co_filename.endswith(tuple(f"/{name}.py" for name in ours + others))


def small():
    torch.manual_seed(0)
    return nn.Sequential(conv(2, 2), ME.MinkowskiBatchNorm(4), up())


@cache
def cloud():
    x = random_tensor("cpu", 4, rows=30)
    return x.F.detach(), x.C


def infer(model):
    y = model(ME.SparseTensor(*cloud()))
    return getattr(y, "F", y)


def gradient(model, features):
    return torch.autograd.grad(features.square().sum(), next(model.parameters()))[0]


def after_calls(calls, model, run=infer):
    model = voxconv.compile(model)
    for _ in range(calls):
        run(model)
    return model


def frozen(model):
    return model.eval().requires_grad_(False)


def test_eager_layers_on_points():
    features, coordinates = cloud()

    def run(model):
        field = ME.TensorField(features, coordinates * torch.tensor([1, 0.5, 0.5, 0.5]))
        return gradient(model, model(field.sparse()).slice(field).F)

    assert_survives(small, run)


@pytest.mark.parametrize("name", site_models.FRONT_ENDS)
def test_the_other_front_ends(name):
    front = site_models.FRONT_ENDS[name]
    model, x = site_models.UNet(front), site_models.cloud(front, "cpu", rows=40, repeats=4)
    features, rows = front.features(x), front.rows(x)
    assert_survives(
        lambda: model, lambda _: gradient(model, front.features(model(front.tensor(features, rows.clone()))))
    )


@pytest.mark.parametrize("calls", [0, 1])
def test_compiled_training(calls):
    model = assert_survives(lambda: after_calls(calls, small()), lambda model: gradient(model, infer(model)))
    assert voxconv.explain(model) == {"": "fused"}


def test_compiled_training_at_every_call():
    """Also a line's later calls, and later passes through it."""
    unit = nn.Sequential(conv(), ME.MinkowskiBatchNorm(4), ME.MinkowskiReLU(inplace=True))
    model, x = voxconv.compile(unit), random_tensor("cpu", 4)
    model(x)
    for place in range(1, 10**4):
        calls = []

        def interrupt(frame, event, _, calls=calls, place=place):
            if event in ("call", "c_return") and "_training" in Path(frame.f_code.co_filename).parts:
                calls.append(event)
                if len(calls) == place:
                    raise KeyboardInterrupt

        sys.setprofile(interrupt)
        try:
            model(x)
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
        assert not TAPES and not torch._C._len_torch_function_stack(), place
        assert torch._C._is_torch_function_enabled(), place
        if len(calls) < place:
            break
    assert 50 < place < 9999


@pytest.mark.parametrize("calls", [0, 1])
def test_compiled_inference_while_it_makes_its_plan(calls):
    def make():
        return after_calls(calls, frozen(small()))

    model = assert_survives(make, infer, changes_things)
    infer(model)
    assert voxconv.explain(model) == {"": "planned"}


def in_inference_mode(run):
    def wrapped(model):
        with torch._C._InferenceMode(True):  # The public context can itself be cut short.
            return run(model)

    return wrapped


@pytest.mark.parametrize("name", site_models.FRONT_ENDS)
def test_layers_in_inference_mode(name):
    front = site_models.FRONT_ENDS[name]
    model = site_models.UNet(front).eval()
    run = in_inference_mode(lambda _: front.features(model(site_models.cloud(front, "cpu", rows=40))))
    assert_survives(lambda: model, run)


def test_the_first_run_of_a_plan():
    def sets_it_up(code):
        return code.co_filename.endswith(("/_frames.py", "/grad_mode.py", "/undo.py"))

    run = in_inference_mode(infer)
    model = assert_survives(lambda: after_calls(2, small().eval(), run), run, sets_it_up)
    assert voxconv.explain(model) == {"": "planned"}


def test_a_plan():
    model = after_calls(3, frozen(small()))
    assert_survives(lambda: model, infer)
    assert voxconv.explain(model) == {"": "planned"}


class Sorting(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(*(small() for _ in range(4)))

    def forward(self, x):
        return self.backbone(x).F.sort(0).values


def test_a_plan_for_part_of_a_model():
    model = after_calls(5, frozen(Sorting()))
    assert_survives(lambda: model, infer)
    assert voxconv.explain(model)["backbone"] == "planned"


def test_export(tmp_path):
    path = tmp_path / "model.safetensors"

    def run(model):
        voxconv.export(model, ME.SparseTensor(*cloud()), path, voxel_size=1, features=list("abcd"))
        assert list(tmp_path.iterdir()) == [path]
        return torch.tensor(list(path.read_bytes()), dtype=torch.float32)

    assert_survives(small, run, changes_things)


def test_a_summary():
    def run(model):
        _, counts = minkowski_summary_string(model, ME.SparseTensor(*cloud()))
        return torch.tensor(counts)

    assert_survives(small, run)
