"""TorchSparse's tensors, caches and point functions, and its defects that are not copied."""

import numpy as np
import pytest
import torch
from site_models import FRONT_ENDS, SIDE, cloud
from torch.testing import assert_close

import voxconv
from voxconv.torchsparse import v14, v21

OLD, NEW = FRONT_ENDS["torchsparse-1.4"], FRONT_ENDS["torchsparse-2.1"]
both = pytest.mark.parametrize("front", [OLD, NEW], ids=["1.4", "2.1"])


@both
def test_a_strided_layer_gives_the_coarse_coordinates_each_time(device, front):
    x, down = cloud(front, device), front.layer(3, 3, "down").to(device)
    cells = front.rows(x) // x.C.new_tensor((1, 2, 2, 2))
    for _ in range(2):
        assert torch.equal(front.rows(down(x)), cells.unique(dim=0))
    assert down(x).s == (2, 2, 2)


@both
def test_a_transposed_layer_needs_the_caches_of_its_forward_layer(device, front):
    down, up = (front.layer(3, 3, kind).to(device) for kind in ("down", "up"))
    x = cloud(front, device)
    coarse = down(x)
    rebuilt = front.package.SparseTensor(coarse.F, coarse.C.clone(), coarse.s)
    with pytest.raises(ValueError, match="these caches have seen none with size"):
        up(rebuilt)
    for name in ("cmaps", "kmaps") if front.is_old else ("_caches",):
        setattr(rebuilt, name, getattr(coarse, name))
    assert up(rebuilt).C is x.C
    assert_close(up(rebuilt).F, up(coarse).F)


def test_the_map_follows_the_padding_and_cat_keeps_the_range(device):
    x = cloud(NEW, device)
    layers = [v21.nn.Conv3d(3, 3, 3, 2, padding).to(device) for padding in (0, 1)]
    for layer in layers:
        assert torch.equal(layer(x).F, layer(cloud(NEW, device)).F)
    joined = v21.cat([layers[1](x)] * 2)
    assert joined.spatial_range == (2, 6, 6, 6)
    assert torch.equal(joined.dense()[joined.C.long().unbind(1)], joined.F)


def test_without_a_range_the_inputs_bound_the_outputs(device):
    rows = torch.tensor([[0, -3, 0, 0], [0, 1, 1, 1], [0, 4, 0, 1]], dtype=torch.int32, device=device)
    layer = v21.nn.Conv3d(1, 1, 2, 2).to(device)

    def reached():
        return layer(v21.SparseTensor(torch.ones(3, 1, device=device), rows)).C[:, 1].tolist()

    assert reached() == [0]
    config = v21.nn.functional.conv_config
    try:
        v21.tensor.set_allow_negative_coordinates(True)
        rows[0, 1] = -1
        assert reached() == [0]
        rows[0, 1] = -6
        rows[1, 1] = -3
        assert reached() == [-2]
        config.set_global_conv_config({"kmap_mode": "hashmap"})
        assert reached() == [-3, -2, 2]
    finally:
        v21.tensor.set_allow_negative_coordinates(False)
        config.clear_global_conv_config()


@both
def test_conv3d_takes_sliced_weights(device, front):
    weight = torch.randn(8, 5, 6, device=device, requires_grad=True)
    layer = front.layer(3, 4, "down").to(device)
    layer.kernel.data = weight[:, :3, 2:].detach().clone()
    found = front.package.nn.functional.conv3d(cloud(front, device), weight[:, :3, 2:], 2, stride=2).F
    expected = layer(cloud(front, device)).F
    (found.sum() + expected.sum()).backward()
    assert torch.equal(found, expected)
    assert torch.equal(weight.grad[:, :3, 2:], layer.kernel.grad)


@both
def test_norms_and_pools_of_an_item_count_its_repeated_rows(device, front):
    x, spnn = cloud(front, device, repeats=40), front.package.nn
    own = front.rows(x)[:, 0] == 1
    assert_close(spnn.GlobalAvgPool()(x)[1], x.F[own].mean(0))
    assert_close(spnn.GlobalMaxPool()(x)[1], x.F[own].amax(0))
    normed = spnn.GroupNorm(1, 3).to(device)(x).F[own]
    assert_close(normed, torch.nn.functional.group_norm(x.F[own].T[None], 1)[0].T)


@both
def test_a_crop_looks_at_the_three_axes(front):
    x = cloud(front, "cpu")
    rows = front.rows(x)
    kept = (rows[:, 1] >= 3) & (rows[:, 3] < 5)
    assert torch.equal(front.package.nn.SparseCrop((3, 0, 0), (SIDE, SIDE, 5))(x).F, x.F[kept])


def test_generative_add_sums_on_the_sorted_union(device):
    a, b = cloud(NEW, device), cloud(NEW, device, rows=400, seed=1)
    total = v21.generative_add(a, b)
    assert torch.equal(total.C, torch.cat((a.C, b.C)).unique(dim=0))
    assert total._caches is b._caches
    assert_close(total.dense(), a.dense() + b.dense())


