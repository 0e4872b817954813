import copy
import operator
import pickle

import pytest
import torch
from clouds import by_coordinate, random_coordinates, random_tensor, with_features

import voxconv
import voxconv.minkowski as ME

Mode = ME.SparseTensorQuantizationMode


def line(device, xs, values, manager=None, stride=1):
    coordinates = torch.tensor([[0, x] for x in xs], dtype=torch.int32, device=device)
    features = torch.tensor(values, dtype=torch.float64, device=device)[:, None]
    return ME.SparseTensor(features, coordinates, stride, coordinate_manager=manager)


def test_distinct_rows_keep_their_order_and_their_memory(device):
    coordinates = random_coordinates().to(device)
    features = torch.randn(len(coordinates), 3, device=device)
    x = ME.SparseTensor(features, coordinates)
    assert x.F is features
    assert torch.equal(x.C, coordinates)
    assert x.unique_index.tolist() == x.inverse_mapping.tolist() == list(range(len(x)))


@pytest.mark.parametrize(
    ("mode", "merged"),
    [
        (Mode.RANDOM_SUBSAMPLE, -3),
        (Mode.UNWEIGHTED_SUM, -4),
        (Mode.UNWEIGHTED_AVERAGE, -2),
        (Mode.MAX_POOL, -1),
    ],
)
def test_duplicates_merge(device, mode, merged):
    coordinates = torch.tensor([[0, 5], [0, 2], [0, 5]], dtype=torch.int32, device=device)
    x = ME.SparseTensor(
        torch.tensor([[-3.0], [10], [-1]], device=device), coordinates, quantization_mode=mode
    )
    assert x.F.tolist() == [[merged], [10]]
    assert (x.unique_index.tolist(), x.inverse_mapping.tolist()) == ([0, 1], [0, 1, 0])


def test_labels_can_be_features(device):
    coordinates = torch.tensor([[0, 1], [0, 0], [0, 1]], dtype=torch.int32, device=device)
    x = ME.SparseTensor(torch.tensor([[7], [8], [9]], device=device), coordinates)
    assert x.F.tolist() == [[7], [8]]
    assert x.dense()[0].tolist() == [[[8, 7]]]


def test_float_coordinates_round_down_with_a_warning(device):
    with pytest.warns(UserWarning, match="rounded down"):
        x = ME.SparseTensor(torch.ones(2, 1), torch.tensor([[0, -0.5], [1, 1.5]]), device=device)
    assert x.C.tolist() == [[0, -1], [1, 1]]


@pytest.mark.parametrize(
    ("rows", "options", "error", "cause"),
    [
        ([[0, 1]], {}, ValueError, "2 rows of features, but 1"),
        ([[0, 1], [0, 2**31]], {}, ValueError, "int32"),
        ([[0, 1], [-1, 2]], {}, voxconv.Error, "batch"),
        ([[0, 1], [0, 2]], {"tensor_stride": -2}, ValueError, "positive"),
        ([[0, 1], [0, 2]], {"tensor_stride": [1, 1]}, ValueError, "2 values"),
        ([[0, 1], [0, 1]], {"quantization_mode": Mode.NO_QUANTIZATION}, ValueError, "NO_QUANTIZATION"),
        ([[0], [1]], {}, ValueError, "1 to 7"),
        ([[0, 1], [0, 2]], {"coordinate_manager": ME.CoordinateManager(3)}, ValueError, "3 axes"),
    ],
)
def test_bad_input_is_named(device, rows, options, error, cause):
    with pytest.raises(error, match=cause):
        ME.SparseTensor(torch.ones(2, 1), torch.tensor(rows), device=device, **options)


def test_features_must_fit_the_key(device):
    x = random_tensor(device)
    with pytest.raises(ValueError, match="rows of features"):
        with_features(x, x.F[1:])
    with pytest.raises(ValueError, match="no map"):
        ME.SparseTensor(
            x.F,
            coordinate_map_key=ME.CoordinateMapKey([2, 2, 2], ""),
            coordinate_manager=x.coordinate_manager,
        )


def test_devices_must_agree(gpu):
    x = random_tensor(gpu)
    with pytest.raises(ValueError, match="cpu"):
        ME.MinkowskiConvolution(3, 2, 3, dimension=3)(x)
    with pytest.raises(ValueError, match="manager is on cuda"):
        random_tensor("cpu", manager=x.coordinate_manager)


def test_a_batch_item_may_be_empty(device):
    coordinates = torch.tensor([[2, 0], [0, 0], [2, 1], [0, 1]], dtype=torch.int32)
    x = ME.SparseTensor(torch.arange(4.0)[:, None], coordinates, device=device)
    assert [part.flatten().tolist() for part in x.decomposed_features] == [[1, 3], [], [0, 2]]
    assert [part.tolist() for part in x.decomposed_coordinates] == [[[0], [1]], [], [[0], [1]]]
    assert x.features_at(3).shape == (0, 1)


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        (operator.add, [6, 11, 4]),
        (operator.sub, [6, 7, -4]),
        (operator.mul, [0, 18, 0]),
        (operator.truediv, [6, 4.5, 0]),
    ],
)
def test_arithmetic_across_maps(device, operation, expected):
    a = line(device, [0, 1], [6, 9])
    b = line(device, [2, 1], [4, 2], a.coordinate_manager)
    assert by_coordinate(operation(a, b)) == {(0, x): [value] for x, value in enumerate(expected)}
    leaves = a.F.requires_grad_(), b.F.requires_grad_()
    assert torch.autograd.gradcheck(
        lambda f, g: operation(with_features(a, f), with_features(b, g)).F, leaves
    )


