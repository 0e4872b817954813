"""spconv's rules for keys, shapes and containers, and its defects that are not copied."""

from collections import OrderedDict

import numpy as np
import pytest
import torch
from site_models import FRONT_ENDS, SIDE, cells, cloud
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import voxconv
from voxconv import spconv

FRONT = FRONT_ENDS["spconv"]


def line(device, places, values, size=8, batch_size=1):
    """One channel on one axis. A place is an index, or a batch index and an index."""
    rows = [place if isinstance(place, tuple) else (0, place) for place in places]
    features = torch.tensor(values, dtype=torch.float32, device=device)[:, None].requires_grad_()
    return spconv.SparseConvTensor(features, torch.tensor(rows, device=device).int(), [size], batch_size)


def of_ones(layer, device):
    nn.init.ones_(layer.weight)
    return layer.to(device)


def listed(x):
    return sorted(zip(x.indices[:, 1].tolist(), x.features[:, 0].tolist(), strict=True))


@pytest.mark.parametrize(
    "shape", [np.array([3, 2**31 - 1]), torch.tensor([3, 2**31 - 1]), [torch.tensor(3), 2**31 - 1]]
)
def test_the_shape_and_the_batch_size_may_be_huge(device, shape):
    indices = torch.tensor([[1, 2, 2**31 - 3], [0, 0, 0]], dtype=torch.int32, device=device)
    x = spconv.SparseConvTensor(torch.ones(2, 1, device=device), indices, shape, 10**12)
    y = spconv.SparseConv2d(1, 1, (1, 2), (1, 2)).to(device)(x)
    assert (y.spatial_shape, y.batch_size) == ([3, 2**30 - 1], 10**12)
    assert y.indices.tolist() == [[1, 2, 2**30 - 2], [0, 0, 0]]


def test_rows_outside_the_shape_stay_or_are_read_if_their_output_is_inside(device):
    x = line(device, [-1, 7, 8, 11], [1, 2, 4, 8])
    assert listed(of_ones(spconv.SubMConv1d(1, 1, 3, bias=False), device)(x)) == [
        (-1, 1),
        (7, 6),
        (8, 6),
        (11, 8),
    ]
    coarse = of_ones(spconv.SparseConv1d(1, 1, 4, 2, 1, bias=False, indice_key=0), device)(x)
    assert listed(coarse) == [(0, 1), (3, 6)]
    back = of_ones(spconv.SparseInverseConv1d(1, 1, 4, 0, bias=False), device)(coarse)
    assert listed(back) == [(-1, 1), (7, 6), (8, 6), (11, 0)]
    for places in ([-1], [8]):
        with pytest.raises(ValueError, match="the coordinates"):
            line(device, places, [1]).dense()


def test_a_key_goes_into_a_copy_of_the_dictionary(device):
    x = cloud(FRONT, device)
    y = spconv.SubMConv3d(3, 3, 3, indice_key=("any", 1)).to(device)(x)
    assert (x.indice_dict, list(y.indice_dict)) == ({}, [("any", 1)])
    assert y.replace_feature(y.features).indice_dict is y.indice_dict
    assert list(spconv.SparseConv3d(3, 3, 1, indice_key="flat").to(device)(y).indice_dict) == [("any", 1)]


def test_a_key_never_brings_back_other_coordinates(device):
    layer = spconv.SubMConv3d(3, 3, 3, indice_key="a").to(device)
    x = layer(cloud(FRONT, device))
    others = cells(300, seed=1)[: len(x.indices)].to(device)
    reused = spconv.SparseConvTensor(x.features, others, x.spatial_shape, 2, None, None, x.indice_dict)
    assert layer(reused).indices is others
    assert torch.equal(layer(reused).features, layer(FRONT.tensor(x.features, others.clone())).features)


