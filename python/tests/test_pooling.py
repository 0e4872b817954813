"""Local and global pooling."""

import copy
import pickle
from itertools import product

import pytest
import torch
from clouds import by_coordinate, random_tensor, with_features
from torch.testing import assert_close

import voxconv.minkowski as ME

REDUCE = {"Sum": torch.sum, "Avg": torch.mean, "Max": torch.amax}
LAYERS = {
    "sum": lambda: ME.MinkowskiSumPooling(3, dimension=3),
    "avg": lambda: ME.MinkowskiAvgPooling(3, 2, dimension=3),
    "max": lambda: ME.MinkowskiMaxPooling(2, 2, dimension=3),
    "transpose": lambda: ME.MinkowskiPoolingTranspose(3, 2, dimension=3),
    "global_sum": ME.MinkowskiGlobalSumPooling,
    "global_avg": ME.MinkowskiGlobalAvgPooling,
    "global_max": ME.MinkowskiGlobalMaxPooling,
}
each_layer = pytest.mark.parametrize("name", LAYERS)
each_reduction = pytest.mark.parametrize("kind", REDUCE)


def on_line(device, rows, values):
    features = torch.tensor(values, device=device, requires_grad=True)
    return ME.SparseTensor(features, torch.tensor(rows, dtype=torch.int32, device=device))


def reduce_rows(kind, features):
    return REDUCE[kind](features, 0) if len(features) else features.sum(0)


@each_reduction
@pytest.mark.parametrize(
    ("size", "stride", "dilation", "taps"), [(3, 1, 2, (-2, 0, 2)), (2, 3, 1, (0, 1)), (3, 3, 2, (0, 1, 2))]
)
def test_local_pooling_reduces_its_window(device, kind, size, stride, dilation, taps):
    x = random_tensor(device, dims=2)
    out = getattr(ME, f"Minkowski{kind}Pooling")(size, stride, dilation, dimension=2)(x)
    row_of = {tuple(row): place for place, row in enumerate(x.C.tolist())}
    assert set(by_coordinate(out)) == {(b, i - i % stride, j - j % stride) for b, i, j in row_of}
    for (b, i, j), got in zip(out.C.tolist(), out.F, strict=True):
        window = [(b, i + di, j + dj) for di, dj in product(taps, taps)]
        assert_close(got, reduce_rows(kind, x.F[[row_of[at] for at in window if at in row_of]]))


def test_custom_region(device):
    offsets = torch.IntTensor([[-1], [3]])
    kernel = ME.KernelGenerator(region_type=ME.RegionType.CUSTOM, region_offsets=offsets, dimension=1)
    x = on_line(device, [[0, 0], [0, 1], [0, 4]], [[1.0], [10.0], [100.0]])
    assert ME.MinkowskiSumPooling(kernel_generator=kernel)(x).F.tolist() == [[0], [101], [0]]


def test_maximum_of_an_empty_window_is_zero_and_has_no_gradient(device):
    x = on_line(device, [[0, 0], [0, 1]], [[-3.0], [-2.0]])
    out = ME.MinkowskiMaxPooling(3, dimension=1)(x, torch.IntTensor([[0, 9], [0, 0]]))
    out.F.sum().backward()
    assert out.F.tolist() == [[0], [-2]]
    assert x.F.grad.tolist() == [[0], [1]]


def test_striding_is_exact_far_from_the_origin(device):
    x = on_line(device, [[0, 2**24 + 3]], [[1.0]])
    assert by_coordinate(ME.MinkowskiAvgPooling(2, 2, dimension=1)(x)) == {(0, 2**24 + 2): [1]}


def test_transpose_returns_to_the_finer_voxels_or_makes_them(device):
    x = on_line(device, [[0, -1], [0, 3], [0, 5]], [[1.0], [2.0], [4.0]])
    coarse = ME.MinkowskiSumPooling(3, 3, dimension=1)(x)
    back = ME.MinkowskiPoolingTranspose(3, 3, dimension=1)(coarse)
    assert back.coordinate_map_key == x.coordinate_map_key
    assert back.F.tolist() == [[1], [6], [6]]
    shared = ME.KernelGenerator(3, 3, dimension=1)
    made = ME.MinkowskiPoolingTranspose(3, 3, kernel_generator=shared, expand_coordinates=True)(coarse)
    assert by_coordinate(made) == {(0, i): [1 if i < 0 else 6] for i in (-3, -2, -1, 3, 4, 5)}
    assert not shared.expand_coordinates


@each_reduction
@pytest.mark.parametrize("tensor_class", [ME.SparseTensor, ME.TensorField])
@pytest.mark.parametrize(
    "batch", [[4, 0, 3, 1, 2] * 3, [3, 0, 3, 0], [2, 0, 1], [0] * 5], ids=["many", "gap", "single", "one"]
)
def test_global_pooling_gives_the_items_in_order(device, kind, tensor_class, batch):
    rows = torch.tensor([[item, place] for place, item in enumerate(batch)], dtype=torch.int32, device=device)
    features = (torch.randn(len(batch), 3) - 2).to(device).requires_grad_()
    out = getattr(ME, f"MinkowskiGlobal{kind}Pooling")()(tensor_class(features, rows))
    items = range(max(batch) + 1)
    expected = torch.stack([reduce_rows(kind, features[rows[:, 0] == item]) for item in items])
    assert (out.C.tolist(), out.tensor_stride) == ([[item, 0] for item in items], [0])
    assert_close(out.F, expected)
    grad = torch.randn_like(expected)
    assert_close(torch.autograd.grad(out.F, features, grad), torch.autograd.grad(expected, features, grad))