def test_arithmetic_on_one_map(device):
    a = line(device, [0, 1], [6, 9])
    assert (2 * (a + a) - torch.ones(1, device=device)).F.tolist() == [[23], [35]]
    assert (18 / (12 - a)).F.tolist() == [[3], [6]]
    features = a.F
    a += a
    assert a.F is features
    assert features.tolist() == [[12], [18]]
    with pytest.raises(AssertionError, match="different coordinate managers"):
        a + line(device, [0, 1], [1, 1])
    with pytest.raises(ValueError, match="share one map"):
        a += line(device, [0, 2], [1, 1], a.coordinate_manager)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
def test_equal_rows_under_two_keys_go_together(device, order):
    x = line(device, [0, 1, 2], [1, 2, 4])
    tens = (10 * x.F)[order].requires_grad_()
    other = ME.SparseTensor(tens, x.C[order], coordinate_manager=x.coordinate_manager)
    joined = ME.cat(x, other)
    assert joined.F.tolist() == [[1, 10], [2, 20], [4, 40]]
    assert joined.coordinate_map_key == x.coordinate_map_key
    assert torch.equal(torch.autograd.grad(joined.F.prod(1).sum(), tens)[0], x.F[order])
    x += other
    assert x.F.tolist() == [[11], [22], [44]]
    for wrong in (
        line(device, [0, 1], [1, 1], x.coordinate_manager),
        line(device, [0, 1, 2], [1] * 3, x._manager, 2),
    ):
        with pytest.raises(ValueError, match="equal coordinates"):
            ME.cat(x, wrong)


def test_fields_with_equal_points_go_together(device):
    points = torch.tensor([[0, 0.5], [0, torch.nan]], device=device)
    a = ME.TensorField(torch.ones(2, 1, device=device), points)
    b = ME.TensorField(2 * a.F, points, coordinate_manager=a.coordinate_manager)
    assert ME.cat(a, b, a + b).F.tolist() == [[1, 2, 3]] * 2
    with pytest.raises(ValueError, match="equal coordinates"):
        a + ME.TensorField(a.F, points * 2, coordinate_manager=a.coordinate_manager)


def test_dense_reports_the_origin_that_it_used(device):
    x = line(device, [2, 6], [1, 2], stride=2)
    dense, origin, stride = x.dense()
    assert (dense.tolist(), origin.tolist(), stride.tolist()) == ([[[0, 1, 0, 2]]], [[0]], [2])
    assert x.dense(min_coordinate=torch.IntTensor([2]), contract_stride=False)[0].tolist() == [
        [[1, 0, 0, 0, 2]]
    ]
    assert torch.autograd.gradcheck(lambda f: with_features(x, f).dense()[0], x.F.requires_grad_())


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"min_coordinate": 4}, "below"), ({"min_coordinate": 1}, "multiple"), ({"shape": (1, 1, 3)}, "room")],
)
def test_dense_refuses_a_grid_that_misses_rows(device, options, cause):
    with pytest.raises(ValueError, match=cause):
        line(device, [2, 6], [1, 2], stride=2).dense(**options)


def test_an_empty_tensor_is_dense_zeros(device):
    x = ME.SparseTensor(torch.zeros(0, 2), torch.zeros(0, 3, dtype=torch.int32), device=device)
    assert torch.equal(x.dense(torch.Size([1, 2, 3, 4]))[0].cpu(), torch.zeros(1, 2, 3, 4))


def test_torch_sparse(device):
    x = line(device, [-2, 2], [1, 2], stride=2)
    coo, origin, _ = x.sparse()
    assert (coo.to_dense().tolist(), origin.tolist()) == ([[[1], [0], [2]]], [[-1]])
    assert x.C.tolist() == [[0, -2], [0, 2]]


def test_keys_are_values(device):
    key = random_tensor(device, stride=2).coordinate_map_key
    same = ME.CoordinateMapKey(*key.get_key())
    assert key == same == copy.deepcopy(key) == pickle.loads(pickle.dumps(key))
    assert hash(key) == hash(same)
    assert not ME.CoordinateMapKey(4).is_key_set()


@pytest.mark.parametrize("kind", [ME.SparseTensor, ME.TensorField])
def test_tensors_copy_and_pickle(device, kind):
    coordinates = random_coordinates(stride=2).to(device)
    x = kind(torch.randn(len(coordinates), 2, device=device), coordinates, 2, quantization_mode=Mode.MAX_POOL)
    deep, loaded = copy.deepcopy(x), pickle.loads(pickle.dumps(x))
    for twin in (deep, loaded):
        assert torch.equal(twin.F, x.F) and torch.equal(twin.C, x.C)
        assert twin.F.data_ptr() != x.F.data_ptr()
        assert (type(twin), twin.tensor_stride, twin.quantization_mode) == (kind, [2, 2, 2], Mode.MAX_POOL)
    assert not (deep - x).F.any()


def test_what_inference_caches_serves_training(device):
    x = random_tensor(device)
    with torch.inference_mode():
        assert len(x.decomposed_coordinates) == 2
    (x.features_at(0).sum() + x.F[x.C[:, 0]].sum()).backward()
    assert x.F.grad.sum() == 3 * (len(x.features_at(0)) + len(x))
