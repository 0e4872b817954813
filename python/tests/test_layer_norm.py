"""Layer norm as a layer, and its export, which the library's own arithmetic then runs."""

import pytest
import torch
from clouds import random_tensor
from export_models import check, conv, graph_of, on_features, refuse
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import voxconv.minkowski as ME


def test_each_row_is_normalised_over_its_channels(device):
    x, norm = random_tensor(device, 6, torch.float64), ME.MinkowskiLayerNorm(6, eps=0.1)
    weight, bias = torch.randn(2, 6, dtype=torch.float64).to(device)
    norm.to(device, torch.float64).load_state_dict({"ln.weight": weight, "ln.bias": bias})
    variance, mean = torch.var_mean(x.F, 1, correction=0, keepdim=True)
    expected = (x.F - mean) / (variance + 0.1).sqrt() * weight + bias
    assert norm(x).coordinate_map_key == x.coordinate_map_key
    assert_close(norm(x).F, expected)
    assert_close(norm(ME.TensorField(x.F, x.C.double())).F, expected)


def test_no_rows_give_zero_gradients(device):
    norm = ME.MinkowskiLayerNorm(4).to(device)
    out = norm(random_tensor(device, 4, rows=0)).F
    out.sum().backward()
    assert out.shape == (0, 4)
    assert [p.grad.tolist() for p in norm.parameters()] == [[0] * 4] * 2


def test_the_shape_is_the_number_of_channels():
    with pytest.raises(ValueError, match="takes 5 channels, but its input has 4"):
        ME.MinkowskiLayerNorm(5)(random_tensor("cpu", 4))
    with pytest.raises(ValueError, match="number of channels"):
        ME.MinkowskiLayerNorm((3, 4))


EXPORTS = {
    "layer": lambda: ME.MinkowskiLayerNorm(20, eps=0.1),
    "no bias": lambda: ME.MinkowskiLayerNorm(20, bias=False),
    "no parameters": lambda: ME.MinkowskiLayerNorm(20, elementwise_affine=False),
    "pooled rows": lambda: nn.Sequential(ME.MinkowskiGlobalMaxPooling(), ME.MinkowskiLayerNorm(20)),
    "module": lambda: on_features(lambda f, norm: norm(f), nn.LayerNorm(20)),
    "functional": lambda: on_features(lambda f: functional.layer_norm(f, f.shape[1:], eps=0.5)),
    "bias alone": lambda: on_features(
        lambda f, norm: torch.layer_norm(f, [20], None, norm.bias), nn.LayerNorm(20)
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_the_tool_runs_an_export(device, tmp_path, name):
    check(nn.Sequential(conv(channels=(4, 20)), EXPORTS[name]()), device, tmp_path)
    graph, _ = graph_of(tmp_path / "model.safetensors")
    assert (graph["version"], graph["nodes"][-1]["op"]) == (2, "layer_norm")


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda f: functional.layer_norm(f, (1, 4)), "over the rows too"),
        (lambda f: functional.layer_norm(f, f.shape), "count of rows"),
        (lambda f: functional.layer_norm(f, (4,), eps=0), "epsilon is 0"),
    ],
)
def test_what_a_node_cannot_express_is_refused(tmp_path, function, reason):
    model = nn.Sequential(ME.MinkowskiGlobalMaxPooling(), on_features(function))
    refuse(model, random_tensor("cpu", 4, batch_size=1), tmp_path, f"module '1'.*{reason}")
