"""Layers that remove voxels or join them."""

import pytest
import torch
from clouds import by_coordinate, random_tensor, with_features
from torch.testing import assert_close

import voxconv.minkowski as ME

prune, unite = ME.MinkowskiPruning(), ME.MinkowskiUnion()


def overlapping(device, sizes):
    manager = ME.CoordinateManager(2)
    layouts = [{"dims": 2, "span": 2, "rows": rows, "seed": seed} for seed, rows in enumerate(sizes)]
    return [random_tensor(device, 2, torch.float64, 2, manager, **layout) for layout in layouts]


@pytest.mark.parametrize("rows", [0, 1, 30])
@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_pruning_keeps_rows_in_order(device, rows, share):
    x = random_tensor(device, stride=2, rows=rows)
    mask = (torch.rand(len(x), 2) < share).to(device)[:, 0]
    for given in (mask, mask.byte() * 3, mask[:, None], mask.squeeze(), mask.cpu()):
        out = prune(x, given)
        assert_close((out.C, out.F, out.tensor_stride), (x.C[mask], x.F[mask], [2, 2, 2]), rtol=0, atol=0)
        assert_close(torch.autograd.grad(out.F.sum(), x.F)[0], mask[:, None].expand(-1, 3).float())


def test_a_pruned_item_keeps_its_global_row(device):
    x = random_tensor(device)
    pooled = ME.MinkowskiGlobalMaxPooling()(prune(x, x.C[:, 0] == 0))
    assert_close(pooled.F, torch.stack((x.features_at(0).amax(0), x.F.new_zeros(3))))


def test_each_pruned_tensor_has_its_own_strides(device):
    x, pool = random_tensor(device), ME.MinkowskiSumPooling(2, 2, dimension=3)
    for mask in (x.C[:, 1] == 0, x.C[:, 1] < 2):
        assert_close(pool(prune(x, mask)).F.sum(0), x.F[mask].sum(0))


@pytest.mark.parametrize("sizes", [(12, 12), (12, 5, 20), (0, 12), (12, 0, 5), (0, 0)])
def test_union_adds_where_voxels_coincide(device, sizes):
    inputs, expected = overlapping(device, sizes), {}
    for x in inputs:
        for voxel, (a, b) in by_coordinate(x).items():
            before = expected.get(voxel, (0, 0))
            expected[voxel] = [before[0] + a, before[1] + b]
    out = unite(*inputs)
    out.F.sum().backward()
    assert list(by_coordinate(out).items()) == list(expected.items())
    assert out.tensor_stride == [2, 2]
    assert_close([x.F.grad for x in inputs], [torch.ones_like(x.F) for x in inputs])


@pytest.mark.parametrize(("strides", "common"), [((4, 2), 2), ((4, 6), 2), ((1, 4), 1)])
def test_union_across_tensor_strides(device, strides, common):
    options = {"coordinate_manager": ME.CoordinateManager(1), "device": device}
    a, b = (
        ME.SparseTensor(torch.tensor([[1.0], [t]]), torch.IntTensor([[0, 12], [0, -t]]), t, **options)
        for t in strides
    )
    for out in (unite(a, b), a + b):
        assert by_coordinate(out) == {(0, 12): [2]} | {(0, -t): [t] for t in strides}
        assert out.tensor_stride == [common]


def test_gradients(device):
    inputs = overlapping(device, (8, 8, 8))

    def run(*features):
        out = unite(*map(with_features, inputs, features))
        return prune(out, out.C[:, 1] != 0).F

    assert torch.autograd.gradcheck(run, [x.F for x in inputs])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_features(device, dtype):
    x = random_tensor(device, dtype=dtype)
    mask = x.C[:, 1] > 0
    assert_close(unite(x, prune(x, mask)).F, x.F + x.F * mask[:, None], rtol=0, atol=0)


def test_functions_set_the_output_key(device):
    a, b = overlapping(device, (12, 12))
    manager, key, mask = a.coordinate_manager, ME.CoordinateMapKey(3), a.F[:, 0] > 0
    features = ME.MinkowskiPruningFunction().apply(a.F, mask, a.coordinate_map_key, key, manager)
    assert_close((manager.get_coordinates(key), features), (a.C[mask], a.F[mask]))
    keys, key = [a.coordinate_map_key, b.coordinate_map_key], ME.CoordinateMapKey(3)
    features = ME.MinkowskiUnionFunction().apply(keys, key, manager, a.F, b.F)
    assert_close((manager.get_coordinates(key), features), (unite(a, b).C, unite(a, b).F))


def test_bad_mask(device):
    x = random_tensor(device)
    with pytest.raises(TypeError, match="takes a SparseTensor"):
        prune(x.F, x.F[:, 0] > 0)
    for mask in (x.F[:, 0], torch.arange(len(x)), [True] * len(x)):
        with pytest.raises(TypeError, match="the mask must be a tensor of"):
            prune(x, mask)
    for mask in (x.F > 0, x.F[1:, 0] > 0, torch.tensor(True)):
        with pytest.raises(ValueError, match="one value for each row"):
            prune(x, mask)


def test_bad_union(device):
    x = random_tensor(device)
    with pytest.raises(ValueError, match="two or more"):
        unite([x, x])
    with pytest.raises(TypeError, match="takes SparseTensors"):
        unite(x, x.F)
    with pytest.raises(ValueError, match="different coordinate managers"):
        unite(x, random_tensor(device))
    with pytest.raises(ValueError, match="equal channels"):
        unite(x, with_features(x, x.F[:, :2]))