def test_an_inverse_layer_follows_rows_that_were_pruned_and_shuffled(device):
    down, up = (FRONT.layer(3, 3, kind).to(device) for kind in ("down", "up"))
    coarse = down(cloud(FRONT, device))
    kept = torch.randperm(len(coarse.indices), device=device)[:50]
    mask = torch.zeros_like(coarse.features).index_fill(0, kept, 1)
    expected = up(coarse.replace_feature(coarse.features * mask))
    coarse.features, coarse.indices = coarse.features[kept], coarse.indices[kept]
    assert up(coarse).indices is expected.indices
    assert_close(up(coarse).features, expected.features)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (
            spconv.SubMConv3d(3, 3, (1, 3, 3)),
            spconv.SubMConv3d(3, 3, (3, 1, 3)),
            "spconv 1 applied the first",
        ),
        (spconv.SubMConv3d(3, 3, 3), spconv.SubMConv3d(3, 3, 3, dilation=2), "spconv 1 applied the first"),
        (spconv.SubMConv3d(3, 3, 3), spconv.SparseConv3d(3, 3, 3), "Only submanifold layers can share"),
        (spconv.SparseMaxPool3d(2), spconv.SparseMaxPool3d(2), "Only submanifold layers can share"),
        (
            spconv.SubMConv3d(3, 3, 3),
            spconv.SparseInverseConv3d(3, 3, 3, None),
            "no strided convolution or pool",
        ),
        (spconv.SparseMaxPool3d(2), spconv.SparseInverseConv3d(3, 3, 3, None), r"size \[2, 2, 2\], not \[3"),
        (spconv.Identity(), spconv.SubMConv3d(3, 3, 2), "must have odd sizes"),
        (spconv.Identity(), spconv.SparseConv3d(3, 3, SIDE + 1), r"leaves \[0, 0, 0\] cells"),
        (spconv.Identity(), spconv.SubMConv2d(3, 3, 3), "has 2 axes, but its input 3"),
        (spconv.Identity(), spconv.SubMConv3d(4, 3, 3), "cannot take features of shape"),
    ],
)
def test_a_layer_that_does_not_fit_is_refused(first, second, words):
    first.indice_key = second.indice_key = "key"
    with pytest.raises(ValueError, match=words):
        second(first(cloud(FRONT, "cpu")))


@pytest.mark.parametrize(
    "layer", [spconv.SubMConv3d(3, 2, (3, 1, 3)), spconv.SparseConv3d(3, 2, (3, 2, 1), 2)]
)
def test_the_listed_pairs_give_the_layers_output(device, layer):
    layer.indice_key = "key"
    x = cloud(FRONT, device, repeats=8)
    y = layer.to(device)(x)
    data = y.indice_dict["key"]
    total = layer.bias.repeat(len(y.features), 1)
    for tap, (inputs, outputs), count in zip(
        layer.weight.flatten(1, 3).unbind(1), data.indice_pairs.unbind(1), data.indice_pair_num, strict=True
    ):
        assert (inputs[count:] == -1).all()
        total.index_add_(0, outputs[:count], x.features[inputs[:count]] @ tap.T)
    assert torch.equal(data.out_indices, y.indices)
    assert_close(total, y.features)


@pytest.mark.parametrize(("padding", "dilation"), [(0, 1), (1, 2)])
def test_a_transposed_layer_is_pytorchs_and_can_be_reversed(device, padding, dilation):
    layer = (
        spconv.SparseConvTranspose3d(3, 2, 3, 2, padding, dilation, bias=False, indice_key=1)
        .to(device)
        .double()
    )
    x = cloud(FRONT, device, torch.float64)
    y = layer(x)
    dense = functional.conv_transpose3d(
        x.dense(), layer.weight.movedim(-1, 0), None, 2, padding, dilation=dilation
    )
    assert_close(y.dense(), dense)
    back = spconv.SparseInverseConv3d(2, 3, 3, 1, bias=False).to(device).double()
    expected = functional.conv3d(dense, back.weight.movedim(-1, 1), None, 2, padding, dilation)
    assert_close(back(y).features, expected.movedim(1, -1)[x.indices.long().unbind(1)])


def test_pools_keep_negative_maxima_and_divide_their_gradient(device):
    x = line(device, [0, 1, 4, 1], [-3, -2, -5, 100])
    assert listed(spconv.SparseMaxPool1d(2)(x)) == [(0, -2), (2, -5)]
    mean = spconv.SparseAvgPool1d(2)(x)
    assert listed(mean) == [(0, -2.5), (2, -5)]
    assert torch.autograd.grad(mean.features.sum(), x.features)[0].flatten().tolist() == [0.5, 0.5, 1, 0]


def test_global_pools_have_a_row_for_each_item_and_read_every_row(device):
    x = line(device, [(2, 0), (0, 1), (2, 0), (2, 3)], [-1, 7, -2, -6], batch_size=4)
    x = x.replace_feature(torch.cat((x.features, 2 * x.features), 1))
    assert spconv.SparseGlobalAvgPool()(x).tolist() == [[7, 14], [0, 0], [-3, -6], [0, 0]]
    assert spconv.SparseGlobalMaxPool()(x)[:, 0].tolist() == [7, 0, -1, 0]
    x.batch_size = 2
    with pytest.raises(ValueError, match="a row has the batch index 2"):
        spconv.SparseGlobalMaxPool()(x)