def test_point_functions_skip_absent_voxels_and_have_second_derivatives(device):
    spf = v14.nn.functional
    index = torch.tensor([2, -1, 2, 0], device=device)
    assert spf.spcount(index, 4).tolist() == [1, 0, 2, 0]
    assert spf.sphashquery(index, torch.tensor([0, 2, 2], device=device)).tolist() == [1, -1, 1, 0]
    corners = torch.randint(-1, 4, (5, 8), device=device)
    weights = torch.rand(5, 8, dtype=torch.float64, device=device)
    features = torch.randn(4, 3, dtype=torch.float64, device=device, requires_grad=True)

    def through(features):
        return spf.spdevoxelize(
            spf.spvoxelize(features, index, spf.spcount(index, 4)).square(), corners, weights
        )

    voxels = torch.stack((features[3], 0 * features[0], features[[0, 2]].mean(0), *[0 * features[0]] * 2))
    assert_close(through(features), (voxels[corners].square() * weights[:, :, None]).sum(1))
    assert torch.autograd.gradgradcheck(through, features)
    assert spf.spdevoxelize(features, corners[:0], weights[:0]).shape == (0, 3)
    with pytest.raises(ValueError, match="an index is 2, but there are 2 voxels"):
        spf.spcount(index, 2)


def test_autocast_does_not_round_averaged_coordinates(device):
    places, index = torch.tensor([[4097.0], [4097.0]], device=device), torch.zeros(2, device=device).int()
    with torch.autocast(device.type, torch.bfloat16):
        assert v14.nn.functional.spvoxelize(places, index, index.new_tensor([2])).item() == 4097


def test_a_table_finds_the_first_of_equal_rows(device):
    rows = torch.tensor([[1, 1, 1, 0], [1, 1, 1, 0], [2, 1, 1, 0]], dtype=torch.int32, device=device)
    table, ones = v21.backend.GPUHashTable(6), rows.new_ones(3)
    table.insert_coords(rows)
    assert table.lookup_coords(rows, ones, ones, 1).flatten().tolist() == [1, 1, 3] + [0] * 125
    with pytest.raises(RuntimeError, match="takes one insertion"):
        table.insert_coords(rows)


def test_quantising_takes_no_points_and_refuses_those_that_are_not_finite():
    for package in (v14, v21):
        assert package.utils.sparse_quantize(np.zeros((0, 3))).shape == (0, 3)
        with pytest.raises(ValueError, match="must be finite"):
            package.utils.sparse_quantize(np.full((1, 3), np.nan))


def test_one_versions_layer_refuses_the_others_tensor():
    with pytest.raises(TypeError, match=r"conv3d takes a voxconv\.torchsparse\.v14"):
        OLD.layer(3, 3, "same")(cloud(NEW, "cpu"))


def test_coordinates_off_the_grid_of_their_stride_read_whole_steps(device):
    rows = torch.tensor([[1, 0, 0, 0], [3, 0, 0, 0], [2, 0, 0, 0]], dtype=torch.int32, device=device)
    x = v14.SparseTensor(torch.tensor([[1.0], [2], [4]], device=device), rows)
    x.stride = [2, 2, 2]
    conv3d = v14.nn.functional.conv3d
    assert conv3d(x, x.F.new_ones(27, 1, 1), 3).F.flatten().tolist() == [3, 3, 4]
    assert conv3d(x, x.F.new_ones(8, 1, 1), 2, stride=2).F.flatten().tolist() == [4]


@both
@torch.no_grad()
def test_a_plan_gives_sorted_rows_too(device, front):
    class Encoder(torch.nn.Sequential):
        def forward(self, x):
            coarse = self[0](x)
            return coarse, self[1](coarse).F

    model = Encoder(front.layer(3, 3, "down"), front.layer(3, 3, "down")).to(device).eval()
    compiled, up = voxconv.compile(model), front.layer(3, 3, "up").to(device)
    for seed in range(4):
        found, expected = (run(cloud(front, device, seed=seed)) for run in (compiled, model))
    assert voxconv.explain(compiled) == {"": "planned"}
    assert torch.equal(found[0].C, expected[0].C)
    assert_close([found[0].F, up(found[0]).F, found[1]], [expected[0].F, up(expected[0]).F, expected[1]])


def test_export_names_the_remedy_for_bounds_that_follow_the_data(tmp_path):
    x = cloud(NEW, "cpu")
    x.spatial_range = None
    with pytest.raises(ValueError, match="give it a spatial_range"):
        voxconv.export(NEW.layer(3, 3, "down"), x, tmp_path / "model", voxel_size=1, reduction="mean")


def test_the_state_of_torchsparses_own_pickle_loads():
    x, layer = cloud(OLD, "cpu"), OLD.layer(3, 3, "same")
    loaded = object.__new__(v14.SparseTensor)
    loaded.__setstate__({"feats": x.F, "coords": x.C, "stride": (1, 1, 1), "cmaps": {}, "kmaps": {1: []}})
    assert not loaded.kmaps
    assert torch.equal(layer(loaded).F, layer(x).F)
