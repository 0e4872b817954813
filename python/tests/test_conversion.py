from itertools import product

import pytest
import torch
from torch.testing import assert_close

import voxconv.minkowski as ME


def holey(device, dtype=torch.float32):
    """[3, 2, 4, 5], with empty cells, cells with one channel, and an empty last item."""
    dense = torch.randint(1, 9, (3, 2, 4, 5)) * (torch.rand(3, 2, 4, 5) < 0.4)
    dense[-1] = 0
    return dense.to(device, dtype)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.int64])
@pytest.mark.parametrize(("format", "axis"), [(None, 1), ("BXCX", 2), ("BXXC", 3)])
def test_to_sparse_keeps_the_nonzero_cells(device, dtype, format, axis):
    dense = holey("cpu", dtype)
    cells = [(b, x, y) for b, x, y in product(range(3), range(4), range(5)) if dense[b, :, x, y].any()]
    out = ME.to_sparse(dense.movedim(1, axis).contiguous(), format, device=device)
    assert list(map(tuple, out.C.tolist())) == cells
    assert_close(out.F, torch.stack([dense[b, :, x, y] for b, x, y in cells]).to(device))


def test_round_trip_has_the_gradient_of_a_mask(device):
    dense = holey(device).requires_grad_()
    out = ME.MinkowskiToDenseTensor(dense.shape)(ME.MinkowskiToSparseTensor()(dense))
    assert_close(out, dense)
    grad = torch.randn_like(out)
    out.backward(grad)
    assert_close(dense.grad, grad * (dense != 0).any(1, keepdim=True))


def test_to_sparse_all_keeps_every_cell(device):
    dense = holey(device)
    cells = ME.dense_coordinates(dense.shape)
    assert_close(cells, torch.tensor(list(product(range(3), range(4), range(5))), dtype=torch.int32))
    moved = cells + torch.tensor([0, -7, 2], dtype=torch.int32)
    for given, expected in ((None, cells), (moved, moved)):
        out = ME.MinkowskiToSparseTensor(False, given)(dense)
        assert_close(out.C.cpu(), expected)
        assert_close(ME.MinkowskiToFeature()(out), dense.permute(0, 2, 3, 1).reshape(60, 2))


def test_the_module_removes_zeros_by_default_and_quantises_fields(device):
    convert = ME.MinkowskiToSparseTensor()
    assert convert(torch.tensor([[[0.0, 3, 0]]], device=device)).C.tolist() == [[0, 1]]
    points = torch.tensor([[0, 0.2], [0, 0.7]], device=device)
    assert convert(ME.TensorField(torch.tensor([[1.0], [3]], device=device), points)).F.tolist() == [[2]]


@pytest.mark.parametrize("shape", [(2, 3, 4), (0, 3, 4), (2, 3, 0, 4)])
def test_empty_arrays(device, shape):
    for convert, rows in ((ME.to_sparse, 0), (ME.to_sparse_all, 8 if all(shape) else 0)):
        dense = torch.zeros(shape, device=device, requires_grad=True)
        out = convert(dense)
        assert (out.shape, out.D) == ((rows, 3), len(shape) - 2)
        out.F.sum().backward()
        assert dense.grad.sum() == 3 * rows


def test_to_sparse_uses_the_shared_manager(device):
    ME.set_sparse_tensor_operation_mode(ME.SparseTensorOperationMode.SHARE_COORDINATE_MANAGER)
    a, b = holey(device), holey(device)
    assert_close((ME.to_sparse(a) + ME.to_sparse(b)).dense(a.shape)[0], a + b)
    with pytest.raises(ValueError, match="shared manager has 2"):
        ME.to_sparse(a[..., 0])


def test_bad_input_is_named():
    dense = holey("cpu")
    for format in ("BCX", "CBXX", "BCCX", "BXXX", "BCBX"):
        with pytest.raises(ValueError, match="format must name 4 axes"):
            ME.to_sparse(dense, format)
    for convert in (ME.to_sparse, ME.to_sparse_all):
        with pytest.raises(ValueError, match="at least one more axis"):
            convert(torch.zeros(2, 3))
        with pytest.raises(TypeError, match="not a ndarray"):
            convert(dense.numpy())
    with pytest.raises(ValueError, match="60 rows of features, but 4"):
        ME.to_sparse_all(dense, ME.dense_coordinates((1, 1, 2, 2)))
    with pytest.raises(TypeError, match="not a SparseTensor"):
        ME.MinkowskiToSparseTensor()(ME.to_sparse(dense))
    for module in (ME.MinkowskiToDenseTensor(), ME.MinkowskiToFeature()):
        with pytest.raises(TypeError, match="takes a SparseTensor"):
            module(dense)
