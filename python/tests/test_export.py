"""Exported models give the same results in the C tool as in PyTorch."""

import copy
import math
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from clouds import random_tensor, with_features
from export_models import (
    Net,
    assert_same,
    autocast,
    check,
    conv,
    graph_of,
    on_features,
    run_in_c,
    up,
    with_statistics,
)
from networks import MinkUNet, ResNet
from torch import nn

import voxconv
import voxconv.minkowski as ME
import voxconv.minkowski.MinkowskiFunctional as MF
from voxconv.minkowski.modules.senet_block import SEBasicBlock

Mode = ME.SparseTensorQuantizationMode


def test_minkunet(device, tmp_path):
    check(MinkUNet(4, 7, layers=(1, 2) * 4, planes=(8, 16) * 4), device, tmp_path, rows=3000, span=20)


def test_resnet(device, tmp_path):
    check(ResNet(4, 7), device, tmp_path, rows=3000, span=100)


def pool(kind, size=2, stride=2):
    return kind(size, stride, dimension=3)


def region(kind, **options):
    return conv(kernel_generator=ME.KernelGenerator(3, region_type=kind, dimension=3, **options))


def grown(size):
    """Onto another set of the input's tensor stride."""
    return conv(size, expand_coordinates=True)


def residual(x, first, second):
    out = MF.relu(first(x), inplace=True)
    out += x
    out *= second(out)
    out -= x
    return out


def changed_through_an_alias(x, layer):
    out = layer(x)
    out.F.data.mul_(3).relu_()
    return out


def side_results(x, layer):
    out = layer(x)
    layer.seen = out.F.tanh().mean(), out.C.max(), len(out)
    return out


def onto_unused_level(x, layer):
    return layer(x, x.coordinate_manager.stride(x.coordinate_map_key, 2))


def hooked():
    layer = conv()
    layer.register_forward_hook(lambda module, args, out: out * 2 + 1)
    return layer


def vector(like):
    return torch.tensor([0.5, -2, 3, 1.5], device=like.device)


def gated(kind):
    return Net(
        lambda x, a, pooled, spread: spread(a(x), pooled(x)), conv(), ME.MinkowskiGlobalAvgPooling(), kind()
    )


