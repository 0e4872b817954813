"""Group norm against PyTorch's, which is given each batch item alone."""

import numpy as np
import pytest
import torch
from clouds import random_tensor
from programs import program, run
from torch.autograd import gradgradcheck
from torch.testing import assert_close

import voxconv
import voxconv.minkowski as ME


def layer(groups, channels, device, dtype=torch.float64, **settings):
    made = ME.MinkowskiGroupNorm(groups, channels, **settings)
    for parameter in made.parameters():
        torch.nn.init.normal_(parameter)
    return made.to(device, dtype)


def item_by_item(gn, x):
    out = torch.zeros_like(x.F)
    for rows in x.decomposition_permutations:
        if len(rows):
            out = out.index_put((rows,), gn(x.F[rows].t()[None])[0].t())
    return out


@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize(("groups", "channels"), [(1, 5), (3, 12), (4, 4), (2, 34)])
def test_values_and_two_orders_of_gradients_are_pytorchs(device, groups, channels, affine):
    x, norm = (
        random_tensor(device, channels, torch.float64, batch_size=3),
        layer(groups, channels, device, affine=affine),
    )
    leaves, weights = (x.F, *norm.parameters()), torch.randn_like(x.F)

    def derivatives(out):
        loss = (out * weights).sin().sum()
        plain = torch.autograd.grad(loss, leaves, retain_graph=True)
        first = torch.autograd.grad(loss, leaves, create_graph=True)
        return out, plain, first, torch.autograd.grad(sum(g.square().sum() for g in first), leaves)

    assert_close(derivatives(norm(x).F), derivatives(item_by_item(norm.gn, x)))


def test_a_field_with_an_empty_item(device):
    points = torch.tensor([[0, 0.5], [2, 0.1], [0, 0.6], [2, 7.0], [2, 0.2]], device=device)
    features, norm = torch.randn(5, 4, dtype=torch.float64).to(device).requires_grad_(), layer(2, 4, device)
    field = ME.TensorField(features, points)
    assert_close(norm(field).F, item_by_item(norm.gn, field))
    assert gradgradcheck(lambda f: norm(ME.TensorField(f, points)).F.sin(), features)


def test_no_rows_give_zero_gradients(device):
    norm = layer(2, 4, device, torch.float32)
    out = norm(random_tensor(device, 4, rows=0)).F
    out.sum().backward()
    assert out.shape == (0, 4)
    assert all(torch.equal(p.grad, torch.zeros_like(p)) for p in norm.parameters())


def test_16_bit_features_take_fp32_parameters_and_statistics(device):
    x, norm = random_tensor(device, 6, rows=500, span=9), layer(2, 6, device, torch.float32)
    x = (x * 3000 + 20000).detach().half()
    out = norm(x).F
    assert out.dtype == torch.float16
    assert_close(out, item_by_item(norm.gn, x.float()).half())


@pytest.mark.parametrize("groups", [0, -1, 4])
def test_groups_must_divide_the_channels(groups):
    with pytest.raises(ValueError, match="num_groups"):
        ME.MinkowskiGroupNorm(groups, 6)


def test_the_tool_runs_an_export(device, tmp_path):
    model = torch.nn.Sequential(
        ME.MinkowskiConvolution(1, 12, 3, dimension=3), layer(3, 12, "cpu", torch.float32)
    )
    path = tmp_path / "model.safetensors"
    voxconv.export(model.to(device), random_tensor(device, 1), path, voxel_size=1, features=["intensity"])
    x = random_tensor(device, 1, rows=300, batch_size=1, seed=5)
    rows = [" ".join(map(str, row)) for row in torch.cat((x.C[:, 1:] + 0.5, x.F), 1).tolist()]
    (tmp_path / "cloud.txt").write_text("\n".join(["x y z intensity", *rows, ""]))
    tool = program("voxconv")
    assert "group_norm" in run(tool, "inspect", path)
    run(
        tool,
        "run",
        path,
        tmp_path / "cloud.txt",
        "-o",
        tmp_path / "out.npy",
        "--features",
        "--device",
        device.type,
    )
    assert_close(torch.from_numpy(np.load(tmp_path / "out.npy")), model(x).F.cpu(), rtol=1e-4, atol=1e-4)
