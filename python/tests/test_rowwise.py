"""Activations, linear layers, MinkowskiFunctional, and what all layers that keep their rows share."""

import pickle
from copy import deepcopy

import pytest
import torch
from clouds import random_coordinates, random_tensor, with_features
from conftest import require_dtype
from torch import nn
from torch.testing import assert_close

import voxconv.minkowski as ME
import voxconv.minkowski.MinkowskiFunctional as MF

ACTIVATIONS = {
    **dict.fromkeys(["AlphaDropout", "GELU", "Hardsigmoid", "Hardswish", "LogSigmoid", "ReLU", "ReLU6"], ()),
    **dict.fromkeys(["RReLU", "SELU", "SiLU", "Sigmoid", "Softsign", "Tanh", "Tanhshrink"], ()),
    **dict.fromkeys(["CELU", "Dropout", "ELU", "Hardshrink", "LeakyReLU", "Softplus", "Softshrink"], (0.3,)),
    **dict.fromkeys(["LogSoftmax", "Softmax", "Softmin"], (1,)),
    "Hardtanh": (-0.5, 2),
    "PReLU": (3,),
    "Threshold": (0.1, 7),
}
SIZED = {
    "BatchNorm": (3,),
    "SyncBatchNorm": (3,),
    "InstanceNorm": (3,),
    "StableInstanceNorm": (3,),
    "Linear": (3, 5),
    "Sinusoidal": (3, 5),
}
LAYERS = ACTIVATIONS | SIZED
FUNCTIONS = {
    **dict.fromkeys(["celu", "elu", "gelu", "glu", "gumbel_softmax", "hardshrink", "hardsigmoid"], ()),
    **dict.fromkeys(["hardswish", "hardtanh", "logsigmoid", "normalize", "relu", "relu6", "rrelu"], ()),
    **dict.fromkeys(["selu", "sigmoid", "silu", "softplus", "softshrink", "softsign", "tanh"], ()),
    **dict.fromkeys(["log_softmax", "softmax", "softmin"], (1,)),
    **dict.fromkeys(["alpha_dropout", "dropout", "leaky_relu"], (0.3, True)),
    "batch_norm": (torch.arange(4.0), torch.full((4,), 2.0)),
    "linear": (torch.arange(8.0).view(2, 4),),
    "prelu": (torch.arange(4.0),),
    "tanhshrink": (),
    "threshold": (0.1, 7),
}
CLASS_LOSSES = ["cross_entropy", "multi_margin_loss", "nll_loss"]
LOSSES = [
    *CLASS_LOSSES,
    *("binary_cross_entropy", "binary_cross_entropy_with_logits", "hinge_embedding_loss", "kl_div"),
    *("l1_loss", "mse_loss", "multilabel_margin_loss", "multilabel_soft_margin_loss"),
    *("poisson_nll_loss", "smooth_l1_loss", "soft_margin_loss"),
]


def make(name, device="cpu"):
    return getattr(ME, f"Minkowski{name}")(*LAYERS[name]).to(device)


def seeded(function, *arguments):
    torch.manual_seed(5)
    return function(*arguments)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation_is_pytorchs(device, name):
    layer, plain = make(name, device), getattr(nn, name)(*ACTIVATIONS[name]).to(device)
    x = 4 * random_tensor(device)
    assert_close(seeded(layer, x).F, seeded(plain, x.F))
    assert list(layer.state_dict()) == list(plain.state_dict(prefix="module."))


@pytest.mark.parametrize("name", LAYERS)
def test_layer_keeps_the_kind_and_the_rows(device, name):
    layer, x = make(name, device), random_tensor(device)
    mode = ME.SparseTensorQuantizationMode.MAX_POOL
    field = ME.TensorField(x.F, x.C.float(), quantization_mode=mode)
    voxels, points = seeded(layer, x), seeded(layer, field)
    assert voxels.coordinate_map_key == x.coordinate_map_key
    assert points.coordinate_field_map_key == field.coordinate_field_map_key
    assert points.quantization_mode == mode
    assert_close(points.F, voxels.F)


@pytest.mark.parametrize("name", LAYERS)
def test_layer_takes_no_rows(device, name):
    layer, x = make(name, device), random_tensor(device, rows=0)
    out = layer(x).F
    assert out.shape == (0, 5 if name in ("Linear", "Sinusoidal") else 3)
    out.sum().backward()
    assert x.F.grad.shape == (0, 3)
    assert not any(parameter.grad.any() for parameter in layer.parameters())


