"""Collation, initial values, summaries and the rest of `utils`."""

import numpy as np
import pytest
import torch
from clouds import random_tensor
from torch import nn
from torch.testing import assert_close

import voxconv.minkowski as ME
from voxconv.minkowski import utils
from voxconv.minkowski.utils.coords import get_coords_map
from voxconv.minkowski.utils.gradcheck import gradcheck


def samples(*sizes):
    return [(np.full((n, 2), -0.5 + n), np.full((n, 1), n, np.float32), np.arange(n)) for n in sizes]


def test_batched_coordinates(device):
    coords = [np.array([[-0.5, 1.5]]), torch.zeros(0, 2), torch.tensor([[3, 4], [5, 6]], device=device)]
    exact = torch.tensor([[0, -0.5, 1.5], [2, 3, 4], [2, 5, 6]])
    assert_close(utils.batched_coordinates(coords), exact.floor().int())
    assert_close(utils.batched_coordinates(coords, torch.float32, device), exact.to(device))


def test_sparse_collate(device):
    coordinates, features, labels = utils.batch_sparse_collate(samples(2, 0, 1), device=device)
    assert_close(coordinates, torch.tensor([[0, 1, 1], [0, 1, 1], [2, 0, 0]], device=device).int())
    assert_close((features, labels), (torch.tensor([[2.0], [2], [1]]), torch.tensor([0, 1, 0])))
    points = [torch.zeros(2, 3, device=device)] * 2
    assert [part.device for part in utils.sparse_collate(points, points)] == [device, device]
    assert utils.sparse_collate(points, points, ("chair", "desk"))[2] == ["chair", "desk"]
    assert utils.sparse_collate(points, points, [torch.tensor(4), torch.tensor(2)])[2].tolist() == [4, 2]


def test_collating_no_points_gives_an_empty_tensor(device):
    coordinates, features = utils.sparse_collate([torch.zeros(0, 3)], [np.zeros((0, 5), np.float32)])
    assert_close((coordinates, features), (torch.zeros(0, 4, dtype=torch.int32), torch.zeros(0, 5)))
    assert ME.SparseTensor(features, coordinates, device=device).shape == (0, 5)


@pytest.mark.parametrize(("limit", "rows"), [(-1, 9), (9, 9), (8, 5), (5, 5), (4, 2), (1, 0)])
def test_collation_stops_at_its_limit(limit, rows, caplog):
    data = samples(2, 3, 4)
    expected = [part[:rows] for part in utils.batch_sparse_collate(data, torch.float32)]
    assert_close(utils.SparseCollation(limit, torch.float32)(data), expected)
    assert (f"9 points exceed the limit of {limit}" in caplog.text) == (rows < 9)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"coords": np.zeros((2, 3))}, TypeError, "coords must be a list"),
        ({"coords": []}, ValueError, "no samples"),
        ({"coords": [np.zeros((2, 3)), np.zeros((2, 2))]}, ValueError, r"columns, not \[2, 3\]"),
        ({"coords": [np.zeros(2)] * 2}, ValueError, "must be a matrix"),
        ({"coords": [np.full((2, 3), np.inf)] * 2}, ValueError, "finite"),
        ({"feats": [np.zeros((1, 1)), np.zeros((3, 1))]}, ValueError, "sample 0 has 2 points"),
        ({"feats": [[1, 2]] * 2}, TypeError, "not a list"),
        ({"labels": [1]}, ValueError, "labels has 1 samples"),
        ({"dtype": torch.int64}, ValueError, "dtype"),
    ],
)
def test_bad_samples_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        utils.sparse_collate(
            **{"coords": [np.zeros((2, 3))] * 2, "feats": [np.zeros((2, 1))] * 2, **arguments}
        )


@pytest.mark.parametrize(
    ("shape", "mode", "fan"),
    [
        ((27, 4, 6), "fan_in", 108),
        ((27, 4, 6), "FAN_OUT", 162),
        ((4, 6), "fan_in", 6),
        ((4, 6), "fan_out", 4),
    ],
)
def test_kaiming_normal(shape, mode, fan):
    expected = torch.randn(shape) * (2 / (1 + 0.5**2) / fan) ** 0.5
    torch.manual_seed(0)
    kernel = nn.Parameter(torch.empty(shape))
    assert utils.kaiming_normal_(kernel, 0.5, mode) is kernel
    assert_close(kernel, expected)
    with pytest.raises(ValueError, match="mode"):
        utils.kaiming_normal_(kernel, mode="in")
    with pytest.raises(ValueError, match="two axes"):
        utils.kaiming_normal_(kernel.flatten())


def test_summary_counts_and_changes_nothing(device, capsys):
    conv = ME.MinkowskiConvolution(3, 4, 3, bias=True, dimension=3).requires_grad_(False)
    model = nn.Sequential(conv, ME.MinkowskiBatchNorm(4), ME.MinkowskiDropout().eval()).to(device)
    x = random_tensor(device)
    assert utils.summary(model, x) == (27 * 3 * 4 + 4 + 8, 8)
    assert capsys.readouterr().out.splitlines()[1].split() == [
        "MinkowskiConvolution-1",
        f"[{len(x)},",
        "4]",
        "328",
    ]
    assert [module.training for module in model] == [True, True, False]
    assert model[1].bn.num_batches_tracked == 0
    assert not any(module._forward_hooks for module in model.modules())


def test_get_coords_map(device):
    x = random_tensor(device)
    y = ME.MinkowskiSumPooling(2, 2, dimension=3)(x)
    fine, coarse = get_coords_map(x, y)
    assert fine.tolist() == list(range(len(x)))
    step = x.C.new_tensor([1, 2, 2, 2])
    assert_close(y.C[coarse], x.C // step * step)
    with pytest.raises(ValueError, match="coarser"):
        get_coords_map(y, x)
    with pytest.raises(ValueError, match="different coordinate managers"):
        get_coords_map(x, random_tensor(device))


def test_gradcheck_finds_a_wrong_gradient():
    class Wrong:
        @staticmethod
        def apply(x):
            return x * x.detach()

    assert not gradcheck(
        Wrong, (torch.ones(2, dtype=torch.float64, requires_grad=True),), raise_exception=False
    )
