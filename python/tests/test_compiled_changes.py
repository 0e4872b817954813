"""A compiled module gives no stale result, whatever has changed."""

import array
import os
import sys
import weakref
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
from compiled_models import PLANNED, Record, UNet, agree, cloud, tagged, warm
from export_models import Net, conv
from torch import nn

import voxconv.minkowski as ME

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
