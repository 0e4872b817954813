"""Under autocast a sum is fp32, and nothing that adds rows up overflows."""

import pytest
import torch
from clouds import with_features
from conftest import require_dtype

import voxconv.minkowski as ME

Mode = ME.SparseTensorQuantizationMode
ROWS, VALUE = 100, 1024.0  # Their product is beyond fp16.


@pytest.fixture(params=[torch.float16, torch.bfloat16])
def x(request, device):
    """A line of voxels, with autocast on."""
    require_dtype(device, request.param)
    coordinates = torch.IntTensor([[0, i] for i in range(ROWS)])
    features = torch.full((ROWS, 1), VALUE, dtype=request.param, device=device, requires_grad=True)
    with torch.autocast(device.type, request.param):
        yield ME.SparseTensor(features, coordinates, device=device)


def heap(x, kind, mode):
    """All the rows in one place."""
    return kind(x.F, torch.zeros_like(x.C), quantization_mode=mode)


def unpooled(x):
    coarse = ME.SparseTensor(x.F, 2 * x.C, 2)
    return ME.MinkowskiPoolingTranspose(4 * ROWS + 1, 2, dimension=1)(coarse, x.C[:1]).F


SUMS = {
    "global": lambda x: ME.MinkowskiGlobalSumPooling()(x).F,
    "local": lambda x: ME.MinkowskiSumPooling(ROWS, ROWS, dimension=1)(x).F,
    "transposed": unpooled,
    "rows": lambda x: heap(x, ME.SparseTensor, Mode.UNWEIGHTED_SUM).F,
    "points": lambda x: heap(x, ME.TensorField, Mode.UNWEIGHTED_SUM).sparse().F,
    "splat": lambda x: heap(x, ME.TensorField, Mode.UNWEIGHTED_SUM).splat().F[:1],
    "spmm": lambda x: ME.spmm(x.C[:, 0], x.C[:, 1], x.F.detach() / VALUE, (1, ROWS), x.F),
    "tensors": lambda x: ME.sum([x] * ROWS).F[:1],
}
MEANS = {
    "global": lambda x: ME.MinkowskiGlobalAvgPooling()(x).F,
    "local": lambda x: ME.MinkowskiAvgPooling(ROWS, ROWS, dimension=1)(x).F,
    "points": lambda x: heap(x, ME.TensorField, Mode.UNWEIGHTED_AVERAGE).sparse().F,
    "spmm": lambda x: ME.MinkowskiSPMMAverageFunction.apply(x.C[:, 0], x.C[:, 1], (1, ROWS), x.F),
    "tensors": lambda x: ME.mean([x] * ROWS).F[:1],
}


@pytest.mark.parametrize("name", SUMS)
def test_a_sum_is_fp32(x, name):
    total = SUMS[name](x)
    assert (total.dtype, total.item()) == (torch.float32, ROWS * VALUE)
    total.backward()
    assert x.F.grad.sum().item() == ROWS


@pytest.mark.parametrize("name", MEANS)
def test_a_mean_does_not_overflow(x, name):
    assert MEANS[name](x).item() == VALUE


def test_a_variance_does_not_overflow(x):
    assert ME.var(x, -x).F[0].item() == VALUE**2
    signs = 1 - 2 * (x.C[:, 1:] % 2)
    for norm in (ME.MinkowskiInstanceNorm(1), ME.MinkowskiBatchNorm(1)):
        assert torch.equal(norm.to(x.device)(with_features(x, x.F * signs)).F, signs.to(x.dtype))


def test_a_sum_keeps_its_type_outside_autocast(x):
    with torch.autocast(x.device.type, enabled=False):
        assert SUMS["global"](x).dtype == x.dtype
