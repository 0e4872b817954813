import copy
import pickle

import pytest
import torch
from clouds import by_coordinate, random_tensor, with_features
from conftest import require_dtype
from torch.func import functional_call

import voxconv
import voxconv.minkowski as ME

OFFSETS = torch.tensor([[1, 0, 0], [0, -2, 1]])


def custom():
    return ME.KernelGenerator(region_type=ME.RegionType.CUSTOM, region_offsets=OFFSETS, dimension=3)


def cross():
    return ME.KernelGenerator(3, region_type=ME.RegionType.HYPER_CROSS, dimension=3)


LAYERS = {
    "k3": lambda: ME.MinkowskiConvolution(3, 2, 3, bias=True, dimension=3),
    "k1": lambda: ME.MinkowskiConvolution(3, 2, 1, bias=True, dimension=3),
    "strided": lambda: ME.MinkowskiConvolution(3, 2, 2, 2, dimension=3),
    "expand": lambda: ME.MinkowskiConvolution(3, 2, 2, expand_coordinates=True, dimension=3),
    "custom": lambda: ME.MinkowskiConvolution(3, 2, kernel_generator=custom(), dimension=3),
    "transposed": lambda: ME.MinkowskiConvolutionTranspose(3, 2, 2, 2, bias=True, dimension=3),
    "generative": lambda: ME.MinkowskiGenerativeConvolutionTranspose(3, 2, 2, 2, dimension=3),
    "channelwise": lambda: ME.MinkowskiChannelwiseConvolution(
        3, kernel_generator=cross(), bias=True, dimension=3
    ),
}
every_layer = pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)


@every_layer
def test_gradients(device, make):
    layer = make().double().to(device)
    x = random_tensor(device, dtype=torch.float64, stride=2, rows=12, span=2)
    names, values = zip(*layer.named_parameters(), strict=True)

    def run(features, *parameters):
        return functional_call(layer, dict(zip(names, parameters, strict=True)), with_features(x, features)).F

    assert torch.autograd.gradcheck(run, (x.F, *values), fast_mode=True)


@every_layer
def test_no_rows_give_zero_gradients(device, make):
    layer = make().to(device)
    out = layer(random_tensor(device, stride=2, rows=0))
    out.F.sum().backward()
    assert len(out) == 0
    assert all(torch.equal(p.grad, torch.zeros_like(p)) for p in layer.parameters())


@every_layer
def test_copies_compute_the_same(device, make):
    layer, x = make().to(device), random_tensor(device, stride=2)
    expected = layer(x).F
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(twin(x).F, expected)


@every_layer
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 2e-3), (torch.bfloat16, 2e-2)])
def test_autocast(device, make, dtype, tolerance):
    require_dtype(device, dtype)
    layer, x = make().to(device), random_tensor(device, stride=2)
    leaves = (x.F, *layer.parameters())
    exact = layer(x).F
    with torch.autocast(device.type, dtype):
        narrow = layer(x).F
        with torch.no_grad():
            assert torch.equal(layer(x).F, narrow)
    assert narrow.dtype == dtype
    weights = torch.randn_like(exact)
    results = [(out, *torch.autograd.grad((out * weights).sum(), leaves)) for out in (exact, narrow)]
    for wanted, got in zip(*results, strict=True):
        assert (got - wanted).abs().max() <= tolerance * wanted.abs().max()
    assert all(gradient.dtype == torch.float32 for gradient in results[1][1:])


def test_it_equals_a_dense_convolution(device):
    layer = ME.MinkowskiConvolution(3, 2, 3, dilation=2, bias=True, dimension=3).double().to(device)
    x = random_tensor(device, dtype=torch.float64, rows=300)
    weight = layer.kernel.view(3, 3, 3, 3, 2).permute(4, 3, 2, 1, 0)
    dense = torch.conv3d(x.dense(min_coordinate=-4)[0], weight, layer.bias[0], padding=2, dilation=2)
    b, i, j, k = (x.C + torch.tensor([0, 4, 4, 4], device=device)).T
    torch.testing.assert_close(layer(x).F, dense[b, :, i, j, k])


def test_custom_offsets_scale_with_the_tensor_stride(device):
    layer = ME.MinkowskiConvolution(1, 1, kernel_generator=custom(), dimension=3).to(device)
    layer.kernel.data = torch.tensor([[[1.0]], [[10.0]]], device=device)
    coordinates = torch.tensor([[0, 0, 0, 0], [0, 2, 0, 0], [0, 0, -4, 2]], dtype=torch.int32)
    x = ME.SparseTensor(torch.tensor([[1.0], [2], [4]]), coordinates, 2, device=device)
    assert layer(x).F.tolist() == [[42], [0], [0]]


def test_any_layout_of_features_and_gradients(device):
    layer, x = LAYERS["k3"]().to(device), random_tensor(device)
    wide = torch.cat((x.F, x.F), 1)
    expected = layer(x).F
    (gradient,) = torch.autograd.grad(expected, x.F, torch.ones_like(expected))
    for view in (wide[:, 3:], x.F.T.contiguous().T):
        out = layer(with_features(x, view)).F
        assert torch.equal(out, expected)
        # The gradient of a sum has strides of 0.
        assert torch.equal(torch.autograd.grad(out.sum(), view)[0], gradient)


def test_each_tensor_of_a_manager_returns_to_its_own_voxels(device):
    down, up = (
        LAYERS["strided"]().to(device),
        ME.MinkowskiConvolutionTranspose(2, 1, 2, 2, dimension=3).to(device),
    )
    first = random_tensor(device)
    second = random_tensor(device, seed=1, manager=first.coordinate_manager)
    for x in (first, second):
        assert up(down(x)).coordinate_map_key == x.coordinate_map_key