@each_reduction
@pytest.mark.parametrize("variant", ["DEFAULT", "KERNEL", "PYTORCH_INDEX"])
def test_the_mode_chooses_the_global_reduction(device, kind, variant):
    x = random_tensor(device, batch_size=1)
    layer = ME.MinkowskiGlobalPooling(ME.PoolingMode[f"GLOBAL_{kind.upper()}_POOLING_{variant}"])
    assert_close(layer(x).F[0], reduce_rows(kind, x.F))


def test_global_pooling_onto_given_rows(device):
    x = on_line(device, [[0, 0], [1, 0], [1, 1]], [[1.0], [2.0], [4.0]])
    layer = ME.MinkowskiGlobalSumPooling()
    out = layer(x, torch.IntTensor([[1, 0], [3, 0], [0, 0]]))
    assert out.F.tolist() == [[6], [0], [1]]
    for target in (out, out.coordinate_map_key):
        assert by_coordinate(layer(x, target)) == by_coordinate(out)


@each_layer
def test_gradients(device, name):
    x = random_tensor(device, 2, torch.float64, stride=2, rows=12, span=2)
    layer = LAYERS[name]()
    assert torch.autograd.gradcheck(lambda features: layer(with_features(x, features)).F, x.F)


@each_layer
def test_empty_input(device, name):
    x = random_tensor(device, stride=2, rows=0)
    out = LAYERS[name]()(x)
    out.F.sum().backward()
    assert_close(out.F, x.F.new_zeros((0, 3)))
    assert x.F.grad.shape == (0, 3)


@each_layer
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_features_are_summed_in_fp32(device, name, dtype):
    x, layer = random_tensor(device, dtype=dtype, stride=2), LAYERS[name]()
    assert_close(layer(x).F, layer(with_features(x, x.F.double())).F.to(dtype))


@each_layer
def test_copies(device, name):
    x, layer = random_tensor(device, stride=2), LAYERS[name]()
    for other in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert repr(other) == repr(layer)
        assert torch.equal(other(x).F, layer(x).F)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("max", ME.MinkowskiLocalPoolingFunction),
        ("transpose", ME.MinkowskiLocalPoolingTransposeFunction),
        ("global_avg", ME.MinkowskiGlobalPoolingFunction),
    ],
)
def test_functions_set_the_output_key(device, name, function):
    x, layer, key = random_tensor(device, stride=2), LAYERS[name](), ME.CoordinateMapKey(4)
    kernel = [] if name.startswith("global") else [layer.kernel_generator]
    got = function().apply(x.F, layer.pooling_mode, *kernel, x.coordinate_map_key, key, x.coordinate_manager)
    assert torch.equal(got, layer(x).F)
    assert key == layer(x).coordinate_map_key


def test_global_function_tells_a_field_from_its_voxels(device):
    field = ME.TensorField(torch.tensor([[1.0], [3.0]]), torch.zeros(2, 2), device=device)
    mode = ME.PoolingMode.GLOBAL_SUM_POOLING_DEFAULT
    for x, expected in ((field, 4), (field.sparse(), 2)):
        got = ME.MinkowskiGlobalPoolingFunction.apply(x.F, mode, x.coordinate_key, None, x.coordinate_manager)
        assert got.tolist() == [[expected]]


def test_bad_input(device):
    x = random_tensor(device)
    with pytest.raises(ValueError, match="dimension must be given"):
        ME.MinkowskiMaxPooling(2, 2)
    with pytest.raises(ValueError, match="kernel_size"):
        ME.MinkowskiAvgPooling(dimension=3)
    with pytest.raises(ValueError, match="GLOBAL"):
        ME.MinkowskiGlobalPooling(ME.PoolingMode.LOCAL_MAX_POOLING)
    with pytest.raises(ValueError, match="has dimension 2"):
        ME.MinkowskiSumPooling(3, dimension=2)(x)
    with pytest.raises(ValueError, match="does not divide"):
        LAYERS["transpose"]()(x)
    with pytest.raises(ValueError, match="globally pooled"):
        LAYERS["sum"]()(ME.MinkowskiGlobalPooling()(x))
    for name in ("sum", "global_sum"):
        with pytest.raises(TypeError, match="takes a SparseTensor"):
            LAYERS[name]()(x.F)
        with pytest.raises(ValueError, match="another coordinate manager"):
            LAYERS[name]()(x, random_tensor(device))
        with pytest.raises(TypeError, match="coordinates must be"):
            LAYERS[name]()(x, [[0, 0, 0, 0]])
