"""voxconv.compile() in training gives the results, gradients and statistics of the plain module."""

import copy
import gc
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import torch
from clouds import random_tensor
from conftest import require_dtype
from torch import nn
from torch.utils.checkpoint import checkpoint

import voxconv
import voxconv.minkowski as ME
from voxconv.minkowski.modules.resnet_block import BasicBlock, Bottleneck

FUSED = {"": "fused"}
WIDTH = 8


def conv(size=3, stride=1, **options):
    return ME.MinkowskiConvolution(WIDTH, WIDTH, size, stride, dimension=3, **options)


def norm(**options):
    layer = ME.MinkowskiBatchNorm(WIDTH, **options)
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    return layer


def unit(first):
    return nn.Sequential(first, norm(), ME.MinkowskiReLU(inplace=True))


class UNet(nn.Module):
    def __init__(self, levels=3):
        super().__init__()
        self.stem = unit(conv(bias=True))
        self.downs = nn.ModuleList(
            BasicBlock(WIDTH, WIDTH, 2, downsample=nn.Sequential(conv(1, 2), norm()), dimension=3)
            for _ in range(levels)
        )
        self.ups = nn.ModuleList(
            unit(ME.MinkowskiConvolutionTranspose(WIDTH, WIDTH, 2, 2, dimension=3)) for _ in range(levels)
        )
        self.joins = nn.ModuleList(
            nn.Sequential(
                ME.MinkowskiConvolution(2 * WIDTH, WIDTH, 1, dimension=3), Bottleneck(WIDTH, 2, dimension=3)
            )
            for _ in range(levels)
        )

    def forward(self, x):
        x, skips = self.stem(x), []
        for down in self.downs:
            skips.append(x)
            x = down(x)
        for up, join in zip(self.ups, self.joins, strict=True):
            x = join(ME.cat(up(x), skips.pop()))
        return x


