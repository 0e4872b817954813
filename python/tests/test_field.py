"""Tensor fields: quantising, splatting, slicing and interpolation."""

import gc
from itertools import product
from math import inf, nan

import pytest
import torch
from clouds import by_coordinate, random_tensor, with_features
from torch.testing import assert_close

import voxconv.minkowski as ME

Mode = ME.SparseTensorQuantizationMode
MERGES = {
    Mode.RANDOM_SUBSAMPLE: lambda rows: rows[0],
    Mode.UNWEIGHTED_AVERAGE: lambda rows: rows.mean(0),
    Mode.UNWEIGHTED_SUM: lambda rows: rows.sum(0),
    Mode.MAX_POOL: lambda rows: rows.amax(0),
}
PATHS = {
    **{mode.name: lambda field, mode=mode: field.sparse(2, quantization_mode=mode).F for mode in MERGES},
    "splat": lambda field: field.splat().F,
    "slice": lambda field: field.sparse(2).slice(field).F,
    "cat_slice": lambda field: field.sparse(2).cat_slice(field).F,
    "interpolate": lambda field: field.sparse().interpolate(field).F,
}
each_mode = pytest.mark.parametrize("mode", MERGES, ids=lambda mode: mode.name)
each_path = pytest.mark.parametrize("path", PATHS)


def random_field(device, points=40, dtype=torch.float64, **options):
    """Two axes, batch items 0 and 2, and features that are mostly negative."""
    coordinates = torch.cat((torch.randint(2, (points, 1)) * 2, torch.rand(points, 2) * 6 - 3), 1)
    features = (torch.randn(points, 2) - 2).to(device, dtype).requires_grad_()
    return ME.TensorField(features, coordinates.to(device), **options)


def on_points(field, features):
    key, manager = field.coordinate_field_map_key, field.coordinate_manager
    return ME.TensorField(features, coordinate_field_map_key=key, coordinate_manager=manager)


def cells(points, stride):
    return torch.cat((points[:, :1], (points[:, 1:] / stride).floor() * stride), 1).int()


def weights_between(points, voxels):
    """The interpolation matrix [points, voxels]."""
    offsets = points[:, None].double() - voxels.C
    tents = (1 - offsets[..., 1:].abs() / voxels.tensor_stride[0]).clamp(min=0)
    return tents.prod(2) * (offsets[..., 0] == 0)


@each_mode
@pytest.mark.parametrize("stride", [1, 3])
def test_sparse_merges_the_points_of_each_voxel(device, mode, stride):
    field = random_field(device, quantization_mode=mode)
    out, homes = field.sparse(stride), cells(field.C, stride)
    assert list(by_coordinate(out)) == list(dict.fromkeys(map(tuple, homes.tolist())))
    assert out.tensor_stride == [stride] * 2
    assert torch.equal(out.C[field.inverse_mapping(out.coordinate_map_key)], homes)
    expected = torch.stack([MERGES[mode](field.F[(homes == voxel).all(1)]) for voxel in out.C])
    assert_close(out.F, expected)
    grad = torch.randn_like(expected)
    assert_close(torch.autograd.grad(out.F, field.F, grad), torch.autograd.grad(expected, field.F, grad))


def test_sparse_onto_a_given_map(device):
    field = ME.TensorField(
        torch.tensor([[1.0], [3.0], [7.0]]), torch.tensor([[0, 2.5], [0, 3.5], [0, 9]]), device=device
    )
    key, _ = field.coordinate_manager.insert_and_map(torch.IntTensor([[0, 0], [0, 2]]).to(device), 2)
    assert by_coordinate(field.sparse(coordinate_map_key=key)) == {(0, 0): [0], (0, 2): [2]}
    assert field.inverse_mapping(key).tolist() == [1, 1, -1]


