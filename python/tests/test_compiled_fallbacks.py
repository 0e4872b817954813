"""What no plan can hold runs as before, and explain() says why."""

import random
import re
from collections import defaultdict
from datetime import datetime

import numpy as np
import pytest
import torch
from clouds import with_features
from compiled_models import PLANNED, Attending, UNet, agree, assert_equal, cloud, tagged, warm
from export_models import Net, conv
from torch.utils.flop_counter import FlopCounterMode

import voxconv
import voxconv.minkowski as ME


def test_an_observer_sees_every_frame_and_no_other():
    top = torch.zeros(4)
    model = Net(lambda x, a: (top.copy_(top.maximum(x.F.amax(0))), a(x))[1], conv())
    compiled, report = warm(model, cloud())
    assert "writes to a buffer" in report[""]
    assert torch.equal(top, cloud()().F.amax(0))
    with torch.no_grad():
        compiled(cloud()() * 3)
    assert torch.equal(top, cloud()().F.amax(0) * 3)


def remembering(x, a):
    a.rows = len(x)
    return a(x)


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
        # As one vector, since a bias before a norm has only rounding errors for a gradient.
        assert_equal(*(torch.cat([x.flatten() for x in gradients]) for gradients in (found, expected)))
    x = cloud(device)()
    model.eval().requires_grad_(False)
    for _ in range(3):
        compiled(with_features(x, x.F.detach()))
    assert voxconv.explain(compiled) == PLANNED
    assert compiled(x).F.requires_grad


def test_tools_see_the_layers(tmp_path):
    compiled, _ = warm(UNet(), cloud())
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        compiled(cloud()())
    assert counter.get_total_flops() > 0
    voxconv.export(compiled, cloud()(), tmp_path / "model", voxel_size=1)
    assert voxconv.runtime.load(tmp_path / "model").outputs == ("output",)
