"""A planned call gives what the model gives."""

from collections import OrderedDict

import pytest
import torch
from clouds import random_field, with_features
from compiled_models import PLANNED, Record, UNet, agree, assert_equal, cloud, warm
from export_models import Net, autocast, conv, up
from torch import nn

import voxconv
import voxconv.minkowski as ME

prune = ME.MinkowskiPruning()


def grow():
    return conv(2, 2, ME.MinkowskiGenerativeConvolutionTranspose)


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