def test_labels_are_quantised_and_sliced(device):
    labels, points = torch.tensor([[5], [6], [7]]), torch.tensor([[0, 0.5], [0, 1.5], [0, 0.25]])
    field = ME.TensorField(labels, points, quantization_mode=Mode.RANDOM_SUBSAMPLE, device=device)
    assert_close(field.sparse().slice(field).F.cpu(), torch.tensor([[5], [6], [5]]))


def test_double_positions_keep_their_digits(device):
    points = torch.tensor([[0, 2**24 + 1.5]], dtype=torch.float64)
    assert ME.TensorField(torch.ones(1, 1), points, device=device).sparse().C.tolist() == [[0, 2**24 + 1]]


@each_mode
def test_results_keep_the_fields_mode(device, mode):
    field = random_field(device, quantization_mode=mode)
    voxels = field.sparse()
    for result in (field * 2, field + field, voxels.slice(field), voxels.interpolate(field)):
        assert result.quantization_mode == mode
        assert result.coordinate_field_map_key == field.coordinate_field_map_key
    assert_close((field * 2).sparse().F, voxels.F * 2)


@each_mode
@pytest.mark.parametrize("first_stride", [1, 2])
def test_slice_from_a_map_strided_later(device, mode, first_stride):
    field = random_field(device, quantization_mode=mode)
    coarse = ME.MinkowskiAvgPooling(2, 2, dimension=2)(field.sparse(first_stride))
    named, homes = with_features(coarse, coarse.C.double()), cells(field.C, 2 * first_stride).double()
    assert torch.equal(named.slice(field).F, homes)
    assert torch.equal(named.cat_slice(field).F, torch.cat((homes, field.F), 1))


def test_slice_gives_zero_where_a_voxel_was_pruned(device):
    field = random_field(device)
    voxels = field.sparse()
    kept = ME.MinkowskiPruning()(voxels, voxels.C[:, 1] >= 0)
    assert torch.equal(kept.slice(field).F, voxels.slice(field).F * (field.C[:, 1:2] >= 0))


def test_slice_at_the_rows_that_made_a_sparse_tensor(device):
    rows = torch.IntTensor([[0, 1], [0, -1], [0, 1], [0, 0]]).to(device)
    features = torch.tensor([[1.0], [2.0], [4.0], [8.0]], device=device)
    x = ME.SparseTensor(features, rows, quantization_mode=Mode.UNWEIGHTED_SUM)
    assert x.slice(x).F.tolist() == [[5], [2], [5], [8]]
    joined = ME.MinkowskiSumPooling(2, 2, dimension=1)(x).cat_slice(x)
    assert joined.F.tolist() == [[13, 5], [2, 2], [13, 5], [13, 8]]
    assert joined.C.tolist() == rows.tolist()
    assert torch.equal(x.slice(x).sparse().F, x.F)


def test_quantising_again_leaves_no_map_behind(device):
    field = random_field(device)
    for _ in range(5):
        field.sparse().slice(field)
    gc.collect()
    assert len(field.coordinate_manager.field_to_sparse_keys(field.coordinate_field_map_key)) == 1


def test_splat_makes_every_corner(device):
    field = random_field(device)
    out = field.splat()
    corners = product(cells(field.C, 1).tolist(), (0, 1), (0, 1))
    assert set(by_coordinate(out)) == {(b, i + di, j + dj) for (b, i, j), di, dj in corners}
    assert_close(out.F, weights_between(field.C, out).T @ field.F)


@pytest.mark.parametrize("stride", [1, 2])
def test_interpolation_and_its_map(device, stride):
    x, points = random_tensor(device, 2, torch.float64, stride, dims=2), random_field(device).C.double()
    matrix = weights_between(points, x)
    features, (rows, which), weights = ME.MinkowskiInterpolation(True, True)(x, points)
    assert_close(features, matrix @ x.F)
    assert_close(torch.zeros_like(matrix).index_put((which.long(), rows.long()), weights), matrix)
    assert_close(ME.MinkowskiInterpolation()(x, points), features)
    assert_close(ME.MinkowskiInterpolation(return_weights=True)(x, points), (features, weights))
    assert_close(ME.MinkowskiInterpolation(return_kernel_map=True)(x, points), (features, (rows, which)))
    bare = ME.MinkowskiInterpolationFunction().apply(x.F, points, x.coordinate_map_key, x.coordinate_manager)
    assert_close(bare, (features, rows, which, weights))


