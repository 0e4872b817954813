"""Derivatives beyond the first, and the ways of asking for them."""

import pytest
import torch
from clouds import random_tensor, with_features
from conftest import needs_torchscript
from every_operator import CHANNELS, NAMES, operator
from torch.autograd import functional, grad, gradcheck, gradgradcheck
from torch.testing import assert_close

import voxconv.minkowski as ME


def small(device, rows=14, dtype=torch.float64):
    return random_tensor(device, CHANNELS, dtype, rows=rows, dims=2, span=2)


def line(device, values=(1.0, 2.0, 4.0)):
    coordinates = torch.tensor([[0, i, 0, 0] for i in range(len(values))], dtype=torch.int32)
    features = torch.tensor(values, device=device)[:, None].requires_grad_()
    return ME.SparseTensor(features, coordinates.to(device))


def ones(device):
    layer = ME.MinkowskiConvolution(1, 1, 3, dimension=3).to(device)
    torch.nn.init.ones_(layer.kernel)
    return layer


def penalty_gradients(function, inputs):
    first = grad(function(*inputs).float().sin().sum(), inputs, create_graph=True)
    return grad(sum(g.float().square().sum() for g in first), inputs, allow_unused=True)


@pytest.mark.parametrize("name", NAMES)
def test_second_derivatives(device, name):
    function, inputs = operator(name, small(device))
    assert gradcheck(function, inputs, fast_mode=True)
    # gradgradcheck compares the recorded gradient with itself, so its value needs a check of its own.
    out = function(*inputs)
    weights = torch.randn_like(out)
    plain = grad(out, inputs, weights, retain_graph=True)
    assert_close(grad(out, inputs, weights, create_graph=True), plain)
    # It also passes over a gradient that is cut from the graph. The sine keeps each one in.
    assert gradgradcheck(lambda *given: function(*given).sin(), inputs, fast_mode=True)


@pytest.mark.parametrize("name", ["convolution", "max pooling", "instance norm", "multiply"])
def test_third_derivatives(device, name):
    function, inputs = operator(name, small(device))

    def first(*given):
        return grad(function(*given).sin().sum(), given, create_graph=True)

    assert gradgradcheck(first, inputs, fast_mode=True)


@pytest.mark.parametrize("name", NAMES)
def test_no_rows_give_zero_second_derivatives(device, name):
    function, inputs = operator(name, small(device, rows=0))
    for second in penalty_gradients(function, inputs):
        assert second is None or not second.any()


@pytest.mark.parametrize("name", NAMES)
def test_second_derivatives_under_autocast(device, name):
    x = small(device, dtype=torch.float32)
    function, (features, *parameters) = operator(name, x)
    # Values that bf16 holds exactly, so that both runs have the same maxima.
    inputs = [(t.detach() / 4).bfloat16().float().requires_grad_() for t in (features, *parameters)]
    expected = penalty_gradients(function, inputs)
    with torch.autocast(device.type, torch.bfloat16):
        seen = penalty_gradients(lambda f, *rest: function(f.bfloat16(), *rest), inputs)
    for ours, exact in zip(seen, expected, strict=True):
        assert ours.dtype == torch.float32
        assert (ours - exact).norm() <= 0.1 * exact.norm()


@pytest.mark.parametrize("name", NAMES)
def test_jvp_by_two_backward_passes(device, name):
    function, (features, *parameters) = operator(name, small(device))
    direction, step = torch.randn_like(features), 1e-6

    def along(f):
        return function(f, *parameters)

    expected = (along(features + step * direction) - along(features - step * direction)) / (2 * step)
    assert_close(functional.jvp(along, features, direction)[1], expected, atol=1e-6, rtol=1e-5)


def test_gradient_penalties(device):
    x, layer = line(device), ones(device)

    def kernel_gradient(s):
        (g,) = grad(s, x.F, create_graph=True)
        return grad(s + g.square().sum(), layer.kernel)[0][12:15].flatten().tolist()

    assert kernel_gradient(layer(x).F.sum()) == [13, 21, 16]
    curved = kernel_gradient((layer(x).F / 10).tanh().sum())
    assert curved == pytest.approx([0.2387, 0.5374, 0.4556], abs=1e-4)


