"""What compile() returns is a module like any other."""

import copy
import gc
import inspect
import io
import multiprocessing
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
import torch
from clouds import random_tensor
from compiled_models import PLANNED, Attending, UNet, agree, assert_equal, cloud, warm
from export_models import on_features
from torch import nn

import voxconv


def test_it_is_the_same_module():
    model = UNet()
    compiled = voxconv.compile(model)
    assert isinstance(compiled, UNet)
    assert voxconv.compile(compiled) is compiled
    assert list(compiled.state_dict()) == list(model.state_dict())
    assert all(a is b for a, b in zip(compiled.parameters(), model.parameters(), strict=True))
    assert list(inspect.signature(compiled.forward).parameters) == ["x", "factor"]
    assert voxconv.explain(compiled) == {"": "its forward() has not been called in training mode"}
    assert not compiled.eval().training
    assert not model.training


def train_and_evaluate(tmp_path, inside):
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        model, parallel = UNet(), nn.parallel.DistributedDataParallel
        twin = copy.deepcopy(model)
        wrapped = parallel(compiled := voxconv.compile(model)) if inside else voxconv.compile(parallel(model))
        for _ in range(2):
            for module in (wrapped, twin):
                module.train().zero_grad()
                module(cloud()()).F.square().mean().backward()
                torch.optim.SGD(module.parameters(), 0.1).step()
                module.eval()
            with torch.no_grad():
                for _ in range(6):
                    assert_equal(wrapped(cloud()()), twin(cloud()()))
            assert voxconv.explain(compiled if inside else wrapped)["" if inside else "module"] == "planned"
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize("inside", [True, False])
def test_distributed_data_parallel(tmp_path, monkeypatch, inside):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(train_and_evaluate, tmp_path, inside).result()


def test_under_torch_compile():
    model = UNet()
    compiled = voxconv.compile(model.eval())
    outer = torch.compile(compiled, backend="eager")
    with torch.no_grad():
        for _ in range(4):
            assert_equal(outer(cloud()()), model(cloud()()))
    assert voxconv.explain(compiled) == PLANNED


def test_copies_have_their_own_weights_and_plans():
    model = UNet()
    model.bound = model.forward
    compiled, _ = warm(model, cloud())
    torch.save(compiled, stored := io.BytesIO())
    for other in (copy.deepcopy(compiled), torch.load(io.BytesIO(stored.getvalue()), weights_only=False)):
        assert other.fine[0].kernel is not compiled.fine[0].kernel
        assert vars(other.bound.__self__) is vars(other)
        assert agree(other, compiled, cloud(), calls=3) == PLANNED
    assert b"_compile" not in stored.getvalue().replace(b"_compiled_call_impl", b"").replace(
        __name__.encode(), b""
    )


def test_plans_go_with_the_module_or_when_it_trains():
    compiled, _ = warm(UNet(), cloud())

    def plans():
        return [weakref.ref(o) for o in gc.get_objects() if type(o) is voxconv._core.plan.Plan]

    gc.collect()
    gc.disable()
    try:
        [plan] = plans()
        compiled.train().eval()
        assert plan() is None
        agree(compiled, compiled, cloud(), calls=2)
        gc.collect()
        [plan] = plans()
        del compiled
        assert plan() is None
    finally:
        gc.enable()


def test_threads(device):
    model = Attending()
    compiled, _ = warm(model, cloud(device))
    inputs = [random_tensor(device, 4, rows=50 + 40 * seed, seed=seed) for seed in range(12)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(torch.no_grad()(compiled), inputs))
    for x, result in zip(inputs, results, strict=True):
        assert_equal(result, model(x).detach(), 1e-4)


class Mirroring(Attending):
    def forward(self, x, mirror=True):
        other = self(x * -1, mirror=False) if mirror else 0
        return super().forward(x) + other


def test_a_model_that_calls_itself():
    compiled, _ = warm(Mirroring(), cloud())
    assert agree(compiled, compiled._voxconv_model, cloud(), calls=16)["backbone"] == "planned"


def test_bad_arguments():
    with pytest.raises(TypeError, match="model must be"):
        voxconv.compile(len)
    with pytest.raises(ValueError, match="before it is wrapped"):
        voxconv.compile(torch.compile(UNet()))
    with pytest.raises(TypeError, match="takes what"):
        voxconv.explain(UNet())
    compiled, _ = warm(on_features(torch.tanh), cloud())
    with torch.no_grad(), pytest.raises(TypeError):
        compiled()
