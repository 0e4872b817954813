"""What spconv's and TorchSparse's front ends share: repeated rows, edits, and PyTorch's machinery."""

import copy
import gc
import pickle
from itertools import product

import pytest
import torch
from conftest import require_dtype
from site_models import FRONT_ENDS, UNet, cells, cloud
from torch.testing import assert_close
from torch.utils import _pytree
from torch.utils.checkpoint import checkpoint

import voxconv
from voxconv._core.sets import VoxelSet


@pytest.fixture(params=FRONT_ENDS)
def front(request):
    return FRONT_ENDS[request.param]


def taps(front, layer):
    """{offset: [Cin, Cout]} of a 3x3x3 layer."""
    weights = layer.weight.permute(3, 2, 1, 4, 0).flatten(0, 2) if front.name == "spconv" else layer.kernel
    return {offset[::-1]: tap for offset, tap in zip(product((-1, 0, 1), repeat=3), weights, strict=True)}


def test_a_repeated_row_reads_itself_and_the_first_of_each_neighbour(device, front):
    x, layer = (
        cloud(front, device, torch.float64, repeats=30),
        front.layer(3, 2, "same", True).to(device).double(),
    )
    rows, features = list(map(tuple, front.rows(x).tolist())), front.features(x)
    expected = layer.bias.repeat(len(rows), 1)
    for (row, (item, *place)), (offset, tap) in product(enumerate(rows), taps(front, layer).items()):
        neighbour = (item, *map(sum, zip(place, offset, strict=True)))
        if neighbour in rows:
            expected[row] += features[rows.index(neighbour) if any(offset) else row] @ tap
    y = layer(x)
    assert front.held(y) is front.held(x)
    assert_close(front.features(y), expected)


