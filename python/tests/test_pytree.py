"""The parts of PyTorch that look for tensors inside a model's inputs and outputs."""

import dataclasses
from copy import deepcopy

import pytest
import torch
from clouds import random_tensor, with_features
from torch import distributed, nn
from torch.testing import assert_close
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten
from torch.utils.checkpoint import checkpoint, checkpoint_sequential

import voxconv.minkowski as ME


def block():
    layers = ME.MinkowskiConvolution(3, 3, 3, dimension=3), ME.MinkowskiDropout(), ME.MinkowskiTanh()
    return nn.Sequential(*layers)


def gradients(model, x, run):
    torch.manual_seed(1)
    x.F.grad = None
    model.zero_grad()
    run(x).F.square().sum().backward()
    return [x.F.grad, *(parameter.grad for parameter in model.parameters())]


@pytest.mark.parametrize("kind", [ME.SparseTensor, ME.TensorField])
def test_the_features_are_the_one_leaf(device, kind):
    x = kind(torch.ones(3, 2), torch.IntTensor([[0, 1], [0, 1], [0, 2]]), device=device)
    x.name = "chair"
    leaves, spec = tree_flatten({"x": x})
    assert len(leaves) == 1 and leaves[0] is x.F
    assert spec == tree_flatten({"x": 2 * x})[1] != tree_flatten({"x": kind(x.F, x.C)})[1]
    for twin in (tree_unflatten([2 * x.F], spec)["x"], dataclasses.replace(x, _F=2 * x.F)):
        assert (type(twin), twin.name, twin.coordinate_key) == (kind, "chair", x.coordinate_key)
        assert not (twin - 2 * x).F.any()
        assert kind is ME.TensorField or twin.unique_index.tolist() == [0, 2]
    assert tree_map(torch.Tensor.cpu, x).C.device.type == "cpu"
    assert len(x) == tree_map(len, x).F
    with pytest.raises(ValueError, match="1 rows of features"):
        tree_map(lambda features: features[:1], x)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoint_with_dropout(device, reentrant):
    model, x = nn.Sequential(block(), block(), block()).to(device), random_tensor(device)

    def two_ways(first, scale, second):
        return scale, model[1](first) * scale, model[1](second).F

    def with_tuples(x, run):
        y = model[0](x)
        scale, a, b = run(two_ways, y, 3, y)
        return model[2](a + b * scale)

    def recomputing(*arguments):
        return checkpoint(*arguments, use_reentrant=reentrant)

    expected = gradients(model, x, model)
    for run in (
        lambda x: model[2](recomputing(model[1], model[0](x))),
        lambda x: checkpoint_sequential(model, 3, x, use_reentrant=reentrant),
        lambda x: model[2](recomputing(lambda f: model[1](with_features(x, f)), model[0](x).F)),
    ):
        assert_close(gradients(model, x, run), expected)
    expected = gradients(model, x, lambda x: with_tuples(x, lambda function, *given: function(*given)))
    assert_close(gradients(model, x, lambda x: with_tuples(x, recomputing)), expected)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoint_sees_a_change_to_its_input(device, reentrant):
    x = 2 * random_tensor(device)
    y = checkpoint(block().to(device), x, use_reentrant=reentrant)
    x += y
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        x.F.sum().backward()


@pytest.fixture
def one_rank(device, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, f"file://{tmp_path}/store", rank=0, world_size=1)
    yield
    distributed.destroy_process_group()


@pytest.mark.parametrize("dtype", [None, torch.float64])
def test_fully_shard(device, one_rank, dtype):
    from torch.distributed import fsdp

    if not hasattr(fsdp, "fully_shard"):
        pytest.skip("PyTorch has no FSDP2")
    model, x = nn.Sequential(block(), block()).to(device), random_tensor(device)
    whole = deepcopy(model).to(dtype)
    expected = gradients(whole, x, lambda x: whole(x.to(dtype or x.dtype)))
    mesh = distributed.device_mesh.init_device_mesh(device.type, (1,))
    for module in (*model, model):
        fsdp.fully_shard(module, mesh=mesh, mp_policy=fsdp.MixedPrecisionPolicy(dtype))
    for _ in range(2):
        grad_in, *shards = gradients(model, x, model)
        assert_close([grad_in, *(shard.full_tensor() for shard in shards)], [g.float() for g in expected])
