"""voxconv.compile() gives what the model gives, through plans wherever that is safe."""

import array
import copy
import gc
import inspect
import io
import multiprocessing
import os
import random
import re
import sys
import weakref
from collections import OrderedDict, defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
from clouds import random_field, random_tensor, with_features
from export_models import Net, autocast, conv, leaves_in, on_features, up, with_statistics
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import voxconv
import voxconv.minkowski as ME

PLANNED = {"": "planned"}
prune = ME.MinkowskiPruning()


def block(first):
    return nn.Sequential(first, ME.MinkowskiBatchNorm(4), ME.MinkowskiReLU(), conv(), conv())


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.fine, self.coarse, self.back = block(conv()), block(conv(2, 2)), block(up())

    def forward(self, x, factor=1.0):
        skip = self.fine(x)
        return (self.back(self.coarse(skip)) + skip) * factor


def grow():
    return conv(2, 2, ME.MinkowskiGenerativeConvolutionTranspose)


def assert_equal(found, expected, error=1e-5):
    assert type(found) is type(expected)
    for one, other in zip(leaves_in(found), leaves_in(expected), strict=True):
        assert type(one) is type(other)
        if hasattr(one, "F"):
            assert torch.equal(one.C, other.C)
            assert one.tensor_stride == other.tensor_stride
            one, other = one.F, other.F
        scale = float(other.detach().double().nan_to_num().abs().max()) if other.numel() else 0
        torch.testing.assert_close(one, other, rtol=0, atol=error * scale, equal_nan=True)


def agree(compiled, model, make, *args, calls=1, error=1e-5):
    """Each gets its own copy of the input. Returns how the last call ran."""
    with torch.no_grad():
        for _ in range(calls):
            assert_equal(compiled(make(), *args), model(make(), *args), error)
    return voxconv.explain(compiled)


def cloud(device="cpu", make=random_tensor, **layout):
    def made():
        torch.manual_seed(1)
        return make(device, 4, **layout)

    return made


def warm(model, make, *args):
    model = with_statistics(model).to(make().device).eval()
    compiled = voxconv.compile(model)
    return compiled, agree(compiled, model, make, *args, calls=3)


def test_it_is_the_same_module():
    model = UNet()
    compiled = voxconv.compile(model)
    assert isinstance(compiled, UNet)
    assert voxconv.compile(compiled) is compiled
    assert list(compiled.state_dict()) == list(model.state_dict())
    assert all(a is b for a, b in zip(compiled.parameters(), model.parameters(), strict=True))
    assert list(inspect.signature(compiled.forward).parameters) == ["x", "factor"]
    assert voxconv.explain(compiled) == {"": "it is in training mode"}
    assert not compiled.eval().training
    assert not model.training


def test_frames_grow_shrink_and_are_empty(device):
    model = UNet()
    compiled, report = warm(model, cloud(device))
    assert report == PLANNED
    layouts = [(3000, 3, 2), (20, 3, 2), (2000, 300, 2), (500, 5, 7), (9000, 20, 3)]
    for rows, span, batch_size in layouts:
        assert agree(compiled, model, cloud(device, rows=rows, span=span, batch_size=batch_size)) == PLANNED
        assert "no floating-point features" in agree(compiled, model, cloud(device, rows=0))[""]


def test_a_planned_call_runs_no_layer(monkeypatch):
    calls = []
    compiled, _ = warm(UNet(), cloud())
    monkeypatch.setattr(voxconv._native, "conv_forward", lambda *args: calls.append(args))
    with torch.no_grad():
        assert compiled(cloud()()).F.any()
    assert not calls


def test_results_outlive_the_next_call(device):
    model = UNet()
    compiled, _ = warm(model, cloud(device))
    with torch.inference_mode():
        first = compiled(cloud(device, seed=1)())
        compiled(cloud(device, rows=900, span=9)())
        assert_equal(first, model(cloud(device, seed=1)()))
    assert agree(compiled, model, cloud(device)) == PLANNED


