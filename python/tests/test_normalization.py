import pytest
import torch
from clouds import random_tensor
from conftest import require_dtype
from torch import nn
from torch.autograd import forward_ad
from torch.testing import assert_close

import voxconv.minkowski as ME
from voxconv.minkowski.utils.gradcheck import gradcheck

BATCH_NORMS = [ME.MinkowskiBatchNorm, ME.MinkowskiSyncBatchNorm]


def randomized(norm, device):
    for parameter in norm.parameters():
        nn.init.normal_(parameter)
    return norm.to(device)


@pytest.mark.parametrize("kind", BATCH_NORMS)
@pytest.mark.parametrize(
    "options", [{}, {"eps": 0.1, "momentum": None}, {"affine": False}, {"track_running_stats": False}]
)
def test_batch_norm_is_pytorchs(device, kind, options):
    norm, plain = randomized(kind(3, **options), device), nn.BatchNorm1d(3, **options).to(device)
    plain.load_state_dict({key.removeprefix("bn."): value for key, value in norm.state_dict().items()})
    for training in (True, True, False):
        x = random_tensor(device)
        assert_close(norm.train(training)(x).F, plain.train(training)(x.F))
    assert_close(norm.state_dict(), plain.state_dict(prefix="bn."))


@pytest.mark.parametrize("kind", BATCH_NORMS)
@pytest.mark.parametrize("rows", [0, 1])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_batch_norm_trains_on_too_few_rows(device, kind, rows, dtype):
    norm, x = randomized(kind(3), device), random_tensor(device, dtype=dtype, rows=rows)
    out = norm(x).F
    assert_close(out, norm.bn.bias.to(dtype).expand(rows, 3))
    out.sum().backward()
    assert_close(x.F.grad, torch.zeros_like(x.F))
    assert norm.bn.weight.grad.tolist() == [0, 0, 0]
    assert norm.bn.bias.grad.tolist() == [rows] * 3
    assert [buffer.tolist() for buffer in norm.buffers()] == [[0, 0, 0], [1, 1, 1], 0]


def test_batch_norm_of_one_row_in_eval_mode(device):
    x = random_tensor(device, rows=1)
    assert_close(ME.MinkowskiBatchNorm(3, eps=3).to(device).eval()(x).F, x.F / 2)
    untracked = ME.MinkowskiBatchNorm(3, affine=False, track_running_stats=False).eval()
    assert untracked(x).F.tolist() == [[0, 0, 0]]


def test_a_replaced_bn_sees_empty_batches():
    norm = nn.SyncBatchNorm.convert_sync_batchnorm(ME.MinkowskiBatchNorm(3))
    seen = []
    norm.bn.forward = lambda features: seen.append(len(features)) or features
    norm(random_tensor("cpu", rows=0))
    assert seen == [0]


@pytest.mark.parametrize(
    ("kind", "eps"), [(ME.MinkowskiInstanceNorm, 1e-8), (ME.MinkowskiStableInstanceNorm, 1e-6)]
)
@pytest.mark.parametrize("container", [ME.SparseTensor, ME.TensorField])
def test_instance_norm_is_per_item(device, kind, eps, container):
    # Item 1 has no rows and item 3 has one. The spread is small enough for eps to count.
    items = torch.tensor([2, 0, 0, 2, 3, 0, 2, 2, 0], device=device)
    coordinates = torch.stack((items, torch.arange(9, device=device)), 1).int()
    features = (1e-3 * torch.randn(9, 3, dtype=torch.float64)).to(device).requires_grad_()
    norm = randomized(kind(3), device).double()
    assert {key: value.shape for key, value in norm.state_dict().items()} == {
        "weight": (1, 3),
        "bias": (1, 3),
    }
    rows = []
    for row, item in zip(features, items, strict=True):
        variance, mean = torch.var_mean(features[items == item], 0, correction=0)
        rows.append((row - mean) / (variance + eps).sqrt())
    expected = torch.stack(rows) * norm.weight + norm.bias
    out = norm(container(features, coordinates)).F
    assert_close(out, expected)
    leaves, grad = (features, norm.weight, norm.bias), torch.randn_like(out)
    assert_close(torch.autograd.grad(out, leaves, grad), torch.autograd.grad(expected, leaves, grad))


def test_instance_norm_function(device):
    x = random_tensor(device, dtype=torch.float64, rows=10)
    key = ME.CoordinateMapKey(4)
    arguments = x.F, x.coordinate_map_key, key, x.coordinate_manager
    out = ME.MinkowskiInstanceNormFunction.apply(*arguments)
    assert_close(out, ME.MinkowskiInstanceNorm(3).to(device).double()(x).F)
    assert key == x.coordinate_manager.origin()
    assert gradcheck(ME.MinkowskiInstanceNormFunction, arguments)
    with pytest.raises(ValueError, match="coords_manager"):
        ME.MinkowskiInstanceNormFunction.apply(*arguments[:2])


@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_inference_gives_pytorchs_result_and_calls_its_hooks(device, dtype, affine):
    require_dtype(device, dtype)
    norm, x = (
        ME.MinkowskiBatchNorm(19, affine=affine).to(device, dtype).eval(),
        random_tensor(device, 19, dtype),
    )
    for values in (*norm.parameters(), norm.bn.running_mean, norm.bn.running_var):
        values.data.uniform_(0.5, 2)
    with torch.no_grad():
        expected = norm.bn(x.F)
        assert_close(norm(x).F, expected)
        norm.bn.register_forward_hook(lambda module, args, out: -out)
        assert_close(norm(x).F, -expected)


def test_inference_keeps_forward_mode_tangents(device):
    norm, x = ME.MinkowskiBatchNorm(3, eps=0.5).to(device).eval(), random_tensor(device, 3, torch.float32)
    norm.bn.running_var.fill_(3.5)
    convolution = ME.MinkowskiConvolution(3, 3, 3, dimension=3).to(device)
    with torch.no_grad(), forward_ad.dual_level():
        dual = x._with(forward_ad.make_dual(x.F, torch.ones_like(x.F)))
        assert_close(forward_ad.unpack_dual(norm(dual).F).tangent, torch.full_like(x.F, 0.5))
        tangent = forward_ad.unpack_dual(convolution(dual).F).tangent
        assert_close(tangent, convolution(x._with(torch.ones_like(x.F))).F)
