"""What a model file cannot express is refused by name, and nothing is written."""

import contextlib
import math
import re

import pytest
import torch
import torch.nn.functional as F
from clouds import random_coordinates, random_tensor, with_features
from export_models import Net, conv, on_features, refuse
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import voxconv
import voxconv.minkowski as ME

CORNER = torch.IntTensor([-4] * 3)


def changed(change):
    """A module that changes its input's features in place."""
    return Net(lambda x: (change(x.F), x)[1])


def hooked():
    layer = conv()
    layer.register_forward_hook(lambda module, args, out: with_features(out, out.F.lgamma()))
    return layer


def filled(layer, name, value):
    layer.state_dict()[name].fill_(value)
    return layer


def swallowing(x):
    with contextlib.suppress(ValueError):
        return x * x.F.max().item()
    return x


def copied_to_a_constant(features):
    return torch.empty(features.shape, device=features.device).copy_(features)


def moved(x):
    """The same features, on a set with as many rows."""
    elsewhere = x.coordinate_manager.insert_and_map(random_coordinates(999)[: len(x)].to(x.device))[0]
    return ME.SparseTensor(x.F, coordinate_map_key=elsewhere, coordinate_manager=x.coordinate_manager)


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, features):
        return torch.from_numpy(features.cpu().numpy() ** 2)


# For each: the model, the culprit's name inside it, and part of the reason.
MODELS = {
    "random pruning": (
        lambda: Net(lambda x, a: a(x, torch.rand(len(x), device=x.device) > 0.5), ME.MinkowskiPruning()),
        "",
        "count of rows",
    ),
    "unknown function": (lambda: on_features(torch.digamma), "", "digamma"),
    "softmax across rows": (lambda: on_features(lambda f: f.softmax(0)), "", "different rows"),
    "mean of all rows": (lambda: on_features(lambda f: f - f.mean()), "", "different rows"),
    "groups of channels": (
        lambda: on_features(lambda f: f.view(-1, 2, 2).softmax(2).flatten(1)),
        "",
        "groups",
    ),
    "indices": (lambda: on_features(lambda f: f + f.max(1, keepdim=True).indices), "", "indices"),
    "floor division": (
        lambda: on_features(lambda f: f.div(0.1, rounding_mode="floor")),
        "",
        "floor division",
    ),
    "sorted channels": (lambda: on_features(lambda f: f.sort(1).values), "", "sort"),
    "first rows": (lambda: on_features(lambda f: f[:1000000]), "", "picks rows"),
    "alias of the first rows": (lambda: on_features(lambda f: f[:1000000].data), "", "picks rows"),
    "first row": (lambda: on_features(lambda f: f + f[:1]), "", "picks rows"),
    "integers": (lambda: on_features(lambda f: f.to(torch.int32).float()), "", "floating"),
    "float8": (lambda: on_features(lambda f: f.to(torch.float8_e4m3fn).float()), "", "cast to torch.float8"),
    "reordered rows": (lambda: on_features(lambda f: f.flip(0)), "", "flip"),
    "assignment": (lambda: changed(lambda f: f.__setitem__((0, 0), 1)), "", "__setitem__"),
    "change of a view": (lambda: changed(lambda f: f[:, :2].mul_(2)), "", "in place"),
    "change of an alias": (lambda: changed(lambda f: f.data.lgamma_()), "", "lgamma_"),
    "copy": (lambda: on_features(lambda f: f + copied_to_a_constant(f)), "", "copy_"),
    "branch": (lambda: Net(lambda x: x if x.F.sum() > 0 else -x), "", "depend on the data"),
    "caught refusal": (lambda: Net(swallowing), "", "item"),
    "custom function": (lambda: on_features(Square.apply), "", "numpy"),
    "count of an item": (
        lambda: Net(lambda x: with_features(x, x.F / len(x.decomposition_permutations[0]))),
        "",
        "count of rows",
    ),
    "count of rows": (lambda: on_features(lambda f: f / len(f)), "", "count of rows"),
    "noise": (lambda: on_features(lambda f: f + torch.rand(4, device=f.device)), "", "random"),
    "rare branch": (lambda: Net(lambda x: -x if torch.rand(1).item() < 1e-9 else x), "", "random numbers"),
    "constant for each row": (
        lambda: on_features(lambda f: f + torch.ones(f.shape, device=f.device)),
        "",
        "shape",
    ),
    "coordinates": (lambda: Net(lambda x: with_features(x, x.F + x.C)), "", "coordinates"),
    "new coordinates": (lambda: Net(lambda x: ME.SparseTensor(x.F, x.C * 2)), "", "coordinates"),
    "other rows": (lambda: Net(lambda x, a: a(moved(x)), conv()), ".parts.0", "other coordinates"),
    "dropout": (lambda: on_features(F.dropout), "", "eval mode"),
    "batch statistics": (lambda: ME.MinkowskiBatchNorm(4, track_running_stats=False), ".bn", "statistics"),
    "weights from the input": (lambda: on_features(lambda f: F.linear(f, f)[:, :4]), "", "weights depend"),
    "hook": (hooked, "", "lgamma"),
    "infinite weights": (lambda: filled(conv(), "kernel", math.inf), "", "weights is not finite"),
    "NaN mean": (lambda: filled(ME.MinkowskiBatchNorm(4), "bn.running_mean", math.nan), ".bn", "not finite"),
    "negative variance": (
        lambda: filled(ME.MinkowskiBatchNorm(4), "bn.running_var", -1),
        ".bn",
        "not positive",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_module_is_named(device, tmp_path, name):
    make, inside, reason = MODELS[name]
    model = nn.Sequential(conv(), nn.Sequential(make()), conv()).to(device)
    refuse(model, random_tensor(device, 4), tmp_path, re.escape(f"module '1.0{inside}' (") + f".*{reason}")


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        (lambda x: (x, "text"), "output '1' is a str"),
        (lambda x: {}, "returns no tensor"),
        (lambda x: {"a": x, "b": x.C}, "coordinates.*output 'b'"),
        (lambda x: torch.ones(3, 4), "does not follow from the input"),
        (lambda x: x.dense(min_coordinate=CORNER)[0], "fixed shape"),
        (lambda x: x.decomposed_features[0], "__getitem__"),
        (moved, "other coordinates"),
    ],
)
def test_outputs(tmp_path, forward, reason):
    refuse(Net(forward), random_tensor("cpu", 4), tmp_path, rf"top-level module \(Net\).*{reason}")


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        (lambda x: x.sparse().features_at_coordinates(x.C + 0.25), "coordinates|interpolates only"),
        (lambda x: x.sparse().features_at_coordinates(torch.ones(5, 4)), "interpolates only"),
        (lambda x: ME.TensorField(x.F, x.C * 2), "coordinates"),
    ],
)
def test_fields(tmp_path, forward, reason):
    field = ME.TensorField(torch.rand(50, 4), F.pad(torch.rand(50, 3) * 3, (1, 0)))
    refuse(Net(forward), field, tmp_path, reason)