def test_inference_mode_from_the_start(device):
    model = UNet().to(device).eval()
    compiled = voxconv.compile(model)
    with torch.inference_mode():
        for seed in range(3):
            assert_equal(compiled(cloud(device, seed=seed)()), model(cloud(device, seed=seed)()))
    assert voxconv.explain(compiled) == agree(compiled, model, cloud(device)) == PLANNED


def test_outputs_share_memory_as_they_did(device):
    def forward(x, a):
        y = a(x)
        return x, y, y, y.F, *a(y).F.chunk(2, 1)

    compiled, report = warm(Net(forward, conv()), cloud(device))
    with torch.no_grad():
        same, y, again, features, _, _ = compiled(x := cloud(device)())
    assert report == PLANNED
    assert same is x
    assert again is y
    assert features is y.F


@dataclass(frozen=True)
class Record:
    logits: object
    hidden: object = None


def test_a_dataclass_of_outputs():
    model = Net(lambda x, a: Record(a(x)), conv()).eval()
    compiled = voxconv.compile(model)
    with torch.no_grad():
        found = [compiled(cloud()()) for _ in range(3)][-1]
        assert_equal(vars(found), vars(model(cloud()())))
    assert (type(found), voxconv.explain(compiled)) == (Record, PLANNED)


def pruned(x, a, b, c):
    y = b(a(x))
    return c(prune(y, (100 * y.F[:, 0]).sin() > 0))


def structure(x, a, b, c):
    pooled = ME.MinkowskiGlobalAvgPooling()(a(x))
    return OrderedDict(same=x, list=[a(x), None, pooled], more=(pooled.F.squeeze(), x.F.sum(1) > 0))


OUTPUTS = {
    "a level": lambda x, a, b, c: a(a(x)),
    "features": lambda x, a, b, c: a(x).F.view(-1, 2, 2),
    "generated": lambda x, a, b, c: c(b(a(x))),
    "pruned": pruned,
    "a union": lambda x, a, b, c: c(x) + b(a(x)),
    "for each item": lambda x, a, b, c: a(x).decomposed_features,
    "a structure": structure,
}


@pytest.mark.parametrize("batch_size", [1, 3])
@pytest.mark.parametrize("name", OUTPUTS)
def test_outputs(device, name, batch_size):
    model = Net(OUTPUTS[name], conv(2, 2), grow(), conv())
    compiled, report = warm(model, cloud(device, batch_size=batch_size))
    assert report == agree(compiled, model, cloud(device, rows=400, batch_size=batch_size)) == PLANNED
    agree(compiled, model, cloud(device, rows=1))
    agree(compiled, model, cloud(device, batch_size=2))


def test_dense_output(device):
    corner = torch.IntTensor([-4] * 3)
    model = Net(lambda x, a: a(x).dense(torch.Size([3, 4, 8, 8, 8]), corner)[0], conv())
    compiled, report = warm(model, cloud(device))
    assert report == PLANNED
    with torch.no_grad(), pytest.raises((ValueError, voxconv.Error)):
        compiled(cloud(device, span=9)())


@pytest.mark.parametrize("forward", [lambda x, a: a(x.sparse()).slice(x), lambda x, a: a(a(x.sparse()))])
def test_fields(device, forward):
    model = Net(forward, conv(2, 2))
    compiled, report = warm(model, cloud(device, random_field))
    assert report == agree(compiled, model, cloud(device, random_field, rows=900)) == PLANNED
    summed = cloud(device, random_field, quantization_mode=ME.SparseTensorQuantizationMode.UNWEIGHTED_SUM)
    assert agree(compiled, model, summed, calls=3) == PLANNED


def test_pruning_that_keeps_nothing(device):
    model = Net(lambda x, a: a(prune(x, x.F[:, 0] > 0)), conv())
    compiled, _ = warm(model, cloud(device))
    x = cloud(device)()
    assert "empty" in agree(compiled, model, lambda: with_features(x, -x.F.detach().abs()))[""]
    assert agree(compiled, model, cloud(device)) == PLANNED