OFFSETS = torch.tensor([[0, 0, 0], [1, 0, -1], [0, 2, 0]], dtype=torch.int32)
MODELS = {
    "even kernel": lambda: conv(2),
    "per-axis kernel": lambda: conv((3, 1, 2), (2, 1, 3), dilation=(1, 1, 2)),
    "1x1x1": lambda: conv(1),
    "strided 1x1x1": lambda: conv(1, 2),
    "cross": lambda: region(ME.RegionType.HYPER_CROSS),
    "listed offsets": lambda: region(ME.RegionType.CUSTOM, region_offsets=OFFSETS),
    "channel-wise": lambda: ME.MinkowskiChannelwiseConvolution(4, 3, 2, bias=True, dimension=3),
    "expanding": lambda: nn.Sequential(grown(3), conv()),
    "transposed": lambda: nn.Sequential(conv(2, 2), conv(3, 2), up(3), up(), conv()),
    "transposed, stride 1": lambda: conv(3, 1, ME.MinkowskiConvolutionTranspose),
    "transposed to a new level": lambda: nn.Sequential(conv(4, 4), up(), conv()),
    "generative": lambda: nn.Sequential(
        conv(2, 2), conv(2, 2, ME.MinkowskiGenerativeConvolutionTranspose), conv()
    ),
    "given target": lambda: Net(lambda x, a, b, c: c(b(x, a(x))), grown(2), conv(), conv()),
    "given key": lambda: Net(lambda x, a, b, c: c(b(a(x), x.coordinate_map_key)), grown(2), conv(), conv()),
    "level from the manager": lambda: Net(onto_unused_level, conv(3, 2)),
    "level with no layer": lambda: Net(
        lambda x, a, b: b(a(x), x.coordinate_manager.stride(x.coordinate_map_key, 2)), conv(4, 4), up()
    ),
    "batch norm": lambda: ME.MinkowskiBatchNorm(4, eps=0.1),
    "bare batch norm": lambda: ME.MinkowskiBatchNorm(4, affine=False),
    "sync batch norm": lambda: ME.MinkowskiSyncBatchNorm(4),
    "instance norm": lambda: ME.MinkowskiInstanceNorm(4),
    "stable instance norm": lambda: ME.MinkowskiStableInstanceNorm(4),
    "relu": lambda: nn.Sequential(conv(), ME.MinkowskiReLU(inplace=True)),
    "leaky relu": lambda: ME.MinkowskiLeakyReLU(0.3),
    "elu": lambda: ME.MinkowskiELU(0.7),
    "gelu": ME.MinkowskiGELU,
    "silu": ME.MinkowskiSiLU,
    "sigmoid": ME.MinkowskiSigmoid,
    "prelu": lambda: nn.Sequential(ME.MinkowskiPReLU(), ME.MinkowskiPReLU(4, -0.6)),
    "functional": lambda: Net(lambda x: MF.gelu(MF.leaky_relu(x, 0.2)) + MF.elu(x)),
    "torch functions": lambda: on_features(lambda f: torch.relu(f) + f.sigmoid() * F.silu(f.clone())),
    "in place": lambda: Net(residual, conv(), conv()),
    "alias": lambda: Net(changed_through_an_alias, conv()),
    "arithmetic": lambda: Net(lambda x, a, b: a(x) * b(x) - x + a(x), conv(), conv()),
    "constants": lambda: on_features(lambda f: (1 - 2 * f) / 3 + (-f - 4) * vector(f) + (vector(f) - f)),
    "one-channel gate": lambda: Net(lambda x, a: x * MF.sigmoid(a(x)), conv(channels=(4, 1))),
    "cat": lambda: Net(lambda x, a: ME.cat(a(x), x, MF.relu(x)), conv()),
    "sum across sets": lambda: Net(
        lambda x, a, b, c: c(a(x) + b(x)), grown((2, 1, 1)), grown((1, 3, 1)), conv()
    ),
    "difference across sets": lambda: Net(lambda x, a, c: c(x - a(x)), grown(2), conv()),
    "product across sets": lambda: Net(lambda x, a, c: c(x * a(x)), grown(2), conv()),
    "union": lambda: Net(
        lambda x, a, b, c, unite: c(unite(x, a(x), b(x))),
        grown((2, 1, 1)),
        grown((1, 3, 1)),
        conv(),
        ME.MinkowskiUnion(),
    ),
    "stacks": lambda: nn.Sequential(
        *(
            kind(conv(), conv(1))
            for kind in (ME.MinkowskiStackSum, ME.MinkowskiStackMean, ME.MinkowskiStackVar)
        ),
        ME.MinkowskiStackCat(conv(), nn.Identity()),
    ),
    "sum pooling": lambda: pool(ME.MinkowskiSumPooling, 3, 1),
    "average pooling": lambda: pool(ME.MinkowskiAvgPooling, 3, 3),
    "max pooling": lambda: pool(ME.MinkowskiMaxPooling, 3, 2),
    "unpooling": lambda: nn.Sequential(
        pool(ME.MinkowskiMaxPooling), pool(ME.MinkowskiPoolingTranspose), conv()
    ),
    "global sum": ME.MinkowskiGlobalSumPooling,
    "global max": lambda: nn.Sequential(ME.MinkowskiGlobalMaxPooling(), ME.MinkowskiBatchNorm(4), conv(1)),
    "broadcast": lambda: gated(ME.MinkowskiBroadcast),
    "broadcast sum": lambda: gated(ME.MinkowskiBroadcastAddition),
    "broadcast product": lambda: gated(ME.MinkowskiBroadcastMultiplication),
    "broadcast cat": lambda: gated(ME.MinkowskiBroadcastConcatenation),
    "squeeze and excite": lambda: SEBasicBlock(4, 4, reduction=2, D=3),
    "linear": lambda: ME.MinkowskiLinear(4, 6),
    "matmul": lambda: on_features(lambda f, linear: f @ linear.weight, nn.Linear(6, 4)),
    "weight norm": lambda: on_features(
        lambda f, a: a(f), nn.utils.parametrizations.weight_norm(nn.Linear(4, 3))
    ),
    "dropout alone": ME.MinkowskiDropout,
    "bare features": lambda: Net(lambda x, a, head: head(a(x).F), conv(), nn.Linear(4, 2)),
    "slice at the input": lambda: Net(lambda x, a: a(x).slice(x), conv(2, 2)),
    "hook": hooked,
    "side results": lambda: Net(side_results, conv()),
    "inference mode": lambda: Net(torch.inference_mode()(residual), conv(), conv()),
}


@pytest.mark.parametrize("name", MODELS)
def test_layers(device, tmp_path, name):
    check(MODELS[name](), device, tmp_path)


def per_point(field, a, head):
    return head(a(field.sparse()).slice(field))