class Net(nn.Module):
    """`function(x, net)` may use two convolutions and two norms."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.a, self.b, self.m, self.n = conv(), conv(), norm(), norm()
        self.relu, self.relu_ = ME.MinkowskiReLU(), ME.MinkowskiReLU(inplace=True)

    def forward(self, x):
        return self.function(x, self)


def step(module, device, dtype=torch.float64, loss_of=None, **layout):
    """All that a training step gives or changes."""
    torch.manual_seed(layout.get("rows", 1))
    x = random_tensor(device, WIDTH, **layout)
    leaf = x.F.detach().to(dtype).requires_grad_()
    module.zero_grad()
    result = module(ME.SparseTensor(leaf * 1, x.C))
    outputs = [getattr(y, "F", y) for y in (result if isinstance(result, tuple) else [result])]
    loss = sum(y.double().sin().sum() for y in outputs)
    (loss_of(loss, leaf) if loss_of else loss).backward()
    return [*outputs, leaf.grad, *(p.grad for p in module.parameters()), *module.buffers()]


def assert_same_steps(model, device, frames=({}, {}), **options):
    model = model.to(device, torch.float64)
    compiled = voxconv.compile(copy.deepcopy(model))
    outcomes = []
    for frame in frames:
        found, expected = (step(module, device, **options, **frame) for module in (compiled, model))
        torch.testing.assert_close(found, expected, rtol=1e-8, atol=1e-8)
        outcomes.append(voxconv.explain(compiled))
    return outcomes[0]


def test_frames_that_grow_shrink_and_are_empty(device):
    frames = [{"rows": rows} for rows in (100, 400, 0, 1, 30, 200)]
    assert assert_same_steps(UNet(), device, frames) == FUSED


def test_second_derivatives(device):
    def penalty(loss, leaf):
        return torch.autograd.grad(loss, leaf, create_graph=True)[0].square().sum() / 1000

    model = UNet(1)
    model.ups.eval()
    assert assert_same_steps(model, device, loss_of=penalty) == FUSED


def test_frozen_norms_and_weights(device):
    model = UNet(2)
    model.downs.eval()
    model.downs[0].requires_grad_(False)
    model.stem[1].requires_grad_(False)
    assert assert_same_steps(model, device) == FUSED


@pytest.mark.parametrize(
    "options",
    [{"affine": False}, {"track_running_stats": False}, {"momentum": None}, {"eps": 0.3, "momentum": 0.6}],
)
def test_each_setting_of_a_norm(device, options):
    assert_same_steps(nn.Sequential(conv(), norm(**options), ME.MinkowskiReLU()), device)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_is_no_less_accurate_than_eager(device, dtype):
    require_dtype(device, dtype)
    model = UNet(1).to(device)
    exact = step(copy.deepcopy(model).double(), device)
    results = []
    for module in (voxconv.compile(copy.deepcopy(model)), model):
        with torch.autocast(device.type, dtype):
            results.append(step(module, device, torch.float32))
    assert [x.dtype for x in results[0]] == [x.dtype for x in results[1]]
    fused, eager = (
        sum(
            float((x.double() - y).detach().norm() / (y.double().norm() + 1).detach())
            for x, y in zip(found, exact, strict=True)
        )
        for found in results
    )
    assert fused < 1.5 * eager


def reads_the_norms_output(x, net):
    normal = net.m(net.a(x))
    return net.relu(normal), normal


def sees_an_operation_in_place(x, net):
    normal = net.m(net.a(x))
    net.relu_(normal)
    return normal


def shares_a_norm_and_a_weight(x, net):
    return net.relu(net.m(net.a(x)) + net.m(net.a(net.b(x))))


def adds_a_tensor_to_itself(x, net):
    y = net.m(net.a(x))
    y += y
    return net.relu(y + y)


def adds_to_its_input(x, net):
    other = x * 2
    other += net.m(net.a(x))
    return x + net.n(net.b(other))


def changes_a_residual_afterwards(x, net):
    residual = x * 2
    values = residual.F
    y = net.m(net.a(x)) + residual
    values.mul_(3)
    return y, residual


def changes_a_weight_afterwards(x, net):
    y = net.a(x)
    net.a.kernel.data.mul_(2)
    return net.b(y)


def reads_the_running_statistics(x, net):
    y = net.m(net.a(x))
    mean = net.m.bn.running_mean + net.m.bn.num_batches_tracked
    return y.F + mean


def drops_a_result(x, net):
    net.m(net.a(x))
    return net.b(x)


def turns_gradients_off(x, net):
    y = net.m(net.a(x))
    with torch.no_grad():
        z = net.n(net.b(y))
    with torch.inference_mode():
        net.relu(y)
    return y + z


def hooks_a_gradient_in_between(x, net):
    y = net.relu(net.m(net.a(x)))
    z = net.n(net.b(y)) + y
    y.F.register_hook(lambda grad: 3 * grad)
    return z


def checkpoints(reentrant):
    def function(x, net):
        y = net.m(net.a(x))
        return checkpoint(lambda z: net.relu(net.n(net.b(z))), y, use_reentrant=reentrant) + y

    return function


def checkpoints_a_closure(x, net):
    y = net.m(net.a(x))
    return checkpoint(lambda: net.relu(net.n(net.b(y))).F, use_reentrant=False, preserve_rng_state=False)


def saves_on_the_cpu(x, net):
    y = net.m(net.a(x))
    with torch.autograd.graph.save_on_cpu():
        return net.n(net.b(y))


def copies_and_pickles(x, net):
    return copy.copy(net.a(x)), pickle.loads(pickle.dumps(net.b(x))).F.detach()


def replaces_the_features(x, net):
    y = net.a(x)
    y._F = x.F
    return net.relu(net.m(y))


def sets_a_default_device(x, net):
    y = net.a(x)
    with torch.device(x.device):
        z = net.m(net.b(y)).F + torch.ones(WIDTH)
    return net.n(y), z


def uses_functions_and_dropout(x, net):
    y = ME.MinkowskiFunctional.relu(net.m(net.a(x)))
    return net.b(ME.MinkowskiDropout(0.5)(y))


def differentiates_inside(x, net):
    y = net.relu(net.m(net.a(x)))
    return net.b(y), torch.autograd.grad(y.F.square().sum(), x.F, create_graph=True)[0]


@pytest.mark.parametrize(
    "function",
    [
        reads_the_norms_output,
        sees_an_operation_in_place,
        shares_a_norm_and_a_weight,
        adds_a_tensor_to_itself,
        adds_to_its_input,
        changes_a_residual_afterwards,
        changes_a_weight_afterwards,
        reads_the_running_statistics,
        drops_a_result,
        turns_gradients_off,
        hooks_a_gradient_in_between,
        checkpoints(True),
        checkpoints(False),
        checkpoints_a_closure,
        saves_on_the_cpu,
        copies_and_pickles,
        replaces_the_features,
        sets_a_default_device,
        uses_functions_and_dropout,
        differentiates_inside,
    ],
)
def test_a_model_cannot_tell_that_its_layers_wait(device, function):
    assert assert_same_steps(Net(function), device) == FUSED
    assert not torch._C._len_torch_function_stack()


@pytest.mark.parametrize("seed", range(30))
def test_random_graphs(device, seed):
    def function(x, net):
        draw, values = random.Random(seed), [x]
        for _ in range(draw.randrange(3, 16)):
            y = draw.choice(values[-2:])
            layers = [net.a, net.b, net.m, net.n, net.relu, draw.choice(values).__add__]
            for layer in (
                draw.choices(layers, k=3) if draw.random() < 0.5 else [*layers[::2], layers[5], net.relu]
            ):
                y = layer(y)
            values = [*draw.sample(values, draw.randint(0, len(values))), net.n(y)]
        return tuple(values)

    assert assert_same_steps(Net(function), device, [{}]) == FUSED


def nodes_behind(tensor):
    seen, pending = set(), [tensor.grad_fn]
    while pending:
        if (node := pending.pop()) and node not in seen and not hasattr(node, "variable"):
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
    return len(seen)


def test_units_become_few_nodes_that_can_run_twice(device):
    model = nn.Sequential(*(BasicBlock(WIDTH, WIDTH, dimension=3) for _ in range(6))).to(device)
    x = random_tensor(device, WIDTH)
    out = voxconv.compile(model)(x).F
    assert nodes_behind(model(x).F) == 42
    assert nodes_behind(out) <= 9
    first = torch.autograd.grad(out.sum(), list(model.parameters()), retain_graph=True)
    torch.testing.assert_close(
        torch.autograd.grad(out.sum(), list(model.parameters())), first, rtol=0, atol=0
    )


def test_hooks_see_every_layer(device):
    model, seen = UNet(1).to(device), []
    for module in model.modules():
        module.register_forward_hook(
            lambda module, _, out: seen.append(getattr(out, "F", out).detach().clone())
        )
    x = random_tensor(device, WIDTH)
    voxconv.compile(model)(x)
    model(x)
    torch.testing.assert_close(seen[: len(seen) // 2], seen[len(seen) // 2 :], rtol=1e-3, atol=1e-3)


def test_a_failure_leaves_no_tape_and_no_made_up_features(device):
    kept = []

    def fails(x, net):
        kept.append(net.m(net.a(x)))
        return kept[0]

    model = Net(fails).to(device)
    model.a.kernel = nn.Parameter(model.a.kernel[:9])
    with pytest.raises(voxconv.Error, match="27 offsets"):
        voxconv.compile(model)(random_tensor(device, WIDTH))
    with pytest.raises(RuntimeError, match="a layer before them failed"):
        kept[0].F  # noqa: B018
    assert not torch._C._len_torch_function_stack()
    assert assert_same_steps(UNet(1), device) == FUSED


def test_a_frozen_compiled_part_keeps_its_plan(device):
    def function(x, net):
        y = net.m(net.a(x))
        with torch.no_grad():
            frozen = net.backbone(x)
        return y + frozen

    model = Net(function)
    model.backbone = voxconv.compile(UNet(1)).eval()
    compiled = voxconv.compile(model.to(device))
    for _ in range(4):
        compiled(random_tensor(device, WIDTH))
    assert (voxconv.explain(compiled), voxconv.explain(model.backbone)) == (FUSED, {"": "planned"})


def test_all_levels_take_one_wait_and_memory_goes_back(gpu):
    compiled, waits, memory = voxconv.compile(UNet().to(gpu)), [], []
    gc.disable()
    try:
        for _ in range(3):
            x = random_tensor(gpu, WIDTH, rows=500)
            before = voxconv.diagnostics(gpu).waits
            loss = compiled(x).F.sum()
            loss.backward()
            waits.append(voxconv.diagnostics(gpu).waits - before)
            del x
            memory.append(torch.cuda.memory_allocated())
    finally:
        gc.enable()
    assert waits == [3, 1, 1]
    assert memory[2] == memory[1]


def test_a_model_with_events_is_not_deferred(gpu):
    side = torch.cuda.Stream()

    def function(x, net):
        y = net.m(net.a(x))
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            z = net.b(y)
        torch.cuda.current_stream().wait_stream(side)
        return y + z

    assert "events" in assert_same_steps(Net(function), gpu)[""]


@pytest.mark.skipif(torch.__version__ < "2.4", reason="its streams on the CPU have no methods")
def test_the_first_call_says_that_a_model_waits_for_a_stream():
    def function(x, net):
        y = net.m(net.a(x))
        with suppress(RuntimeError):  # The CPU has no events.
            torch.Stream("cpu").wait_stream(torch.Stream("cpu"))
        return net.b(y)

    assert "events" in assert_same_steps(Net(function), torch.device("cpu"))[""]


def with_inference_residual(x, net):
    with torch.inference_mode():
        residual = net.b(x)
    return net.relu(net.m(net.a(x)) + residual)


def with_edited_array(x, net):
    array = x.F.detach().cpu().clone().numpy()
    residual = ME.SparseTensor(
        torch.from_numpy(array).to(x.device),
        coordinate_map_key=x.coordinate_map_key,
        coordinate_manager=x.coordinate_manager,
    )
    y = net.m(net.a(x)) + residual
    array *= 5
    return y


def with_branches_in_threads(x, net):
    y = net.relu(net.m(net.a(x)))
    with ThreadPoolExecutor(2) as pool:
        return tuple(pool.map(lambda layer: layer(y), [net.a, net.b]))


@pytest.mark.parametrize("function", [with_inference_residual, with_edited_array, with_branches_in_threads])
def test_tensors_that_pytorchs_modes_do_not_follow(device, function):
    assert assert_same_steps(Net(function), device) == FUSED


def test_a_frozen_norms_gradient_uses_the_statistics_of_its_forward_pass(device):
    model = voxconv.compile(unit(conv()).to(device).double())
    model[1].eval()
    expected = step(model, device)[2].clone()

    def move_statistics(loss, leaf):
        model[1].bn.running_mean.add_(1)
        return loss

    torch.testing.assert_close(step(model, device, loss_of=move_statistics)[2], expected)


def test_second_derivatives_of_a_model_that_is_frozen_after_its_forward_pass(device):
    model = voxconv.compile(unit(conv()).to(device).double())
    x = random_tensor(device, WIDTH, torch.float64)
    loss = model(x).F.square().sum()
    expected = torch.autograd.grad(loss, x.F, retain_graph=True)
    model.requires_grad_(False)
    torch.testing.assert_close(torch.autograd.grad(loss, x.F, create_graph=True), expected)


def test_a_convolution_with_nothing_to_fuse_stops_waiting(device):
    def by_hand(x, net):
        y = net.a(x)
        return type(y.F.grad_fn).__name__, type(net.m(net.b(y)).F.grad_fn).__name__

    compiled, x = voxconv.compile(Net(by_hand).to(device)), random_tensor(device, WIDTH)
    assert compiled(x) == ("_SegmentBackward", "_SegmentBackward")
    assert compiled(x) == ("_ConvolveBackward", "_SegmentBackward")
