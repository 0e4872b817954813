import pickle

import pytest
import torch
from clouds import random_tensor, with_features
from torch import nn
from torch.testing import assert_close

import voxconv.minkowski as ME

JOINS = {
    "cat": lambda matrices: torch.cat(matrices, 1),
    "sum": lambda matrices: torch.stack(matrices).sum(0),
    "mean": lambda matrices: torch.stack(matrices).mean(0),
    "var": lambda matrices: torch.stack(matrices).var(0, correction=0),
}


@pytest.mark.parametrize("name", JOINS)
@pytest.mark.parametrize("count", [1, 2, 3])
def test_join(device, name, count):
    x = random_tensor(device)
    leaves = [torch.randn_like(x.F, requires_grad=True) for _ in range(count)]
    tensors, expected = [with_features(x, leaf) for leaf in leaves], JOINS[name](leaves)
    grad = torch.randn_like(expected)
    gradients = torch.autograd.grad(expected, leaves, grad)
    for out in (getattr(ME, name)(*tensors), getattr(ME, name)(tensors)):
        assert out.coordinate_map_key == x.coordinate_map_key
        assert_close(out.F, expected)
        assert_close(torch.autograd.grad(out.F, leaves, grad), gradients)


@pytest.mark.parametrize("name", JOINS)
def test_stack_joins_its_modules_outputs(device, name):
    stack = getattr(ME, f"MinkowskiStack{name.title()}")(
        nn.Identity(), ME.MinkowskiTanh(), ME.MinkowskiReLU()
    )
    stack = pickle.loads(pickle.dumps(stack))
    x = random_tensor(device)
    out = stack(ME.TensorField(x.F, x.C))
    assert isinstance(out, ME.TensorField)
    assert_close(out.F, JOINS[name]([x.F, x.F.tanh(), x.F.relu()]))
    empty = random_tensor(device, rows=0)
    stack(empty).F.sum().backward()
    assert empty.F.grad.shape == (0, 3)


@pytest.mark.parametrize("name", JOINS)
def test_join_refuses_other_rows(name):
    join, x = getattr(ME, name), random_tensor("cpu")
    for other, error, message in (
        (random_tensor("cpu"), ValueError, "different coordinate managers"),
        (random_tensor("cpu", seed=1, manager=x.coordinate_manager), ValueError, "share one map"),
        (ME.TensorField(x.F, x.C), TypeError, "SparseTensor with a TensorField"),
        (x.F, TypeError, f"{name} takes a SparseTensor"),
    ):
        with pytest.raises(error, match=message):
            join(x, other)
    with pytest.raises(ValueError, match="at least one"):
        join([])


def test_sum_broadcasts_one_channel_and_no_other_number():
    x = random_tensor("cpu")
    assert_close(ME.sum(x, with_features(x, x.F[:, :1])).F, x.F + x.F[:, :1])
    with pytest.raises(ValueError, match=r"channels, not \[3, 2\]"):
        ME.sum(x, with_features(x, x.F[:, :2]))