@pytest.mark.parametrize(
    "mode", [Mode.RANDOM_SUBSAMPLE, Mode.UNWEIGHTED_SUM, Mode.UNWEIGHTED_AVERAGE, Mode.MAX_POOL]
)
@pytest.mark.parametrize("kind", [ME.TensorField, ME.SparseTensor])
def test_points_become_voxels_as_the_keywords_say(device, tmp_path, kind, mode):
    positions, colour = torch.rand(600, 3, dtype=torch.float64) * 2 - 1, torch.rand(600, 1) * 255
    size, origin = [0.3, 0.25, 0.5], [0.1, 0, -0.2]
    kept = (positions[:, 2] >= -0.8) & (positions[:, 0] < 0.7)
    cells = (positions - positions.new_tensor(origin)) / positions.new_tensor(size)
    coordinates = F.pad(cells if kind is ME.TensorField else cells.floor().int(), (1, 0))
    features = torch.cat(
        (torch.ones(600, 1), 2 * positions[:, 2:], colour / 255, positions[:, :1]), 1
    ).float()
    x = kind(features[kept], coordinates[kept], quantization_mode=mode, device=device)
    forward = per_point if kind is ME.TensorField else lambda x, a, head: head(a(x)).slice(x)
    model = Net(forward, conv(), ME.MinkowskiLinear(4, 2)).to(device)

    path = tmp_path / "model.safetensors"
    grid = {
        "voxel_size": size,
        "origin": origin,
        "lower": [None, -math.inf, -0.8],
        "upper": [0.7, None, None],
    }
    names = {
        "features": ["one", "z", "red", "x"],
        "feature_scales": [1, 2, 1 / 255, 1],
        "classes": ["a", "b"],
    }
    voxconv.export(model, x, path, **grid, **names)
    expected = torch.full((600, 2), math.nan)
    expected[kept] = model(x).F.detach().cpu()
    assert_same(run_in_c(path, device, positions, colour, ["red"]), expected)
    assert graph_of(path)[0]["classes"] == ["a", "b"]


def test_other_dimensions_are_written(tmp_path):
    layer = ME.MinkowskiConvolution(2, 3, (3, 3, 3, 1), dimension=4)
    voxconv.export(layer, random_tensor("cpu", 2, dims=4), tmp_path / "model", voxel_size=1)
    graph, tensors = graph_of(tmp_path / "model")
    assert (graph["input"]["dims"], graph["input"]["features"]) == (4, ["column4", "column5"])
    assert torch.equal(tensors[graph["nodes"][0]["weights"]], layer.kernel.flatten(0, 1))


def test_half_storage_narrows_only_matrices_and_a_shared_module_is_stored_once(tmp_path):
    shared, norm = conv(), ME.MinkowskiBatchNorm(4, affine=False)
    norm.bn.running_var.fill_(1e6)
    voxconv.export(
        nn.Sequential(shared, norm, shared),
        random_tensor("cpu", 4),
        tmp_path / "m",
        voxel_size=1,
        dtype=torch.half,
    )
    graph, tensors = graph_of(tmp_path / "m")
    assert [node["name"] for node in graph["nodes"]] == ["0:conv", "1.bn:batch_norm", "0:conv#2"]
    assert len(tensors) == 4
    assert torch.equal(tensors["0:conv.weights"], shared.kernel.half().flatten(0, 1))
    assert tensors["1.bn:batch_norm.variance"].tolist() == [[1e6] * 4]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_the_file_does_not_depend_on_the_precision_of_the_trace(device, tmp_path, dtype):
    model = with_statistics(nn.Sequential(conv(), ME.MinkowskiBatchNorm(4), ME.MinkowskiLinear(4, 2))).to(
        device
    )
    x = random_tensor(device, 4)
    voxconv.export(model, x, tmp_path / "plain", voxel_size=1)
    if dtype == torch.float64:
        voxconv.export(model.double(), with_features(x, x.F.double()), tmp_path / "other", voxel_size=1)
    else:
        with autocast(device, dtype):
            voxconv.export(model, x, tmp_path / "other", voxel_size=1)
    assert (tmp_path / "plain").read_bytes() == (tmp_path / "other").read_bytes()


def test_the_model_and_the_example_are_left_as_they_were(device, tmp_path):
    model = nn.Sequential(ME.MinkowskiReLU(inplace=True), ME.MinkowskiBatchNorm(4), ME.MinkowskiBatchNorm(4))
    model.to(device)[2].eval()
    model[2].register_forward_pre_hook(lambda module, args: module.bn.num_batches_tracked.add_(1) and None)
    x = random_tensor(device, 4)
    state, features = copy.deepcopy(model.state_dict()), x.F.clone()
    voxconv.export(model, x, tmp_path / "model", voxel_size=1)
    assert [model.training, model[1].bn.training, model[2].bn.training] == [True, True, False]
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert torch.equal(x.F, features)
    assert sum(len(m._forward_hooks) + len(m._forward_pre_hooks) for m in model.modules()) == 1