@pytest.mark.parametrize("name", LAYERS)
def test_layer_copies_and_pickles(name):
    layer, x = make(name), random_tensor("cpu")
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    expected = seeded(layer, x).F
    for twin in (deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert_close(seeded(twin, x).F, expected)
        assert repr(twin).startswith(f"Minkowski{name}(")


@pytest.mark.parametrize("name", SIZED)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_layer_under_autocast(device, name, dtype):
    require_dtype(device, dtype)
    layer, x = make(name, device), random_tensor(device, dtype=dtype)
    expected = layer(with_features(x, x.F.float())).F
    with torch.autocast(device.type, dtype):
        out = layer(x).F
    assert_close(out.float(), expected, rtol=0, atol=2 * torch.finfo(dtype).eps * expected.abs().max().item())
    out.sum().backward()
    assert all(parameter.grad.dtype == torch.float32 for parameter in layer.parameters())


def test_bad_input_is_named():
    for name in LAYERS:
        with pytest.raises(TypeError, match=f"Minkowski{name} takes a SparseTensor .* not a torch.Tensor"):
            make(name)(torch.zeros(2, 3))
    for name in SIZED:
        with pytest.raises(ValueError, match="takes 3 channels, but its input has 2"):
            make(name)(random_tensor("cpu", channels=2))
    with pytest.raises(TypeError, match="relu takes"):
        MF.relu([1])
    with pytest.raises(ValueError, match="glu turns features"):
        MF.glu(random_tensor("cpu", rows=2), 0)


def test_in_place_activation_writes_to_its_input(device):
    x = random_tensor(device) * 1
    assert ME.MinkowskiReLU(inplace=True)(x).F is x.F
    assert x.F.min() == 0


def test_linear_and_sinusoidal(device):
    x, linear, wave = random_tensor(device), make("Linear", device), make("Sinusoidal", device)
    state = linear.state_dict()
    assert_close(linear(x).F, x.F @ state["linear.weight"].T + state["linear.bias"])
    assert list(ME.MinkowskiLinear(3, 5, bias=False).state_dict()) == ["linear.weight"]
    shapes = {key: value.shape for key, value in wave.state_dict().items()}
    assert shapes == {"kernel": (3, 5), "bias": (1, 5), "coef": (1, 5)}
    assert_close(wave(x).F, wave.coef * torch.sin(torch.addmm(wave.bias, x.F, wave.kernel)))


def test_adaptive_softmax_takes_a_target(device):
    layer, x = ME.MinkowskiAdaptiveLogSoftmaxWithLoss(8, 6, [2]).to(device), random_tensor(device, 8)
    target = torch.randint(6, (len(x),), device=device)
    assert_close(layer(x, target).loss, nn.functional.nll_loss(layer.module.log_prob(x.F), target))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_is_pytorchs(device, name):
    arguments = [value.to(device) if torch.is_tensor(value) else value for value in FUNCTIONS[name]]
    x = 4 * random_tensor(device, 4)
    expected = seeded(getattr(nn.functional, name), x.F.clone(), *arguments)
    out = seeded(getattr(MF, name), x, *arguments)
    assert out.coordinate_map_key == x.coordinate_map_key
    assert_close(out.F, expected)


@pytest.mark.parametrize("name", LOSSES)
def test_loss_is_pytorchs(device, name):
    coordinates = random_coordinates().to(device)
    features, target = torch.rand(2, len(coordinates), 4, device=device)
    if name in CLASS_LOSSES:
        target = target.argmax(1)
    elif name == "multilabel_margin_loss":
        target = target.argsort(1) - 1
    loss = getattr(MF, name)(ME.TensorField(features, coordinates), target, reduction="none")
    assert_close(loss, getattr(nn.functional, name)(features, target, reduction="none"))


def test_functions_pickle_and_nothing_else_is_public():
    imported = ("F", "SparseTensor", "TensorField")
    assert {name for name in vars(MF) if not name.startswith("_")} == {*FUNCTIONS, *LOSSES, *imported}
    assert pickle.loads(pickle.dumps(MF.relu)) is MF.relu
