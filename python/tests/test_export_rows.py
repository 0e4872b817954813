"""PyTorch's functions of each row, through a model file and back."""

import math

import pytest
import torch
import torch.nn.functional as F
from clouds import random_tensor
from export_models import Net, conv, graph_of, on_features, round_trip
from torch import nn

import voxconv.minkowski as ME

ANY = "abs sign floor ceil round trunc square exp expm1 exp2 sin cos atan tanh sinh cosh erf neg frac sigmoid"
POSITIVE = "sqrt rsqrt log log1p log2 log10 reciprocal"
SMALL = "asin acos tan"
ACTIVATIONS = (
    "relu6 selu celu mish hardswish hardsigmoid hardtanh softsign softplus tanhshrink logsigmoid hardshrink "
    "softshrink"
)
BINARY = "add sub mul div minimum maximum atan2 lt le gt ge eq ne"


def row(f, *values):
    return f.new_tensor(values)


def assigned(f):
    g = f.clone()
    g[:, 1:3] = f[:, :2].exp()
    g[:, 0] = 2
    g[g > 3] = -1
    return g


def in_place(f):
    g = f * 2
    g.data.clamp_(-1, 1)
    g /= 3
    return g.tanh_()


FUNCTIONS = {
    **{name: getattr(torch, name) for name in ANY.split()},
    **{name: lambda f, name=name: getattr(torch, name)(f.abs() + 0.1) for name in POSITIVE.split()},
    **{name: lambda f, name=name: getattr(torch, name)(0.9 * f.tanh()) for name in SMALL.split()},
    **{name: getattr(F, name) for name in ACTIVATIONS.split()},
    **{
        f"{name} with {kind}": lambda f, name=name, other=other: getattr(torch, name)(f, other(f)) + f
        for name in BINARY.split()
        for kind, other in {
            "features": lambda f: f.flip(1).abs() + 0.5,
            "a column": lambda f: f[:, :1].abs() + 0.5,
            "a constant": lambda f: row(f, 0.5, -1, 2, 0.25),
        }.items()
    },
    "reversed": lambda f: 1 - 2 / (3 + f.abs()) + 2**f,
    "powers": lambda f: f**3 + f.abs() ** 1.5 + (f.abs() + 1) ** f.flip(1).tanh(),
    "scaled sum": lambda f: torch.sub(f, f.flip(1), alpha=2),
    "rounded quotient": lambda f: torch.div(f, 0.3, rounding_mode="trunc"),
    "quotients on borders": lambda f: ((f * 90).round() / 7).floor() + ((f * 900).round() / 10).round(),
    "tenths": lambda f: ((f * 10).round() / 10 / 0.1).floor(),
    "pad": lambda f: F.pad(f, (1, 2), value=3),
    "clamp": lambda f: f.clamp(-0.5, 0.7) + f.clamp(min=row(f, 0, 1, -1, 0)) + f.clamp_max(f[:, :1]),
    "approximate gelu": lambda f: F.gelu(f, approximate="tanh"),
    "softplus with a threshold": lambda f: F.softplus(f, 2, 1),
    "threshold": lambda f: F.threshold(f, 0.2, -3),
    "prelu": lambda f: F.prelu(f, row(f, 0.1, -0.2, 2, 0)),
    "where hides NaN": lambda f: torch.where(f > 0, f.log(), f),
    "logic": lambda f: (((f > 0) & ~(f > 1)) | (f[:, :1] < -1) ^ (f < 0.5)).float(),
    "masked softmax": lambda f: f.masked_fill(f < f.mean(1, keepdim=True), -math.inf).softmax(1),
    "log softmax": lambda f: F.log_softmax(f * 100, dim=-1),
    "softmin": lambda f: F.softmin(f, dim=1),
    "reductions": lambda f: torch.stack(
        (f.sum(1), f.mean(-1), f.amax(1), f.min(1).values, f.logsumexp(1), f.std(1), f.var(1, False)), 1
    ),
    "any and all": lambda f: torch.stack(((f > 1).any(1), (f > -1).all(1)), 1).float(),
    "norms": lambda f: torch.stack([f.norm(p, 1) for p in (1, 2, 3, math.inf)], 1),
    "L2 as FCGF has it": lambda f: f / torch.norm(f, p=2, dim=1, keepdim=True),
    "normalize": lambda f: F.normalize(f) + F.normalize(f, 1) + F.normalize(f, math.inf),
    "layer norm": lambda f: F.layer_norm(f, (4,), row(f, 1, 2, 3, 4), row(f, 0, 1, 0, -1)),
    "glu": F.glu,
    "slices": lambda f: torch.cat((f[:, 2:], f[:, :1], f[..., ::2], f[:, [3, 0, 0]]), 1),
    "split": lambda f: torch.mul(*f.chunk(2, 1)) - f.split([1, 3], 1)[0],
    "views": lambda f: (f.view(-1, 2, 2).transpose(1, 2) * f[:, :2, None]).reshape(len(f), -1),
    "repeats": lambda f: f[:, :2].repeat(1, 2) + f[:, 2:].repeat_interleave(2, 1),
    "constants": lambda f: torch.cat((torch.ones_like(f[:, :1]), f), 1),
    "matrix": lambda f: f @ torch.arange(12.0, device=f.device).view(4, 3),
    "assignment": assigned,
    "in place": in_place,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(device, tmp_path, name):
    model = on_features(FUNCTIONS[name])
    round_trip(model, random_tensor(device, 4, seed=1), random_tensor(device, 4, rows=300), tmp_path)


@pytest.mark.parametrize(
    "make",
    [
        ME.MinkowskiTanh,
        lambda: ME.MinkowskiSoftmax(dim=1),
        lambda: on_features(lambda f, a: a(f), nn.LayerNorm(4)),
        lambda: on_features(lambda f, a: a(f[:, :, None]).squeeze(2), nn.Conv1d(4, 4, 1)),
        lambda: Net(lambda x: x / (x * x + 1)),
    ],
)
def test_between_layers(device, tmp_path, monkeypatch, make):
    monkeypatch.setattr(torch.backends.cudnn, "enabled", False)  # It would use TF32.
    model = nn.Sequential(conv(), make(), conv())
    round_trip(model, random_tensor(device, 4, seed=1), random_tensor(device, 4, rows=300), tmp_path)


def test_generalised_mean_pooling(device, tmp_path):
    pool = ME.MinkowskiGlobalAvgPooling()
    model = Net(lambda x, a: pool(on_features(lambda f: f.clamp(min=1e-6) ** 3)(a(x))).F ** (1 / 3), conv())
    found = round_trip(model, random_tensor(device, 4), random_tensor(device, 4, batch_size=3), tmp_path)
    assert found["output"].values.shape == (3, 4)


def test_what_an_epilogue_can_take_stays_in_its_form(tmp_path):
    model = Net(lambda x, a: on_features(lambda f: (f * 2 + 1).relu())(a(x)), conv())
    round_trip(model, random_tensor("cpu", 4), random_tensor("cpu", 4), tmp_path)
    ops = {node["op"] for node in graph_of(tmp_path / "model")[0]["nodes"]}
    assert ops == {"conv", "batch_norm", "activation"}