@pytest.mark.parametrize("name", ["a level", "generated", "pruned"])
def test_later_layers_find_the_same_sets(device, name):
    model = Net(lambda x, a, b, c: OUTPUTS[name](a(x), a, b, c), conv(2, 2), grow(), conv())
    compiled, back = warm(model, cloud(device))[0], up().to(device)

    def continued(first):
        def run(x):
            y = first(x)
            while y.tensor_stride[0] > 1:
                y = back(y)
            named = x.coordinate_manager.get_coordinates(ME.CoordinateMapKey([2, 2, 2], ""))
            return y + x, named.float()

        return run

    with torch.no_grad():
        assert_equal(continued(compiled)(cloud(device)()), continued(model)(cloud(device)()))
    assert voxconv.explain(compiled) == PLANNED


def test_a_decoder_returns_to_its_encoders_voxels(device):
    model, down = nn.Sequential(up(), conv()), conv(2, 2).to(device)
    compiled, report = warm(model, cloud(device, stride=2))
    assert report == PLANNED
    assert "earlier layers" in agree(compiled, model, lambda: down(cloud(device)()))[""]


SCALE = 1.0
TABLE = {"shift": [0.0]}


class Tunable(UNet):
    power = 1.0

    def __init__(self):
        super().__init__()
        self.options, self.array, self.loose = SimpleNamespace(gain=1.0), np.ones(1), torch.ones(8)[::2]
        self.register_buffer("offset", torch.zeros(4))
        hidden = [1.0]
        self.tail, self.hidden = lambda f: f * hidden[0], lambda: hidden

    def forward(self, x):
        f = super().forward(x).F * SCALE * self.options.gain * self.power * float(self.array[0])
        return self.tail(f * self.loose.to(f.device) + TABLE["shift"][0] + self.offset)


def step(model):
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter)
    torch.optim.SGD(model.parameters(), 0.01).step()


CHANGES = {
    "data in place": lambda m, patch: m.back[4].kernel.data[13, 0, 0].add_(1),
    "new data": lambda m, patch: setattr(m.fine[0].bias, "data", m.fine[0].bias.data + 1),
    "new parameter": lambda m, patch: setattr(m.fine[0], "bias", nn.Parameter(m.fine[0].bias + 1)),
    "optimiser": lambda m, patch: step(m),
    "checkpoint": lambda m, patch: m.load_state_dict(Tunable().state_dict()),
    "statistics": lambda m, patch: m.fine[1].bn.running_var.data.mul_(2),
    "buffer": lambda m, patch: m.offset.data.add_(1),
    "strided tensor": lambda m, patch: m.loose.numpy().__setitem__(3, 2),
    "array": lambda m, patch: m.array.fill(2),
    "attribute": lambda m, patch: setattr(m.fine[1].bn, "eps", 1.0),
    "options": lambda m, patch: setattr(m.options, "gain", 2.0),
    "closure": lambda m, patch: m.hidden().__setitem__(0, 2.0),
    "class": lambda m, patch: patch.setattr(Tunable, "power", 2.0),
    "method": lambda m, patch: patch.setattr(UNet, "forward", lambda self, x: self.fine(x)),
    "library method": lambda m, patch: patch.setattr(ME.MinkowskiReLU, "forward", lambda self, x: x),
    "global": lambda m, patch: patch.setattr(sys.modules[__name__], "SCALE", 2.0),
    "global table": lambda m, patch: patch.setitem(TABLE, "shift", [1.0]),
    "module": lambda m, patch: m.fine.__setitem__(2, ME.MinkowskiTanh().eval()),
    "longer": lambda m, patch: m.fine.append(ME.MinkowskiTanh().eval()),
}


@pytest.mark.parametrize("name", CHANGES)
def test_no_result_is_stale(device, monkeypatch, name):
    model, make = Tunable(), cloud(device)
    compiled, report = warm(model, make)
    assert report == PLANNED
    before = model(make())
    CHANGES[name](model, monkeypatch)
    assert not torch.allclose(model(make()), before)
    assert agree(compiled, model, make, calls=3) == PLANNED


def gain():
    return gain.value


