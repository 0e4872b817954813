"""Forward mode and `torch.func`, against plain autograd and finite differences."""

import pytest
import torch
from clouds import random_coordinates, random_tensor, with_features
from every_operator import CHANNELS, NAMES, operator
from networks import MinkUNet, ResNet
from torch import func
from torch.autograd import forward_ad, functional, grad
from torch.testing import assert_close

import voxconv.minkowski as ME

# PyTorch refuses to update running statistics under a transform.
TRACKING = ("batch norm", "sync batch norm")
TRANSFORMABLE = [name for name in NAMES if name not in TRACKING]
# Their coordinates follow from the features, so each sample would have a map of its own.
MOVING = ("interpolation by position", "interpolation at a moving field", "splat by position", "from dense")

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script", "ignore:There is a performance drop")


def case(name, device, rows=14, dtype=torch.float64):
    """An operator, its inputs, and a direction for each."""
    function, inputs = operator(name, random_tensor(device, CHANNELS, dtype, rows=rows, dims=2, span=2))
    return function, tuple(x.detach() for x in inputs), tuple(map(torch.randn_like, inputs))


def loss_of(function):
    return lambda *inputs: function(*inputs).sin().sum()


def gradient_of(function, inputs):
    return func.grad(loss_of(function), tuple(range(len(inputs))))


def difference(function, inputs, directions, step=1e-6):
    ahead, behind = (
        function(*(x + sign * step * d for x, d in zip(inputs, directions, strict=True))) for sign in (1, -1)
    )
    return (ahead - behind) / (2 * step)