def test_strided_layers_read_the_first_row_and_return_to_every_row(device, front):
    layers = [front.layer(3, 3, kind, True).to(device) for kind in ("down", "up")]
    x = cloud(front, device, repeats=30)
    distinct = front.tensor(front.features(x)[:-30], front.rows(x)[:-30])
    found, expected = (front.features(layers[1](layers[0](given))) for given in (x, distinct))
    assert torch.equal(found, torch.cat((expected, expected[torch.arange(30) // 2])))


@pytest.mark.parametrize("repeats", [0, 6])
def test_first_and_second_derivatives_are_exact(device, front, repeats):
    rows = cells(12, repeats=repeats).to(device)
    rows[:, 1:] %= 3 if repeats else 12
    model = (
        torch.nn.Sequential(*(front.layer(2, 2, kind, True) for kind in ("same", "down", "up")))
        .double()
        .to(device)
    )
    names = [name for name, _ in model.named_parameters()]

    def run(features, *weights):
        given = dict(zip(names, weights, strict=True))
        return front.features(torch.func.functional_call(model, given, front.tensor(features, rows)))

    inputs = (
        torch.randn(len(rows), 2, dtype=torch.float64, device=device, requires_grad=True),
        *model.parameters(),
    )
    assert torch.autograd.gradcheck(run, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(run, inputs, fast_mode=True)


def step(front, model, x):
    model.zero_grad()
    out = front.features(model(x))
    out.float().square().sum().backward()
    return [out, *(parameter.grad for parameter in model.parameters())]


def test_repeated_rows_give_the_same_bits_each_time(device, front):
    model = UNet(front).to(device).eval()
    first, second = (step(front, model, cloud(front, device, rows=900, repeats=500)) for _ in range(2))
    assert all(map(torch.equal, first, second))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("how", ["in place", "assigned", "through data", "between layers"])
def test_a_layer_sees_edited_coordinates(device, front, mode, how):
    layer, down = (front.layer(3, 3, kind).to(device) for kind in ("same", "down"))
    with mode():
        x = layer(cloud(front, device))
        x = layer(down(x)) if how == "between layers" and front.name != "spconv" else x
        before, held = front.features(layer(x)), front.held(x)
        edited = held.clone()
        edited[::2, 1] += 2 * (1 + (how == "between layers"))
        if how == "assigned":
            setattr(x, "indices" if front.name == "spconv" else "C", edited)
        elif how == "through data":
            held.data.copy_(edited)
            x = type(x)(front.features(x), held, *([x.spatial_shape, 2] if front.name == "spconv" else []))
        else:
            held.copy_(edited)
        found = front.features(layer(x))
        assert torch.equal(
            found, front.features(layer(front.tensor(front.features(x), front.rows(x).clone())))
        )
        assert not torch.equal(found, before)


def test_an_edit_before_the_backward_pass_does_not_reach_it(device, front):
    model = UNet(front).to(device)
    expected = [value.clone() for value in step(front, model, cloud(front, device))][1:]
    model.zero_grad()
    y = model(cloud(front, device))
    front.held(y).zero_()
    front.features(y).square().sum().backward()
    assert_close([parameter.grad for parameter in model.parameters()], expected)


def test_no_rows_give_no_rows_and_zero_gradients(device, front):
    model = UNet(front).to(device)
    out, *gradients = step(front, model, cloud(front, device, rows=0))
    assert out.shape == (0, 2)
    assert not any(gradient.any() for gradient in gradients)
    assert not any(buffer.isnan().any() for buffer in model.buffers())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("training", [False, True])
def test_autocast_multiplies_in_16_bits(device, front, dtype, training):
    require_dtype(device, dtype)
    layer = front.layer(3, 5, "same", True).to(device).train(training)
    expected = [value.clone() for value in step(front, layer, cloud(front, device, repeats=20))]
    with torch.autocast(device.type, dtype):
        found = step(front, layer, cloud(front, device, repeats=20))
    assert [value.dtype for value in found] == [dtype, torch.float32, torch.float32]
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() < 2 * torch.finfo(dtype).eps * theirs.norm()


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_gives_the_same_gradients(device, front, reentrant):
    model = UNet(front).to(device)
    expected = [value.clone() for value in step(front, model, cloud(front, device))]
    model.zero_grad()
    x = cloud(front, device)
    front.features(x).requires_grad_()
    out = front.features(checkpoint(model, x, use_reentrant=reentrant))
    out.square().sum().backward()
    assert_close([out, *(parameter.grad for parameter in model.parameters())], expected)


def test_torch_func_reaches_through_strided_layers_and_their_coordinates(device, front):
    down, x = front.layer(3, 3, "down").to(device), cloud(front, device, repeats=4)

    def loss(features):
        coarse = down(front.tensor(features, front.rows(x).clone()))
        return (front.features(coarse).square() * front.rows(coarse)[:, 1:]).sum()

    leaf = front.features(x).requires_grad_()
    assert_close(torch.func.grad(loss)(leaf), torch.autograd.grad(loss(leaf), leaf)[0])


def detached(tensor):
    return _pytree.tree_map(torch.Tensor.detach, tensor)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), detached])
def test_a_copy_can_return_to_the_finer_rows(device, front, duplicate):
    down, up = (front.layer(3, 3, kind).to(device).requires_grad_(False) for kind in ("down", "up"))
    coarse = down(cloud(front, device, repeats=10))
    found, expected = up(duplicate(coarse)), up(coarse)
    assert torch.equal(front.rows(found), front.rows(expected))
    assert_close(front.features(found), front.features(expected))


def test_a_tree_map_takes_the_coordinates_along(gpu, front):
    layer = front.layer(3, 3, "same")
    x = layer(cloud(front, "cpu"))
    expected = front.features(layer(x))
    moved = _pytree.tree_map(lambda features: features.to(gpu), x)
    assert_close(front.features(layer.to(gpu)(moved)).cpu(), expected)


def test_sets_go_with_their_last_tensor(front):
    def live():
        return sum(type(thing) is VoxelSet for thing in gc.get_objects())

    model = UNet(front)
    gc.collect()
    before = live()
    gc.disable()
    try:
        step(front, model, cloud(front, "cpu", repeats=4))
        assert live() == before
    finally:
        gc.enable()


def test_an_exported_file_gives_the_models_values(device, front, tmp_path):
    model = UNet(front).to(device).eval()
    voxconv.export(model, cloud(front, device), tmp_path / "model", voxel_size=1, reduction="mean")
    x = cloud(front, device, rows=400, seed=3, batch_size=1)
    points = torch.cat((front.rows(x)[:, 1:] + 0.5, front.features(x)), 1).cpu().numpy()
    (found,) = voxconv.runtime.load(tmp_path / "model", device="cpu").run(points).values()
    assert_close(torch.from_numpy(found.values), front.features(model(x)).cpu(), rtol=0, atol=1e-4)


def test_export_refuses_repeated_rows(front, tmp_path):
    with pytest.raises(ValueError, match="several rows with the same coordinates"):
        voxconv.export(UNet(front), cloud(front, "cpu", repeats=2), tmp_path / "model", voxel_size=1)


@torch.no_grad()
def test_a_compiled_model_runs_plans_where_rows_are_distinct(device, front):
    model = UNet(front).to(device).eval()
    compiled = voxconv.compile(model)
    frames = [(150, 0)] * 3 + [(700, 0), (30, 0), (0, 0), (150, 8), (200, 0)]
    for seed, (rows, repeats) in enumerate(frames):
        x = cloud(front, device, rows=rows, repeats=repeats, seed=seed)
        y = compiled(x)
        assert front.held(y) is front.held(x)
        assert_close(front.features(y), front.features(model(x)), rtol=0, atol=1e-5)
        assert (voxconv.explain(compiled)[""] == "planned") == (seed > 1 and rows > 0 and not repeats)


@torch.no_grad()
def test_a_layer_returns_from_a_plans_output(device):
    front = FRONT_ENDS["spconv"]
    model = UNet(front).to(device).eval()
    encoder = torch.nn.Sequential(model.stem, model.down).eval()
    compiled = voxconv.compile(encoder)
    for seed in range(4):
        coarse, expected = (run(cloud(front, device, seed=seed)) for run in (compiled, encoder))
    assert voxconv.explain(compiled) == {"": "planned"}
    assert torch.equal(coarse.indices, expected.indices)
    assert_close(coarse.dense(), expected.dense(), rtol=0, atol=1e-5)
    assert_close(model.up(coarse).features, model.up(expected).features, rtol=0, atol=1e-5)


@pytest.mark.parametrize("repeats", [0, 20])
def test_compiled_training_fuses_and_agrees(device, front, repeats):
    model = UNet(front).to(device).double()
    compiled = voxconv.compile(copy.deepcopy(model))
    for seed in range(2):
        found, expected = (
            step(front, net, cloud(front, device, torch.float64, repeats=repeats, seed=seed))
            for net in (compiled, model)
        )
        assert_close(found, expected)
    assert voxconv.explain(compiled) == {"": "fused"}
    assert_close(compiled.state_dict(), model.state_dict())


def test_features_must_have_a_row_for_each_coordinate(front):
    with pytest.raises(ValueError, match="9 rows of coordinates, but the features are \\[4, 3\\]"):
        front.layer(3, 3, "same")(front.tensor(torch.ones(4, 3), cells(9)))