@pytest.mark.parametrize(
    ("forward", "operation"),
    [
        (lambda x: x.dense(min_coordinate=CORNER)[0], "SparseTensor.dense"),
        (lambda x: x.sparse()[0], "SparseTensor.sparse"),
        (lambda x: ME.SparseTensor(x.F, x.C * 2), "SparseTensor"),
        (lambda x: ME.TensorField(x.F, x.C.float()), "TensorField"),
        (lambda x: x.features_at(0), "SparseTensor.features_at"),
        (lambda x: ME.utils.sparse_quantize(x.C, x.F)[1], "sparse_quantize"),
        (lambda x: ME.to_sparse(x.F[None]), "to_sparse"),
        (lambda x: x.coordinate_manager.insert_and_map(x.C * 2), "CoordinateManager.insert_and_map"),
        (lambda x: conv()(x, x.C * 2), "MinkowskiConvolution"),
    ],
)
def test_the_users_operation_is_named(tmp_path, forward, operation):
    internal = r"(?!.*\b(item|tolist|data_ptr)\()"
    line = forward.__code__.co_firstlineno
    refuse(
        Net(forward), random_tensor("cpu", 4), tmp_path, rf"^{internal}.* {operation}\b.*refusals.py:{line}"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"voxel_size": 0}, "size"),
        ({"voxel_size": [1, 2]}, "voxel_size must be"),
        ({"origin": math.nan}, "origin must be"),
        ({"lower": math.inf}, "lower must be"),
        ({"features": ["z"]}, "each of the 4 channels"),
        ({"features": "xyzi"}, "each of the 4 channels"),
        ({"feature_scales": "1"}, "feature_scales must be"),
        ({"classes": ["a", "b"]}, "classes must be"),
        ({"unit": "furlong"}, "unit must be"),
        ({"axes": ["x", "y"]}, "each of the 3 axes"),
        ({"axes": ["x", "y", "x"]}, "axes"),
        ({"outputs": ["a", "b"]}, "each of the 1 outputs"),
        ({"reduction": "median"}, "reduction must be"),
        ({"voxel_precision": torch.float32}, "voxel_precision must be"),
        ({"voxel_scaling": "floor"}, "voxel_scaling must be"),
        ({"dtype": torch.int8}, "dtype must be"),
        ({"dtype": torch.float16}, "does not fit in torch.float16"),
    ],
)
def test_keywords(tmp_path, options, message):
    refuse(filled(conv(), "kernel", 1e5), random_tensor("cpu", 4), tmp_path, message, **options)


def test_arguments(tmp_path):
    x = random_tensor("cpu", 4)
    refuse(conv(), random_tensor("cpu", 4, rows=0), tmp_path, "at least one row")
    refuse(conv(), ME.SparseTensor(x.F, x.C, tensor_stride=2), tmp_path, "not multiples")
    refuse(conv(), ME.MinkowskiGlobalSumPooling()(x), tmp_path, "globally pooled")
    refuse(
        Net(lambda x: x.sparse()), ME.TensorField(x.F, x.C.float()), tmp_path, "by 'mean'", reduction="max"
    )
    with pytest.raises(TypeError, match="example must be"):
        voxconv.export(conv(), x.F, tmp_path / "model", voxel_size=1)
    with pytest.raises(TypeError, match="model must be"):
        voxconv.export(lambda x: x, x, tmp_path / "model", voxel_size=1)
    with pytest.raises(OSError, match="missing"):
        voxconv.export(conv(), x, tmp_path / "missing" / "model", voxel_size=1)


def test_make_fx_points_to_export():
    x, layer = random_tensor("cpu", 4), conv()
    with pytest.raises(RuntimeError, match=r"voxconv\.export"):
        make_fx(lambda features: layer(with_features(x, features)).F)(x.F)