def test_two_threads_export_one_model(tmp_path):
    model, x = nn.Sequential(conv(), ME.MinkowskiBatchNorm(4)), random_tensor("cpu", 4)
    export, second = partial(voxconv.export, model, x, voxel_size=1), []

    def forward(x):
        if not second:
            second.append(pool.submit(export, tmp_path / "second"))
            wait(second, timeout=0.3)  # It gets as far as it can.
        return model(x)

    with ThreadPoolExecutor(1) as pool:
        export(tmp_path / "first", forward=forward)
        second[0].result()
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert all(module.training for module in model.modules())


@torch.inference_mode()
def test_a_buffer_may_be_an_inference_tensor(tmp_path):
    with torch.inference_mode(False):
        model, x = ME.MinkowskiLinear(4, 4), random_tensor("cpu", 4)
    model.register_buffer("cache", torch.ones(3))
    voxconv.export(model, x, tmp_path / "model", voxel_size=1)
    assert model.cache.eq(1).all()


def test_a_buffer_may_be_expanded(tmp_path):
    model = ME.MinkowskiLinear(4, 4)
    model.register_buffer("calls", torch.ones(2, 1).expand(2, 3))
    model.register_forward_pre_hook(lambda module, _: module.calls[:, 0].add_(1).tolist() and None)
    voxconv.export(model, random_tensor("cpu", 4), tmp_path / "model", voxel_size=1)
    assert model.calls.eq(1).all()


class Merging(ME.MinkowskiLinear):
    """Like a layer of LoRA's, it holds its update inside its weights in eval mode."""

    is_merged = False

    def train(self, mode):
        if mode == self.is_merged:
            self.linear.weight.data = self.linear.weight.data * (0.5 if mode else 2)
            self.is_merged = not mode
        return super().train(mode)


IN_EVAL_MODE = {"export": partial(voxconv.export, path="model", voxel_size=1), "summary": ME.utils.summary}


@pytest.mark.parametrize("use", IN_EVAL_MODE)
@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("part", [False, True])
def test_what_a_models_eval_changed_is_changed_back(tmp_path, monkeypatch, use, whole, part):
    monkeypatch.chdir(tmp_path)
    model = nn.Sequential(Merging(4, 4)).train(whole)
    weight = model[0].train(part).linear.weight.clone()
    IN_EVAL_MODE[use](model, random_tensor("cpu", 4))
    assert (model.training, model[0].training, model[0].is_merged) == (whole, part, not part)
    assert torch.equal(model[0].linear.weight, weight)


@pytest.mark.parametrize("use", IN_EVAL_MODE)
def test_a_model_trains_on_after_a_use_in_inference_mode(tmp_path, monkeypatch, use):
    monkeypatch.chdir(tmp_path)
    model, x = Merging(4, 4), random_tensor("cpu", 4)
    with torch.inference_mode():
        IN_EVAL_MODE[use](model, x)
    model(x).F.sum().backward()
    assert model.linear.weight.grad.any()


@pytest.mark.parametrize("use", IN_EVAL_MODE)
def test_an_error_in_a_models_train_leaves_no_file_and_no_hook(tmp_path, monkeypatch, use):
    class Failing(ME.MinkowskiLinear):
        def train(self, mode):
            if mode:
                raise NotImplementedError
            return super().train(mode)

    monkeypatch.chdir(tmp_path)
    model = Failing(4, 4)
    with pytest.raises(NotImplementedError):
        IN_EVAL_MODE[use](model, random_tensor("cpu", 4))
    assert model.training and torch.is_grad_enabled()
    assert not model._forward_hooks and not any(tmp_path.iterdir())


def test_a_replaced_file_keeps_its_mode(tmp_path):
    path = tmp_path / "model"
    path.touch(0o600)
    voxconv.export(conv(), random_tensor("cpu", 4), path, voxel_size=1)
    assert path.stat().st_mode & 0o777 == 0o600
    assert graph_of(path)[0]["version"] == 2


def test_the_second_power_is_a_square(device, tmp_path):
    check(
        Net(lambda x, a: with_features(x, a(x**2).F.pow(2.0) + torch.pow(x.F, 2)), conv()), device, tmp_path
    )