def test_hessian(device):
    x, layer = line(device), ones(device)
    (g,) = grad(layer(x).F.square().sum(), x.F, create_graph=True)
    g.square().sum().backward()
    assert (g.flatten().tolist(), x.F.grad.flatten().tolist()) == ([20, 32, 26], [520, 752, 544])
    hessian = functional.hessian(lambda f: layer(with_features(x, f)).F.square().sum(), x.F)
    assert hessian.reshape(3, 3).tolist() == [[4, 4, 2], [4, 6, 4], [2, 4, 4]]


@pytest.mark.parametrize("values", [(3.0, 3.0, 1.0, 3.0), (1.0, torch.nan, torch.nan, -torch.inf)])
@pytest.mark.parametrize("pool", [ME.MinkowskiMaxPooling(3, dimension=3), ME.MinkowskiGlobalMaxPooling()])
def test_tied_maxima_agree_between_the_derivatives(device, pool, values):
    x = line(device, values)

    def function(f):
        return pool(with_features(x, f)).F

    direction = x.F.new_tensor([[1], [10], [100], [1000]])
    jacobian = functional.jacobian(function, x.F).reshape(-1, 4)
    assert torch.equal(functional.jvp(function, x.F, direction)[1], jacobian @ direction)


def test_weights_may_change_before_the_backward_under_autocast(device):
    x, layer = line(device), ones(device)
    with torch.autocast(device.type, torch.bfloat16):
        s = layer(x).F.sum()
    torch.nn.init.zeros_(layer.kernel)
    (g,) = grad(s, x.F, create_graph=True)
    assert g.flatten().tolist() == [2, 3, 2]
    assert grad(g.square().sum(), layer.kernel)[0][12:15].flatten().tolist() == [10, 14, 10]


@pytest.mark.parametrize(("stride", "slope"), [(1, 2), (4, 0.5)])
def test_interpolation_by_position(device, stride, slope):
    coordinates = torch.IntTensor([[0, 0], [0, stride], [0, 2 * stride]])
    x = ME.SparseTensor(torch.tensor([[1.0], [2], [4]]), coordinates, stride, device=device)
    points = [[0, 1.25 * stride], [0, torch.nan], [0, torch.inf], [0, 2.5 * stride], [1, 0.5]]
    query = torch.tensor(points, device=device, requires_grad=True)
    key, manager = x.coordinate_map_key, x.coordinate_manager
    for out in (
        x.features_at_coordinates(query),
        x.interpolate(ME.TensorField(query.detach(), query)).F,
        ME.MinkowskiInterpolationFunction.apply(x.F, query, key, manager)[0],
    ):
        assert out.flatten().tolist() == [2.5, 0, 0, 2, 0]
        assert grad(out.sum(), query)[0].tolist() == [[0, slope], [0, 0], [0, 0], [0, -2 * slope], [0, 0]]
    _, (rows, _), weights = ME.MinkowskiInterpolation(True, True)(x, query)
    assert grad(weights @ x.F[rows, 0], query)[0][:, 1].tolist() == [slope, 0, 0, -2 * slope, 0]


@pytest.mark.parametrize("name", ["interpolation by position", "splat by position"])
def test_positions_with_a_gradient_give_the_same_values(device, name):
    function, (features,) = operator(name, small(device))
    assert_close(function(features), function(features.detach()))


@needs_torchscript
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "function",
    [
        lambda x, f, c: ME.SparseTensor(f, c).F,
        lambda x, f, c: ME.TensorField(f, c.float()).sparse().F,
        lambda x, f, c: ME.to_sparse(f[None]).F,
        lambda x, f, c: ME.MinkowskiPruning()(x, f > 1).F,
        lambda x, f, c: x.features_at_coordinates(c.float()),
        lambda x, f, c: ME.spmm(c[:, 1], c[:, 1], f, (3, 3), f),
        lambda x, f, c: ME.utils.sparse_quantize(c, f)[1],
    ],
)
def test_a_trace_is_refused(device, function):
    x = line(device)
    with pytest.raises(RuntimeError, match=r"voxconv\.export"):
        torch.jit.trace(lambda f, c: function(x, f, c), (x.F.detach(), x.C), check_trace=False)


def test_a_vectorised_jacobian_is_refused_by_name(device):
    layer = ME.MinkowskiConvolution(1, 1, 3, dimension=1).to(device)
    rows = torch.tensor([[0, 0], [0, 1]], dtype=torch.int32, device=device)
    with pytest.raises(RuntimeError, match="vectorize=True"):
        torch.autograd.functional.jacobian(
            lambda F: layer(ME.SparseTensor(F, rows)).F, torch.ones(2, 1, device=device), vectorize=True
        )
