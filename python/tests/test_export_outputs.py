"""Several outputs, pruning, layers on points, and inputs with other axes or strides."""

from collections import namedtuple

import numpy as np
import pytest
import torch
from clouds import random_field, random_tensor, with_features
from export_models import Net, conv, graph_of, on_features, refuse, round_trip, run_by_runtime, up
from torch import nn

import voxconv
import voxconv.minkowski as ME

Head = namedtuple("Head", "boxes scores")
prune = ME.MinkowskiPruning()


def grow():
    return conv(2, 2, ME.MinkowskiGenerativeConvolutionTranspose)


def score():
    return conv(1, channels=(4, 1))


def best(scores, k):
    mask = torch.zeros(len(scores), dtype=torch.bool, device=scores.device)
    for rows in scores.decomposition_permutations:
        values = scores.F[rows].squeeze(1)
        mask[rows[values.topk(min(len(values), k)).indices]] = True
    return mask


def both(model, device, tmp_path, make=random_tensor, **options):
    return round_trip(model, make(device, 4, seed=1), make(device, 4, rows=300), tmp_path, **options)


def test_outputs_are_named_by_their_keys(device, tmp_path):
    def forward(x, a, b):
        coarse = b(a(x))
        head = Head(with_features(coarse, coarse.F.exp()), with_features(coarse, coarse.F[:, :1].sigmoid()))
        return {"logits": a(x), "head": [head, None], "code": ME.MinkowskiGlobalMaxPooling()(coarse)}

    found = both(Net(forward, conv(), conv(2, 2)), device, tmp_path)
    assert list(found) == ["logits", "head.0.boxes", "head.0.scores", "code"]
    rows = [(out.kept is not None, out.voxels is not None) for out in found.values()]
    assert rows == [(True, False), (False, True), (False, True), (False, False)]