def test_a_transposed_layer_falls_back_on_the_first_map_of_its_stride(device):
    fine = random_tensor(device)
    coarse = random_tensor(device, stride=2, manager=fine.coordinate_manager)
    assert LAYERS["transposed"]().to(device)(coarse).coordinate_map_key == fine.coordinate_map_key


@pytest.mark.parametrize("name", ["k1", "k3", "channelwise"])
def test_given_coordinates(device, name):
    layer, x = LAYERS[name]().to(device), random_tensor(device, stride=2)
    everywhere, given = by_coordinate(layer(x)), layer(x, x.C[5:9].flip(0))
    assert given.tensor_stride == [2, 2, 2]
    torch.testing.assert_close(
        given.F.tolist(), [everywhere[tuple(row)] for row in x.C[5:9].flip(0).tolist()]
    )


def test_expansion_gives_the_outputs_that_read_an_input(device):
    x = ME.SparseTensor(torch.ones(1, 1), torch.tensor([[0, -6]]), device=device)
    layer = ME.MinkowskiConvolution(1, 1, 2, expand_coordinates=True, dimension=1).to(device)
    assert sorted(layer(x).C.tolist()) == [[0, -7], [0, -6]]


def test_a_strided_point_kernel_on_one_axis_keeps_its_stride(device):
    x = ME.SparseTensor(torch.ones(2, 1), torch.tensor([[0, 2**24 + 2], [0, 2**24 + 3]]), device=device)
    assert ME.MinkowskiConvolution(1, 1, 1, 2, dimension=1).to(device)(x).C.tolist() == [[0, 2**24 + 2]]


def test_the_function_sets_its_output_key(device):
    layer, x, key = LAYERS["strided"]().to(device), random_tensor(device), ME.CoordinateMapKey(4)
    arguments = (
        layer.kernel_generator,
        layer.convolution_mode,
        x.coordinate_map_key,
        key,
        x.coordinate_manager,
    )
    assert torch.equal(ME.MinkowskiConvolutionFunction().apply(x.F, layer.kernel, *arguments), layer(x).F)
    assert key == layer(x).coordinate_map_key


def test_tf32_follows_pytorch(gpu):
    if torch.cuda.get_device_capability() < (8, 0) or "compute_75" in voxconv._native.cuda_info()[0]:
        pytest.skip("the kernels for sm_75 have no tf32")
    layer, x = ME.MinkowskiConvolution(32, 32, 3, dimension=3).to(gpu), random_tensor(gpu, channels=32)
    strict = layer(x).F
    torch.set_float32_matmul_precision("high")
    try:
        fast = layer(x).F
    finally:
        torch.set_float32_matmul_precision("highest")
    assert 1e-5 < (fast - strict).abs().max() / strict.abs().max() < 2e-3


def test_bad_input_is_named(device):
    layer, x = LAYERS["k3"]().to(device), random_tensor(device)
    for given, error, cause in [
        (x.F, TypeError, "takes a SparseTensor"),
        (random_tensor(device, dims=2), ValueError, "dimension 3"),
        (random_tensor(device, channels=4), ValueError, "3 channels, but its input has 4"),
        (random_tensor(device, dtype=torch.float64), voxconv.Error, "(?i)f32.*f64|f64.*f32"),
        (with_features(x, x.F.long()), TypeError, "int64"),
    ]:
        with pytest.raises(error, match=cause):
            layer(given)
    with pytest.raises(ValueError, match="does not divide"):
        LAYERS["transposed"]().to(device)(x)
    with pytest.raises(ValueError, match="kernel_size"):
        ME.MinkowskiConvolution(1, 1, dimension=3)
    with pytest.raises(ValueError, match="dimension"):
        ME.MinkowskiConvolution(1, 1, 3)


def test_coordinates_may_miss_the_multiples_of_their_stride(device):
    rows, features = torch.tensor([[0, 1], [0, 5], [0, 6]]), torch.tensor([[1.0], [2], [4]])
    x = ME.SparseTensor(features, rows, tensor_stride=4, device=device)

    def run(layer, given=x):
        for parameter in layer.to(device).parameters():
            parameter.data = 10.0 ** torch.arange(len(parameter), device=device).view(-1, 1, 1)
        return {row[1]: value for row, (value,) in by_coordinate(layer(given)).items()}

    assert run(ME.MinkowskiConvolution(1, 1, 3, dimension=1)) == {1: 210, 5: 21, 6: 40}
    assert run(ME.MinkowskiConvolution(1, 1, 2, 2, dimension=1)) == {0: 0}
    up = ME.MinkowskiConvolutionTranspose(1, 1, 2, 2, dimension=1)
    assert run(up) == {1: 1, 3: 10, 5: 2, 7: 20, 6: 4, 8: 40}
    pool = ME.MinkowskiSumPooling(2, 2, dimension=1)
    assert run(pool) == {0: 7}
    assert run(ME.MinkowskiPoolingTranspose(2, 2, dimension=1), pool(x)) == {1: 7, 5: 7, 6: 7}
    for refused in (x.dense, lambda: x.features_at_coordinates(x.C.float())):
        with pytest.raises(ValueError, match="multiples of their tensor stride"):
            refused()


@pytest.mark.parametrize("stride", [1, 2])
def test_a_transposed_layer_returns_to_the_voxels_from_before_pruning(device, stride):
    first = random_tensor(device, seed=1)
    x = random_tensor(device, manager=first.coordinate_manager)
    coarse = ME.MinkowskiSumPooling(stride, stride, dimension=3)(x)
    pruned = ME.MinkowskiPruning()(coarse, coarse.F[:, 0] > 0)
    up = ME.MinkowskiConvolutionTranspose(3, 1, 3, stride, dimension=3).to(device)
    assert up(pruned).coordinate_map_key == x.coordinate_map_key