def test_interpolation_with_no_voxels_or_no_points(device):
    points, layer = random_field(device).C, ME.MinkowskiInterpolation(return_weights=True)
    for x, at in (
        (random_tensor(device, dims=2, rows=0), points),
        (random_tensor(device, dims=2), points[:0]),
    ):
        features, weights = layer(x, at)
        features.sum().backward()
        assert_close((features, x.F.grad), (points.new_zeros((len(at), 3)), torch.zeros_like(x.F)))
        assert weights.shape == (0,)


@pytest.mark.parametrize("method", ["sparse", "splat"])
def test_points_that_are_not_finite_lie_in_no_voxel(device, method):
    points = torch.tensor([[0, nan], [0, 1], [0, -inf]], device=device)
    field = ME.TensorField(torch.tensor([[nan], [2], [4]], device=device), points, requires_grad=True)
    with pytest.warns(RuntimeWarning, match="2 of the field's points are not finite"):
        voxels = getattr(field, method)()
    voxels.F.sum().backward()
    assert voxels.F.sum() == 2
    assert field.F.grad.tolist() == [[0], [1], [0]]
    assert voxels.slice(field).F.tolist() == voxels.interpolate(field).F.tolist() == [[0], [2], [0]]
    assert field.inverse_mapping(voxels.coordinate_map_key).tolist() == [-1, 0, -1]


@each_path
def test_gradients(device, path):
    field = random_field(device, 12)
    assert torch.autograd.gradcheck(lambda features: PATHS[path](on_points(field, features)), field.F)


@each_path
def test_empty_field(device, path):
    field = random_field(device, 0)
    out = PATHS[path](field)
    out.sum().backward()
    assert out.shape == (0, 4 if path == "cat_slice" else 2)
    assert field.F.grad.shape == (0, 2)


@each_path
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_features(device, path, dtype):
    field = random_field(device, dtype=dtype)
    got, expected = PATHS[path](field), PATHS[path](on_points(field, field.F.double()))
    assert got.dtype == dtype
    assert (got - expected).abs().max() <= torch.finfo(dtype).eps * expected.abs().max()


@pytest.mark.parametrize("index", [-1, 0.5, nan, inf])
def test_bad_batch_index(device, index):
    with pytest.raises(ValueError, match="a batch index is"):
        ME.TensorField(torch.ones(1, 1), torch.tensor([[index, 0.0]]), device=device)


def test_bad_input(device):
    field = random_field(device)
    voxels = field.sparse()
    with pytest.raises(ValueError, match="NO_QUANTIZATION"):
        random_field(device, quantization_mode=Mode.NO_QUANTIZATION)
    with pytest.raises(ValueError, match="splat"):
        field.sparse(quantization_mode=Mode.SPLAT_LINEAR_INTERPOLATION)
    with pytest.raises(ValueError, match="3 rows of features"):
        on_points(field, field.F[:3])
    with pytest.raises(ValueError, match="stride"):
        field.sparse(0)
    with pytest.raises(ValueError, match="different coordinate managers"):
        voxels.slice(random_field(device))
    with pytest.raises(ValueError, match="made from coordinates"):
        voxels.slice(voxels)
    with pytest.raises(ValueError, match="globally pooled"):
        ME.MinkowskiGlobalPooling()(voxels).slice(field)
    with pytest.raises(TypeError, match="not a Tensor"):
        voxels.slice(field.C)
    with pytest.raises(TypeError, match="and a TensorField"):
        ME.MinkowskiInterpolation()(voxels, field)
    with pytest.raises(ValueError, match=r"must be \[N, 3\]"):
        ME.MinkowskiInterpolation()(voxels, field.C[:, 1:])
