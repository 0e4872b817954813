"""Broadcasting a global tensor."""

import pytest
import torch
from clouds import random_tensor, with_features
from torch.testing import assert_close

import voxconv.minkowski as ME

EXPECTED = {
    ME.MinkowskiBroadcastAddition: torch.add,
    ME.MinkowskiBroadcastMultiplication: torch.mul,
    ME.MinkowskiBroadcastConcatenation: lambda local, spread: torch.cat((local, spread), 1),
    ME.MinkowskiBroadcast: lambda local, spread: spread,
}
each_layer = pytest.mark.parametrize("layer", EXPECTED)


def global_tensor(x, items, channels=3, **options):
    rows = torch.IntTensor([[item, 0, 0, 0] for item in items])
    features = torch.randn(len(items), channels, dtype=x.dtype)
    return ME.SparseTensor(features, rows, device=x.device, requires_grad=True, **options)


@each_layer
def test_each_row_meets_its_own_items_pooled_row(device, layer):
    x = random_tensor(device, batch_size=6)
    sums = torch.stack([x.F[x.C[:, 0] == item].sum(0) for item in x.C[:, 0]])
    out = layer()(x, ME.MinkowskiGlobalSumPooling()(x))
    assert out.coordinate_map_key == x.coordinate_map_key
    assert_close(out.F, EXPECTED[layer](x.F, sums))


@each_layer
@pytest.mark.parametrize("shared", [True, False])
def test_a_global_tensor_in_any_order(device, layer, shared):
    x, items = random_tensor(device, dtype=torch.float64, rows=12, batch_size=3), [2, 7, 0, 1]
    pooled = global_tensor(x, items, coordinate_manager=x.coordinate_manager if shared else None)
    spread = pooled.F[[items.index(item) for item in x.C[:, 0].tolist()]]
    assert_close(layer()(x, pooled).F, EXPECTED[layer](x.F, spread))
    assert torch.autograd.gradcheck(
        lambda a, b: layer()(with_features(x, a), with_features(pooled, b)).F, (x.F, pooled.F)
    )


def test_an_item_with_no_rows_needs_no_global_row(device):
    x = ME.SparseTensor(torch.ones(2, 3), torch.IntTensor([[2, 0, 0, 0], [0, 5, 0, 0]]), device=device)
    pooled = global_tensor(x, [0, 2])
    assert torch.equal(ME.MinkowskiBroadcast()(x, pooled).F, pooled.F.flip(0))


@each_layer
def test_empty_input(device, layer):
    x = random_tensor(device, rows=0)
    for pooled in (global_tensor(x, [1, 0]), ME.MinkowskiGlobalPooling()(x)):
        out = layer()(x, pooled)
        assert out.shape == EXPECTED[layer](x.F, x.F).shape
        assert_close(torch.autograd.grad(out.F.sum(), pooled.F)[0], torch.zeros_like(pooled.F))


@each_layer
def test_mixed_types_under_autocast(device, layer):
    x = random_tensor(device, batch_size=1)
    pooled = global_tensor(x, [0]).bfloat16()
    with torch.autocast(device.type, torch.bfloat16):
        assert_close(layer()(x, pooled).F, EXPECTED[layer](x.F, pooled.F.expand(len(x), 3)))


def test_function(device):
    x = random_tensor(device, batch_size=1)
    pooled, mode = ME.MinkowskiGlobalMaxPooling()(x), ME.BroadcastMode.ELEMENTWISE_MULTIPLICATION
    keys = x.coordinate_map_key, pooled.coordinate_map_key
    got = ME.MinkowskiBroadcastFunction().apply(x.F, pooled.F, mode, *keys, x.coordinate_manager)
    assert_close(got, x.F * x.F.amax(0))


@each_layer
def test_bad_input(device, layer):
    x = random_tensor(device)
    with pytest.raises(TypeError, match="two SparseTensors"):
        layer()(x, x.F)
    with pytest.raises(ValueError, match="no row for batch item 1"):
        layer()(x, global_tensor(x, [0, 2]))
    with pytest.raises(ValueError, match="one row for each batch item"):
        layer()(x, x)


def test_channels_must_agree(device):
    x = random_tensor(device)
    with pytest.raises(ValueError, match="3 channels, but the global tensor 2"):
        ME.MinkowskiBroadcastAddition()(x, global_tensor(x, [0, 1], 2))