def test_sums_take_every_row_and_tables_check_their_indices(device):
    a, b = line(device, [5, 1, 5], [1, 2, 4]), line(device, [3, 1, 0], [8, 16, 32])
    total = spconv.AddTableMisaligned()([a, b])
    assert (total.indices[:, 1].tolist(), total.features.flatten().tolist()) == ([0, 1, 3, 5], [32, 18, 8, 5])
    assert listed(spconv.functional.sparse_add(a)) == [(1, 2), (5, 5)]
    with pytest.raises(ValueError, match="same indices in the same order"):
        spconv.AddTable()([a, b])
    twice = spconv.AddTable()([a, line(device, [5, 1, 5], [1, 2, 4])])
    twice += a
    assert spconv.JoinTable()([twice, spconv.JoinTable()([a, a])]).features[2].tolist() == [12, 4, 4]
    assert listed(a.select_by_index(torch.tensor([2]))) == [(5, 4)]


def test_a_sequential_takes_names_and_skips_plain_modules_at_no_rows():
    class Largest(nn.Module):
        def forward(self, features):
            return features - features.max()

    model = spconv.SparseSequential(OrderedDict(first=Largest()), second=nn.Linear(3, 5))
    model.add(spconv.ToDense())
    assert ([name for name, _ in model.named_children()], len(model)) == (["first", "second", "2"], 3)
    assert model[-2] is model.second
    assert model(cloud(FRONT, "cpu", rows=0)).shape == (2, 5, SIDE, SIDE, SIDE)
    assert model(cloud(FRONT, "cpu")).any()


def test_parameters_are_spconvs_and_loading_goes_through_the_base_class():
    layer = spconv.SparseConv3d(40, 50, (3, 1, 2), 2)
    assert {key: value.shape for key, value in layer.state_dict().items()} == {
        "weight": (50, 3, 1, 2, 40),
        "bias": (50,),
    }
    assert 0.99 < layer.weight.abs().max() * 240**0.5 <= 1
    assert not any("_load_from_state_dict" in vars(kind) for kind in type(layer).__mro__[:-2])
    counting = spconv.SparseConv3d(3, 2, 2, 2, record_voxel_count=True)
    counting.load_state_dict(spconv.SparseConv3d(3, 2, 2, 2).state_dict())
    assert len(counting(cloud(FRONT, "cpu")).features) == counting.get_max_num_voxels()


def test_a_voxel_is_padded_with_its_own_mean(device):
    generator = spconv.pytorch.utils.PointToVoxel([1, 1], [0, 0, 2, 3], 2, 2, 3, device)
    points = [[1.5, 2.5], [float("nan"), 0], [0, 0], [1.25, 2], [2, 0], [0, 1], [0.5, 0.5]]
    voxels, indices, counts, ids = generator.generate_voxel_with_id(
        torch.tensor(points, device=device), empty_mean=True
    )
    assert voxels.tolist() == [[[1.5, 2.5], [1.25, 2], [1.375, 2.25]], [[0, 0], [0.5, 0.5], [0.25, 0.25]]]
    assert (indices.tolist(), counts.tolist(), ids.tolist()) == (
        [[2, 1], [0, 0]],
        [2, 2],
        [0, -1, 1, 0, -1, -1, 1],
    )
    assert spconv.pytorch.utils.gather_features_by_pc_voxel_id(indices[:, 0], ids, 9).tolist() == [
        2,
        9,
        0,
        2,
        9,
        9,
        0,
    ]
    assert [len(part) for part in generator(torch.zeros(0, 2, device=device))] == [0, 0, 0]


class Detector(nn.Module):
    """Has each layer that changes the set, and rebuilds a tensor from its indices."""

    def __init__(self):
        super().__init__()
        self.down = spconv.SparseConv3d(3, 4, 3, 2, (0, 1, 1))
        self.pool, self.up = spconv.SparseMaxPool3d(3, 2, 1), spconv.SparseConvTranspose3d(4, 4, 3, 2, 1)
        self.head = spconv.SubMConv3d(4, 2, 3)

    def forward(self, x):
        x = self.down(x)
        x = spconv.SparseConvTensor(x.features.relu(), x.indices, x.spatial_shape, x.batch_size)
        up = self.up(self.pool(x))
        return {"map": self.head(up).dense(), "voxels": x, "whole": spconv.SparseGlobalAvgPool()(up)}