def test_forward_chooses_arguments_and_outputs(tmp_path):
    class Described(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = conv()

        def forward(self, batch, factor):
            return {"features": self.layer(batch["cloud"]) * factor, "note": "text"}

    model = Described()
    found = both(
        model, "cpu", tmp_path, forward=lambda x: model({"cloud": x}, 3)["features"], outputs=["tripled"]
    )
    assert list(found) == ["tripled"]


def test_a_list_with_a_tensor_for_each_item_is_one_output(tmp_path):
    model, x = Net(lambda x, a: a(x).decomposed_features, conv()), random_tensor("cpu", 4, batch_size=3)
    voxconv.export(model, random_tensor("cpu", 4), tmp_path / "model", voxel_size=1)
    [found] = run_by_runtime(voxconv.runtime.load(tmp_path / "model"), x).values()
    for item, expected in enumerate(model(x)):
        torch.testing.assert_close(torch.from_numpy(found.values)[x.C[:, 0] == item], expected)


def test_the_examples_attributes_count(tmp_path):
    example, x = random_tensor("cpu", 4), random_tensor("cpu", 4, seed=1)
    example.gain = x.gain = 3
    round_trip(Net(lambda x, a: a(x) * getattr(x, "gain", 1), conv()), example, x, tmp_path)


def test_dense(device, tmp_path):
    corner = torch.IntTensor([-4] * 3)
    model = Net(lambda x, a: a(x).dense(torch.Size([2, 4, 4, 4, 4]), corner)[0], conv(2, 2))
    assert both(model, device, tmp_path)["output"].values.shape == (2, 4, 4, 4, 4)


@pytest.mark.parametrize(
    "forward",
    [
        lambda x, a, b: b(x, a(x).C),
        lambda x, a, b: b(x, a(x).coordinate_map_key),
        lambda x, a, b: b(ME.SparseTensor(x.F.tanh(), coordinates=x.C)),
        lambda x, a, b: x + ME.SparseTensor(b(x).F, coordinates=x.C, coordinate_manager=x.coordinate_manager),
    ],
)
def test_another_tensors_coordinates(device, tmp_path, forward):
    both(Net(forward, conv(), conv()), device, tmp_path)


def test_pruning_by_a_mask(device, tmp_path):
    def forward(x, down, again, first, generate, second):
        y = again(down(x))
        y = generate(prune(y, first(y).F.squeeze(1) > 0))
        return y, prune(y, (y.F[:, :1] < second(y).F).squeeze())

    model = Net(forward, conv(2, 2), conv(), score(), grow(), score())
    for layer in model.parts:
        nn.init.zeros_(layer.bias)
    found = both(model, device, tmp_path)
    assert 0 < len(found["1"].voxels) < len(found["0"].voxels)


def test_pruning_that_keeps_nothing(device, tmp_path):
    model = Net(lambda x, a: a(prune(x, x.F[:, 0] > 0)), conv())
    expected = both(model, device, tmp_path)["output"]
    loaded = voxconv.runtime.load(tmp_path / "model", device=device.type)
    x = random_tensor(device, 4)
    none = run_by_runtime(loaded, with_features(x, -x.F.abs()))["output"]
    assert (none.values.shape, none.voxels.shape) == ((0, 4), (0, 4))
    assert len(run_by_runtime(loaded, x)["output"].voxels) == (x.F[:, 0] > 0).sum() != len(expected.voxels)


def test_top_k(device, tmp_path):
    model = Net(lambda x, a, b: prune(a(x), best(b(a(x)), 40)), grow(), score())
    example, x = (random_tensor(device, 4, stride=2, seed=seed) for seed in (1, 2))
    assert np.bincount(round_trip(model, example, x, tmp_path)["output"].voxels[:, 0]).tolist() == [40, 40]
    loaded = voxconv.runtime.load(tmp_path / "model", device=device.type)
    chosen = loaded.run_voxels(x.C.cpu(), x.F.detach(), top_k=[[3], [100000]])["output"]
    assert np.bincount(chosen.voxels[:, 0]).tolist() == [3, 8 * (x.C[:, 0] == 1).sum()]
    with pytest.raises(ValueError, match="multiples of the tensor stride"):
        loaded.run_voxels(x.C.cpu() | 1, x.F.detach())


def test_a_k_that_follows_from_the_rows_is_refused(tmp_path):
    model = Net(lambda x, a: prune(x, best(a(x), len(x) // 4)), score())
    refuse(model, random_tensor("cpu", 4), tmp_path, "count of rows")


FIELDS = {
    "points alone": lambda x, mlp, a, down, back: mlp(x),
    "layers before": lambda x, mlp, a, down, back: a(mlp(x).sparse()).slice(x),
    "layers after": lambda x, mlp, a, down, back: mlp(a(x.sparse()).slice(x) + x),
    "coarse voxels": lambda x, mlp, a, down, back: a(x.sparse(2)).slice(x),
    "cat_slice": lambda x, mlp, a, down, back: a(x.sparse()).cat_slice(x),
    "there and back": lambda x, mlp, a, down, back: a(mlp(down(x.sparse()).slice(x)).sparse()),
    "splat": lambda x, mlp, a, down, back: a(mlp(x).splat()).interpolate(x),
    "interpolate": lambda x, mlp, a, down, back: ME.cat(down(x.sparse()).interpolate(x), x),
    "at the points": lambda x, mlp, a, down, back: a(x.sparse()).features_at_coordinates(x.C),
    "pooled points": lambda x, mlp, a, down, back: ME.MinkowskiGlobalMaxPooling()(mlp(x)),
    "pruned voxels": lambda x, mlp, a, down, back: (lambda y: prune(y, y.F[:, 0] > 0).interpolate(x))(
        back(down(x.sparse()))
    ),
}


@pytest.mark.parametrize("name", FIELDS)
def test_fields(device, tmp_path, name):
    mlp = nn.Sequential(ME.MinkowskiLinear(4, 4), ME.MinkowskiBatchNorm(4), ME.MinkowskiLeakyReLU())
    model = Net(FIELDS[name], mlp, conv(), conv(2, 2), up())
    if name == "there and back":
        model.function = lambda x, *parts: FIELDS[name](x, *parts).slice(x)
    both(model, device, tmp_path, random_field)


def test_interpolation_at_finer_voxels(device, tmp_path):
    model = Net(lambda x, a: with_features(x, a(x).features_at_coordinates(x.C.float())), conv(2, 2))
    both(model, device, tmp_path)


def test_four_axes(device, tmp_path):
    model = ME.MinkowskiConvolution(4, 2, [3, 3, 3, 1], dimension=4)
    example, x = (random_tensor(device, 4, dims=4, span=2, seed=seed) for seed in (1, 2))
    expected = round_trip(model, example, x, tmp_path, axes=["x", "y", "z", "time"], features=list("abcd"))
    cloud = torch.cat((x.F.detach(), x.C[:, 1:].flip(1)), 1)
    loaded = voxconv.runtime.load(tmp_path / "model", device=device.type)
    found = loaded.run(cloud, "a,b,c,d,time,z,y,x", batch=x.C[:, 0].cpu())
    np.testing.assert_array_equal(found["output"].values, expected["output"].values)


def test_the_unit_and_the_ranges_are_kept(tmp_path):
    x, path = random_tensor("cpu", 4), tmp_path / "model"
    voxconv.export(on_features(torch.tanh), x, path, voxel_size=5, unit="cm", feature_ranges=True)
    given = graph_of(path)[0]["input"]
    assert given["unit"] == 0.01
    assert given["feature_ranges"] == torch.stack(x.F.aminmax(dim=0), 1).tolist()
    voxconv.export(conv(), x, path, voxel_size=5, unit=None)
    assert not {"unit", "feature_ranges"} & graph_of(path)[0]["input"].keys()
