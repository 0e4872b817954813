"""Products with a sparse matrix, and direct max pooling."""

import pytest
import torch
from torch.testing import assert_close

import voxconv.minkowski as ME

SIZE = torch.Size((6, 4))
FUNCTIONS = {
    "spmm": lambda rows, cols, vals, mat: ME.spmm(rows, cols, vals, SIZE, mat),
    "sum": lambda rows, cols, vals, mat: ME.MinkowskiSPMMFunction().apply(rows, cols, vals, SIZE, mat),
    "mean": lambda rows, cols, vals, mat: ME.MinkowskiSPMMAverageFunction().apply(rows, cols, SIZE, mat),
    "amax": lambda rows, cols, vals, mat: ME.MinkowskiDirectMaxPoolingFunction().apply(cols, rows, mat, 6),
}
each_function = pytest.mark.parametrize("name", FUNCTIONS)


def operands(device, entries=25):
    """Entries repeat, and the last row has none."""
    indices = [torch.randint(bound, (entries,)).to(device) for bound in (5, 4)]
    values = [torch.randn(shape).to(device, torch.float64).requires_grad_() for shape in (entries, (4, 3))]
    return *indices, *values


@each_function
@pytest.mark.parametrize("index_type", [torch.int32, torch.int64])
@pytest.mark.parametrize("entries", [0, 25])
def test_against_pytorch(device, name, index_type, entries):
    rows, cols, vals, mat = operands(device, entries)
    if name in ("spmm", "sum"):
        expected = mat.new_zeros(SIZE).index_put((rows, cols), vals, accumulate=True) @ mat
    else:
        places = rows[:, None].expand(-1, 3)
        expected = mat.new_zeros((6, 3)).scatter_reduce(0, places, mat[cols], name, include_self=False)
    got = FUNCTIONS[name](rows.to(index_type), cols.to(index_type), vals, mat)
    assert_close(got, expected)
    assert_close(torch.autograd.grad(got.sum(), mat), torch.autograd.grad(expected.sum(), mat))


@each_function
def test_gradients(device, name):
    rows, cols, vals, mat = operands(device)
    assert torch.autograd.gradcheck(lambda *values: FUNCTIONS[name](rows, cols, *values), (vals, mat))


@each_function
def test_bad_input(device, name):
    rows, cols, vals, mat = operands(device)
    with pytest.raises(ValueError, match=r"output indices must lie in \[0, 6\)"):
        FUNCTIONS[name](rows + 2**32, cols, vals, mat)
    with pytest.raises(ValueError, match=r"input indices must lie in \[0, 4\)"):
        FUNCTIONS[name](rows, cols - 4, vals, mat)
    with pytest.raises(TypeError, match="must be integers"):
        FUNCTIONS[name](rows.bool(), cols, vals, mat)
    for fraction in (0.5, float("nan"), float("inf")):
        with pytest.raises(ValueError, match="must be whole numbers"):
            FUNCTIONS[name](rows + fraction, cols, vals, mat)
    floating = FUNCTIONS[name](rows.float(), cols.double(), vals, mat)
    assert torch.equal(floating, FUNCTIONS[name](rows, cols, vals, mat))
    with pytest.raises(ValueError, match="one length"):
        FUNCTIONS[name](rows, cols[1:], vals, mat)
    with pytest.raises(ValueError, match="cannot multiply"):
        FUNCTIONS[name](rows, cols, vals, mat[:, 0])


def test_values_may_be_a_column(device):
    rows, cols = torch.tensor([[1, 0, 1], [0, 1, 2]], device=device)
    matrix = torch.tensor([[1.0, 10], [2, 20], [4, 40]], device=device)
    values = torch.tensor([[1.0], [2], [3]], device=device, requires_grad=True)
    out = ME.spmm(rows, cols, values, (2, 3), matrix)
    out.sum().backward()
    assert (out.tolist(), values.grad.tolist()) == ([[4, 40], [13, 130]], [[11], [22], [44]])