def assert_near(actual, expected):
    assert_close(actual, expected, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("rows", [14, 0])
@pytest.mark.parametrize("name", TRANSFORMABLE)
def test_grad_and_vjp(device, name, rows):
    function, inputs, _ = case(name, device, rows)
    out, pull = func.vjp(function, *inputs)
    assert_close(out, function(*inputs))
    expected = functional.vjp(loss_of(function), inputs)[1]
    assert_close(gradient_of(function, inputs)(*inputs), expected)
    assert_close(pull(out.cos()), expected)
    with torch.no_grad():
        assert_close(pull(out.cos()), expected)


@pytest.mark.parametrize("rows", [14, 0])
@pytest.mark.parametrize("name", NAMES)
def test_forward_mode(device, name, rows):
    function, inputs, directions = case(name, device, rows)
    expected = difference(function, inputs, directions)
    with torch.no_grad(), forward_ad.dual_level():
        out = function(*map(forward_ad.make_dual, inputs, directions))
        assert_near(forward_ad.unpack_dual(out).tangent, expected)
    if name not in TRACKING:
        assert_near(func.jvp(function, inputs, directions)[1], expected)


@pytest.mark.parametrize("name", TRANSFORMABLE)
def test_every_mix_of_two_modes(device, name):
    function, inputs, directions = case(name, device)
    first, every = gradient_of(function, inputs), tuple(range(len(inputs)))

    def along(gradients):
        return sum((g * d).sum() for g, d in zip(gradients, directions, strict=True))

    def slope(*given):
        return func.jvp(loss_of(function), given, directions)[1]

    expected = functional.vhp(loss_of(function), inputs, directions)[1]
    assert_close(func.grad(lambda *given: along(first(*given)), every)(*inputs), expected)
    assert_close(func.jvp(first, inputs, directions)[1], expected)
    assert_close(func.grad(slope, every)(*inputs), expected)
    assert_close(func.jvp(slope, inputs, directions)[1], along(expected))


@pytest.mark.parametrize("name", NAMES)
def test_a_tangent_on_a_gradient(device, name):
    function, inputs, _ = case(name, device)
    out = function(*(x.requires_grad_() for x in inputs))
    direction = torch.randn_like(out)
    expected = grad(out, inputs, direction, retain_graph=True)
    with forward_ad.dual_level():
        gradients = grad(out, inputs, forward_ad.make_dual(torch.ones_like(out), direction))
        assert_close([forward_ad.unpack_dual(g).tangent for g in gradients], expected)


@pytest.mark.parametrize("rows", [5, 0])
@pytest.mark.parametrize("name", TRANSFORMABLE)
def test_jacobians(device, name, rows):
    function, inputs, _ = case(name, device, rows)
    every, shape = tuple(range(len(inputs))), function(*inputs).shape
    zeros = tuple(x.new_zeros((*shape, *x.shape)) for x in inputs)
    expected = functional.jacobian(function, inputs) if rows else zeros
    assert_close(func.jacfwd(function, every)(*inputs), expected)
    assert_close(func.jacrev(function, every)(*inputs), expected)


@pytest.mark.parametrize("name", TRANSFORMABLE)
def test_vmap_gives_each_sample_its_gradient(device, name):
    function, inputs, others = case(name, device)
    first = gradient_of(function, inputs)
    stacked = [torch.stack(pair, 1) for pair in zip(inputs, others, strict=True)]
    if name in MOVING:
        with pytest.raises(RuntimeError, match="vmap"):
            func.vmap(first, 1)(*stacked)
    else:
        expected = [torch.stack(pair) for pair in zip(first(*inputs), first(*others), strict=True)]
        assert_close(func.vmap(first, 1)(*stacked), expected)


@pytest.mark.parametrize("name", TRACKING)
def test_running_statistics_are_refused(device, name):
    function, inputs, _ = case(name, device)
    with pytest.raises(RuntimeError, match="mutate a captured Tensor"):
        gradient_of(function, inputs)(*inputs)


def test_functionalize_is_refused(device):
    function, inputs, _ = case("convolution", device)
    with pytest.raises(RuntimeError, match=r"(?i)functionalize"):
        func.functionalize(function)(*inputs)


@pytest.mark.parametrize("name", ["convolution", "sum pooling", "instance norm", "multiply"])
def test_autocast(device, name):
    function, inputs, directions = case(name, device, dtype=torch.float32)
    with torch.autocast(device.type, torch.bfloat16):
        out, tangent = func.jvp(function, inputs, directions)
        assert out.dtype == tangent.dtype == function(*inputs).dtype
        seen = gradient_of(function, inputs)(*inputs)
    exact = func.jvp(function, inputs, directions)[1], *gradient_of(function, inputs)(*inputs)
    for ours, theirs in zip((tangent.float(), *seen), exact, strict=True):
        assert ours.dtype == torch.float32
        assert (ours - theirs).norm() <= 0.1 * theirs.norm()


def from_voxels(model, features, rows):
    return model(ME.SparseTensor(features, rows + 0)).F


def from_points(model, features, rows):
    field = ME.TensorField(features, rows * rows.new_tensor([1, 0.5, 0.5, 0.5], dtype=torch.float64))
    return model(field.sparse()).slice(field).F


def from_quantized(model, features, rows):
    cells, kept = ME.utils.sparse_quantize(rows[:, 1:], features, quantization_size=2, device=rows.device)
    batched = ME.utils.batched_coordinates([cells], device=rows.device)
    return model(ME.SparseTensor(kept, batched)).decomposed_features[0]


@pytest.mark.parametrize(
    ("network", "run"),
    [(MinkUNet, from_voxels), (ResNet, from_voxels), (MinkUNet, from_points), (MinkUNet, from_quantized)],
)
def test_a_network_that_makes_its_own_input(device, network, run):
    model = network(3, 4).to(device, torch.float64).eval()
    rows = random_coordinates(200, span=200 if network is ResNet else 6).to(device)
    features = torch.randn(len(rows), 3, dtype=torch.float64, device=device, requires_grad=True)
    parameters = dict(model.named_parameters())

    def loss(given, values):
        return run(lambda x: func.functional_call(model, given, x), values, rows).sin().sum()

    expected = grad(loss(parameters, features), (*parameters.values(), features))
    of_parameters, of_features = func.grad(loss, (0, 1))(parameters, features)
    assert_close((*of_parameters.values(), of_features), expected)
    slope = func.jvp(loss, (parameters, features), (of_parameters, of_features))[1]
    assert_close(slope, sum(g.square().sum() for g in expected))


def test_a_sparse_tensor_as_the_argument(device):
    x = random_tensor(device, dtype=torch.float64)
    layer = ME.MinkowskiConvolution(3, 2, 3, 2, dimension=3).to(device, torch.float64)
    gradient = func.grad(lambda given: layer(given).F.sin().sum())(x)
    assert gradient.coordinate_map_key == x.coordinate_map_key
    assert_close(gradient.F, grad(layer(x).F.sin().sum(), x.F)[0])
    assert_close(func.jvp(layer, (x,), (gradient,))[1].F, layer(gradient).F)


def test_what_a_transform_caches_serves_later_calls(device):
    x = random_tensor(device)

    def loss(features):
        return features[x.decomposition_permutations[0]].sum() * x.C.sum() + x.unique_index.sum()

    func.grad(loss)(x.F)
    assert x.C.cpu().numpy().shape == (len(x), 4)
    assert x.unique_index.tolist() == list(range(len(x)))
    assert torch.equal(ME.SparseTensor(x.F, x.C).C, x.C)


def test_wrong_operands_are_refused_under_a_transform(device):
    x = random_tensor(device)
    layer = ME.MinkowskiConvolution(3, 2, 3, dimension=3).to(device, torch.float64)
    with pytest.raises(TypeError, match="float64"):
        func.grad(lambda f: layer(with_features(x, f)).F.sum())(x.F)
    narrow = random_tensor(device, 1, manager=x.coordinate_manager, seed=1)
    with pytest.raises(ValueError, match="channels"):
        func.grad(lambda f: (with_features(x, f) + narrow).F.sum())(x.F)


def test_batch_norm_in_training_has_a_right_tangent_of_a_tangent(device):
    x = random_tensor(device, 3, torch.float64, rows=14)
    norm, direction = ME.MinkowskiBatchNorm(3, track_running_stats=False).to(x.F), torch.randn_like(x.F)

    def slope(features):
        return func.jvp(lambda f: norm(with_features(x, f)).F.sin().sum(), (features,), (direction,))[1]

    given = (x.F.detach(),)
    assert_near(func.jvp(slope, given, (direction,))[1], difference(slope, given, (direction,)))