SETTINGS, BOX = ModuleType("settings"), Record(1.0)
SETTINGS.gain_0, gain.value = 1.0, 1.0
NUMBERS, OBJECTS, TAGGED = array.array("f", [1]), np.array([{"gain": 1.0}]), torch.ones(1)
REFERENCE, PROXY = weakref.ref(BOX), weakref.proxy(BOX)
HIDDEN = {
    "reference": (lambda: REFERENCE().logits, lambda patch: patch.setitem(vars(BOX), "logits", 2.0)),
    "proxy": (lambda: PROXY.logits, lambda patch: patch.setitem(vars(BOX), "logits", 2.0)),
    "function": (gain, lambda patch: patch.setattr(gain, "value", 2.0)),
    "tensor": (lambda: getattr(TAGGED, "gain", 1), lambda patch: patch.setitem(vars(TAGGED), "gain", 2)),
    "computed name": (
        lambda level=0: getattr(SETTINGS, f"gain_{level}"),
        lambda patch: patch.setattr(SETTINGS, "gain_0", 2.0),
    ),
    "buffer": (lambda: len(NUMBERS) + NUMBERS[0], lambda patch: NUMBERS.__setitem__(0, NUMBERS[0] + 1)),
    "objects": (lambda: OBJECTS[0]["gain"], lambda patch: patch.setitem(OBJECTS[0], "gain", 2.0)),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_no_state_is_hidden(monkeypatch, name):
    read, change = HIDDEN[name]
    model = Net(lambda x, a: a(x) * read(), conv())
    compiled, report = warm(model, cloud())
    before = read()
    change(monkeypatch)
    assert read() != before
    assert report == agree(compiled, model, cloud(), calls=3) == PLANNED


def test_an_observer_sees_every_frame_and_no_other():
    top = torch.zeros(4)
    model = Net(lambda x, a: (top.copy_(top.maximum(x.F.amax(0))), a(x))[1], conv())
    compiled, report = warm(model, cloud())
    assert "writes to a buffer" in report[""]
    assert torch.equal(top, cloud()().F.amax(0))
    with torch.no_grad():
        compiled(cloud()() * 3)
    assert torch.equal(top, cloud()().F.amax(0) * 3)


def test_attributes_of_the_input_count():
    model = Net(lambda x, a: a(x) * getattr(x, "gain", 1), conv())
    compiled, report = warm(model, cloud())
    assert report == PLANNED
    x = cloud()()
    assert len(x.inverse_mapping) == len(x.unique_index)
    assert agree(compiled, model, lambda: x) == PLANNED
    assert "'gain'" in agree(compiled, model, lambda: tagged(cloud()()), calls=3)[""]


def test_the_environment_is_watched(monkeypatch):
    model = Net(lambda x, a: a(x) * float(os.environ.get("GAIN", "1")), conv())
    compiled, _ = warm(model, cloud())
    monkeypatch.setenv("GAIN", "2")
    assert agree(compiled, model, cloud(), calls=3) == PLANNED


def test_constant_arguments(device):
    model = UNet()
    compiled, _ = warm(model, cloud(device), 2.0)
    assert agree(compiled, model, cloud(device), 3.0, calls=3) == PLANNED
    assert agree(compiled, model, cloud(device), 2.0) == PLANNED
    assert "takes a Tensor" in agree(compiled, model, cloud(device), torch.tensor(2.0, device=device))[""]


def remembering(x, a):
    a.rows = len(x)
    return a(x)


def tagged(x):
    x.gain = 3
    return x


SEEN = []
GENERATOR, SOURCE = np.random.default_rng(0), torch.Generator()
UNPLANNABLE = {
    "assigns to MinkowskiConvolution.rows": remembering,
    "keeps changing": lambda x, a: (SEEN.append(1), a(x))[1],
    "calls print": lambda x, a: (print(), a(x))[1],
    "calls Random.random": lambda x, a: a(x) * (1 + 0 * random.random()),
    "changes its input": lambda x, a: a(ME.MinkowskiReLU(inplace=True)(x)),
    "changes its input in": lambda x, a: (x.F.data.mul_(2), a(x))[1],
    "its input has an attribute": lambda x, a: a(tagged(x)),
    "attribute of your own": lambda x, a: tagged(a(x)),
    "calls datetime.now": lambda x, a: a(x) * (datetime.now().year > 0),
    "random numbers with a condition": lambda x, a: a(x) if torch.rand(1) >= 0 else x,
    "draws random numbers|RandomState": lambda x, a: a(x) if np.random.rand() >= 0 else x,
    "keeps changing|Generator": lambda x, a: a(x) if GENERATOR.random() >= 0 else x,
    "it can reach keeps": lambda x, a: a(x) if torch.rand(1, generator=SOURCE) >= 0 else x,
    "shares a part of its memory": lambda x, a: (y := a(x), y.F[:, :2]),
    "no plain container": lambda x, a: defaultdict(list, out=a(x)),
    "bfloat16 and torch.float32": lambda x, a: a(x).F.bfloat16().float(),
    "depend on the data": lambda x, a: a(x) if x.F.sum() > 0 else x,
    "different rows": lambda x, a: a(x).F.softmax(0),
    "points that its input was made from": lambda x, a: a(x).slice(x),
    "coordinates of its own making": lambda x, a: a(ME.SparseTensor(x.F, x.C)),
}


@pytest.mark.parametrize("reason", UNPLANNABLE)
def test_the_reason_is_given(reason):
    model = Net(UNPLANNABLE[reason], conv())
    compiled, _ = warm(model, cloud())
    assert re.search(reason, agree(compiled, model, cloud(), calls=2)[""])


def test_effects_happen_once_for_each_call():
    SEEN.clear()
    compiled = voxconv.compile(Net(UNPLANNABLE["keeps changing"], conv()).eval())
    with torch.no_grad():
        for _ in range(20):
            compiled(cloud()())
    assert len(SEEN) == 20


def test_hooks_run():
    model, seen = UNet(), []
    compiled, _ = warm(model, cloud())
    with model.register_forward_hook(lambda module, args, out: out * 2):
        assert agree(compiled, model, cloud(), calls=3) == PLANNED
    with model.coarse.register_forward_hook(lambda *args: seen.append(1)):
        assert "'coarse' has a forward hook" in agree(compiled, model, cloud(), calls=5)[""]
    assert len(seen) == 10
    assert agree(compiled, model, cloud(), calls=20) == PLANNED


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone, self.head = UNet(), nn.TransformerEncoderLayer(4, 2, 8)

    def forward(self, x):
        return self.head(self.backbone(x).F)


def test_a_backbone_is_planned_under_a_transformer(device):
    model = Attending()
    compiled, _ = warm(model, cloud(device))
    report = agree(compiled, model, cloud(device), calls=2)
    assert list(report) == ["", "backbone"]
    assert report[""].startswith("module 'head")
    assert report["backbone"] == "planned"
    assert not any("forward" in vars(module) for module in model.modules())
    model.backbone.fine[0].bias.data += 1
    assert agree(compiled, model, cloud(device), calls=3)["backbone"] == "planned"


def test_gradients_are_recorded_when_they_are_needed(device):
    model = UNet()
    compiled, _ = warm(model, cloud(device))
    for mode in (False, True):
        found, expected = (
            torch.autograd.grad(
                module.train(mode)(cloud(device)()).F.square().sum(), list(model.parameters())
            )
            for module in (compiled, model)
        )
        assert_equal(found, expected)
    x = cloud(device)()
    model.eval().requires_grad_(False)
    for _ in range(3):
        compiled(with_features(x, x.F.detach()))
    assert voxconv.explain(compiled) == PLANNED
    assert compiled(x).F.requires_grad


def train_and_evaluate(tmp_path, inside):
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        model, parallel = UNet(), nn.parallel.DistributedDataParallel
        twin = copy.deepcopy(model)
        wrapped = parallel(compiled := voxconv.compile(model)) if inside else voxconv.compile(parallel(model))
        for _ in range(2):
            for module in (wrapped, twin):
                module.train().zero_grad()
                module(cloud()()).F.square().mean().backward()
                torch.optim.SGD(module.parameters(), 0.1).step()
                module.eval()
            with torch.no_grad():
                for _ in range(6):
                    assert_equal(wrapped(cloud()()), twin(cloud()()))
            assert voxconv.explain(compiled if inside else wrapped)["" if inside else "module"] == "planned"
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize("inside", [True, False])
def test_distributed_data_parallel(tmp_path, monkeypatch, inside):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(train_and_evaluate, tmp_path, inside).result()


def test_under_torch_compile():
    model = UNet()
    compiled = voxconv.compile(model.eval())
    outer = torch.compile(compiled, backend="eager")
    with torch.no_grad():
        for _ in range(4):
            assert_equal(outer(cloud()()), model(cloud()()))
    assert voxconv.explain(compiled) == PLANNED


def test_autocast(device):
    model, mixed = UNet(), Net(lambda x, a: a(x).F.float().exp(), conv())
    compiled, other = warm(model, cloud(device))[0], warm(mixed, cloud(device))[0]
    with autocast(device, torch.bfloat16):
        assert agree(compiled, model, cloud(device), calls=3, error=3e-2) == PLANNED
        assert "bfloat16 and torch.float32" in agree(other, mixed, cloud(device), calls=3)[""]
        masking = Net(lambda x, a: (a(x), x.F > 0.1), conv())
        assert "bfloat16 and torch.float32" in warm(masking, cloud(device))[1][""]
    assert agree(compiled, model, cloud(device)) == PLANNED


def test_double_precision(device):
    model = UNet().double()
    compiled, _ = warm(model, cloud(device, dtype=torch.float64))
    assert agree(compiled, model, cloud(device, dtype=torch.float64), error=1e-12) == PLANNED


def test_tools_see_the_layers(tmp_path):
    compiled, _ = warm(UNet(), cloud())
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        compiled(cloud()())
    assert counter.get_total_flops() > 0
    voxconv.export(compiled, cloud()(), tmp_path / "model", voxel_size=1)
    assert voxconv.runtime.load(tmp_path / "model").outputs == ("output",)


def test_copies_have_their_own_weights_and_plans():
    model = UNet()
    model.bound = model.forward
    compiled, _ = warm(model, cloud())
    torch.save(compiled, stored := io.BytesIO())
    for other in (copy.deepcopy(compiled), torch.load(io.BytesIO(stored.getvalue()), weights_only=False)):
        assert other.fine[0].kernel is not compiled.fine[0].kernel
        assert vars(other.bound.__self__) is vars(other)
        assert agree(other, compiled, cloud(), calls=3) == PLANNED
    assert b"_compile" not in stored.getvalue().replace(b"_compiled_call_impl", b"").replace(
        __name__.encode(), b""
    )


def test_plans_go_with_the_module_or_when_it_trains():
    compiled, _ = warm(UNet(), cloud())

    def plans():
        return [weakref.ref(o) for o in gc.get_objects() if type(o) is voxconv._core.plan.Plan]

    gc.collect()
    gc.disable()
    try:
        [plan] = plans()
        compiled.train().eval()
        assert plan() is None
        agree(compiled, compiled, cloud(), calls=2)
        gc.collect()
        [plan] = plans()
        del compiled
        assert plan() is None
    finally:
        gc.enable()


def test_threads(device):
    model = Attending()
    compiled, _ = warm(model, cloud(device))
    inputs = [random_tensor(device, 4, rows=50 + 40 * seed, seed=seed) for seed in range(12)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(torch.no_grad()(compiled), inputs))
    for x, result in zip(inputs, results, strict=True):
        assert_equal(result, model(x).detach(), 1e-4)


def test_bad_arguments():
    with pytest.raises(TypeError, match="model must be"):
        voxconv.compile(len)
    with pytest.raises(ValueError, match="before it is wrapped"):
        voxconv.compile(torch.compile(UNet()))
    with pytest.raises(TypeError, match="takes what"):
        voxconv.explain(UNet())
    compiled, _ = warm(on_features(torch.tanh), cloud())
    with torch.no_grad(), pytest.raises(TypeError):
        compiled()
