"""The core's models and plans."""

import pytest
import torch
from clouds import random_tensor
from export_models import assert_same, at_points, conv, up, with_statistics

import voxconv
import voxconv.minkowski as ME
from voxconv._core.maps import Reduction
from voxconv._core.model import Matrix, Model
from voxconv._core.plan import Inputs, Plan


@pytest.fixture
def exported(device, tmp_path):
    """A network, and its file."""
    cross = ME.KernelGenerator(
        region_type=ME.RegionType.CUSTOM, region_offsets=torch.eye(3).int(), dimension=3
    )
    layers = conv(2, 2), ME.MinkowskiBatchNorm(4), ME.MinkowskiELU(0.5), up(), conv(kernel_generator=cross)
    network, path = with_statistics(torch.nn.Sequential(*layers)).to(device).eval(), tmp_path / "model"
    names = {"features": list("abcd"), "classes": list("efgh")}
    voxconv.export(network, random_tensor(device, 4), path, voxel_size=1, upper=(None, 50, 60), **names)
    return network, path


def scene(device):
    x = random_tensor(device, 4, batch_size=1, seed=2)
    return x, x.C[:, 1:] + 0.5, x.F.detach()


def test_a_model_is_read_and_built_again(exported, tmp_path):
    network, path = exported
    model = Model.load(path)
    input, nodes = model.input(), model.nodes()
    assert (input.dims, input.reduction, input.classes) == (3, Reduction.FIRST, tuple("efgh"))
    assert input.grid.upper == (torch.inf, 50, 60)
    assert [node["op"] for node in nodes] == ["conv", "batch_norm", "activation", "conv", "conv"]
    assert torch.equal(model.tensor(nodes[0]["weights"]), network[0].kernel.flatten(0, 1).cpu())

    twin = Model.create(input)
    for node in nodes:
        assert node.pop("channels") == 4
        for key in ("weights", "bias", "mean", "variance"):
            if key in node:
                twin.add_tensor(node[key], Matrix.of(model.tensor(node[key])))
        twin.add_node(**node)
    twin.save(tmp_path / "twin")
    assert Model.load(tmp_path / "twin").nodes() == model.nodes()
    with pytest.raises(ValueError, match="no op is named 'tanh'"):
        twin.add_node(op="tanh", name="last", input="input")


def test_a_plan_runs_and_replays(device, exported):
    network, path = exported
    x, points, features = scene(device)
    plan = Plan(Model.load(path), device, 100)
    inputs, rooms = Inputs(points, features=features), plan.rooms(len(x), torch.float32)
    plan.run(inputs, rooms)
    plan.wait()
    assert_same(rooms[0].out.cpu(), at_points(network(x), x))
    assert [stage.rows for stage in plan.stages()] == [len(x), len(x), len(network[0](x))]

    plan.capture(inputs, rooms)
    features.mul_(2)
    plan.replay(20)
    plan.wait()
    first = ME.SparseTensor(features[:20], x.C[:20])
    assert_same(rooms[0].out[:20].cpu(), at_points(network(first), first))
    with pytest.raises(ValueError, match="a tensor that a plan records"):
        plan.capture(inputs._replace(features=features.T.contiguous().T), rooms)


def test_a_plan_reports_an_overflow(device, exported):
    plan = Plan(Model.load(exported[1]), device, 100, capacities=[0, 3])
    with pytest.raises(voxconv.Error, match="stage 2") as raised:
        _, points, features = scene(device)
        plan.run(Inputs(points, features=features), plan.rooms(len(points), torch.float32))
        plan.wait()
    assert raised.value.status == "VXC_ERR_OVERFLOW"
    with pytest.raises(TypeError):
        Plan(Model.load(exported[1]), device, 100, capacities=[0.5])