@torch.no_grad()
def test_a_backbone_with_a_dense_output_runs_as_a_plan(device, tmp_path):
    model = Detector().to(device).eval()
    voxconv.export(model, cloud(FRONT, device), tmp_path / "model", voxel_size=1, reduction="mean")
    compiled = voxconv.compile(model)
    for seed in range(4):
        found, expected = (
            run(cloud(FRONT, device, rows=50 + 40 * seed, seed=seed)) for run in (compiled, model)
        )
    assert voxconv.explain(compiled) == {"": "planned"}
    assert found["voxels"].spatial_shape == [5, 6, 6]
    found["voxels"], expected["voxels"] = found["voxels"].dense(), expected["voxels"].dense()
    assert_close(found, expected, rtol=0, atol=1e-5)


def test_export_refuses_an_edit_of_indices_even_if_it_changes_nothing(tmp_path):
    class Clamping(spconv.SparseSequential):
        def forward(self, x):
            x = self[0](x)
            x.indices.clamp_(max=10**6)
            return self[1](x)

    model = Clamping(spconv.SparseConv3d(3, 3, 2, 2), spconv.SubMConv3d(3, 3, 3))
    with pytest.raises(ValueError, match="other coordinates"):
        voxconv.export(model, cloud(FRONT, "cpu"), tmp_path / "model", voxel_size=1, reduction="mean")


def test_an_inverse_layer_refuses_indices_that_its_key_did_not_give(device):
    down, up = (FRONT.layer(3, 3, kind).to(device) for kind in ("down", "up"))
    coarse = down(cloud(FRONT, device))
    coarse.indices[:, 1:] *= 2
    with pytest.raises(ValueError, match="indices that the layer with the indice_key 'down' did not give"):
        up(coarse)


def test_a_hash_table_keeps_first_values_and_numbers_its_keys(device):
    table = spconv.pytorch.hash.HashTable(device, torch.int64, torch.int32)
    keys = torch.tensor([9, -4, 9, 2**40], device=device)
    assert table.query(keys)[1].all()
    table.insert(keys[:3], torch.tensor([1, 2, 3], device=device))
    assert [part.tolist() for part in table.query(keys)] == [[1, 2, 1, 0], [False, False, False, True]]
    assert table.insert_exist_keys(keys[2:], keys.new_tensor([7, 8]).int()).tolist() == [0, 1]
    assert [part.tolist() for part in table.items()] == [[-4, 9], [2, 7], [2]]
    assert (table.assign_arange_().item(), table.query(keys[:2])[0].tolist()) == (2, [1, 0])


def with_batch_of_5(y, x):
    return spconv.SparseConvTensor(y.features, y.indices, y.spatial_shape, 5)


def counted(y, x):
    y.voxel_num = 7
    return y


@pytest.mark.parametrize(
    ("finish", "given", "outcome"),
    [
        (with_batch_of_5, {}, "planned"),
        (counted, {}, "an attribute of your own, 'voxel_num'"),
        (lambda y, x: y + x.voxel_num, {"voxel_num": 3}, "an attribute of your own, 'voxel_num'"),
        (lambda y, x: y + len(x.indice_dict), {"indice_dict": {"z": None}}, "the keys of earlier layers"),
    ],
)
@torch.no_grad()
def test_a_plan_neither_freezes_nor_loses_a_tensors_settings(finish, given, outcome):
    class Net(nn.Sequential):
        def forward(self, x):
            return finish(self[0](x), x)

    model = Net(FRONT.layer(3, 3, "down")).eval()
    compiled = voxconv.compile(model)
    for _ in range(4):
        x = spconv.SparseConvTensor(cloud(FRONT, "cpu").features, cells(), [SIDE] * 3, 2, **given)
        found, expected = compiled(x), model(x)
        assert_close(found.dense(), expected.dense())
        assert (found.voxel_num, found.indice_dict.keys()) == (
            expected.voxel_num,
            expected.indice_dict.keys(),
        )
    assert outcome in voxconv.explain(compiled)[""]


@pytest.mark.parametrize("size", [(3, 1, 2), (1, 1, 1)])
def test_weights_of_spconv_1_are_permuted_once(monkeypatch, size):
    monkeypatch.setattr(spconv.constants, "SAVED_WEIGHT_LAYOUT", "RSCK")
    layer, saved = spconv.SparseConv3d(3, 5, size, bias=False), torch.randn(*size, 3, 5)
    layer.load_state_dict({"weight": saved})
    x = cloud(FRONT, "cpu")
    assert_close(layer(x).dense(), functional.conv3d(x.dense(), saved.permute(4, 3, 0, 1, 2)))
