"""The profiler and the counter of FLOPs."""

from collections import Counter

import pytest
import torch
from clouds import random_coordinates, random_tensor
from every_operator import CHANNELS, NAMES, operator
from torch import nn
from torch.profiler import ProfilerActivity, profile
from torch.utils.flop_counter import FlopCounterMode

import voxconv.minkowski as ME

# The operator that each entry of every_operator.py ends with. PyTorch runs the others.
OPERATORS = {
    "convolution": "convolution, strided, pointwise, expanding, hybrid, transposed, generative, channelwise",
    "pooling": "sum pooling, average pooling, max pooling, pooling transpose",
    "reduce": "global sum, global average, global max, first point, mean of points, sum of points, "
    "max of points, splat, splat by position, spmm, spmm average, direct max",
    "gather": "broadcast, divide, pruning, slice, interpolate, interpolation by position, "
    "interpolation at a moving field",
    "combine": "broadcast addition, broadcast multiplication, broadcast concatenation, add, subtract, "
    "multiply, union, cat_slice",
    "instance_norm": "instance norm, bare instance norm",
    "group_norm": "group norm",
    "to_dense": "dense",
    "from_dense": "from dense",
}
LISTED_AS = {name: listed for listed, names in OPERATORS.items() for name in names.split(", ")}
PYTORCHS = ("layer norm", "batch norm", "batch norm in eval", "sync batch norm")


def listed(run):
    with profile(activities=[ProfilerActivity.CPU]) as seen:
        run()
    names = (event.name.partition("::") for event in seen.events())
    return Counter(name for package, _, name in names if package == "voxconv")


@pytest.mark.parametrize("name", [name for name in NAMES if name not in PYTORCHS])
def test_the_profiler_lists_each_pass(device, name):
    function, inputs = operator(name, random_tensor(device, CHANNELS, rows=14, dims=2, span=2))
    forward, out = LISTED_AS[name], function(*inputs)
    assert forward in listed(lambda: function(*inputs))
    assert forward in listed(torch.no_grad()(lambda: function(*inputs)))
    assert f"{forward}_backward" in listed(lambda: out.sum().backward())


def test_the_profiler_lists_sets_and_maps_when_they_are_made(device):
    rows = random_coordinates().to(device)
    features = torch.randn(len(rows), 3, device=device)
    assert listed(lambda: ME.SparseTensor(features, rows)) == {"unique": 1}
    assert listed(lambda: ME.TensorField(features, rows.float()).sparse()) == {"voxelize": 1, "reduce": 1}
    x, layer = ME.SparseTensor(features, rows), ME.MinkowskiConvolution(3, 3, 2, 2, dimension=3).to(device)
    assert listed(lambda: layer(x)) == {"stride": 1, "kernel_map": 1, "convolution": 1}
    assert listed(lambda: layer(x)) == {"convolution": 1}
    assert listed(lambda: ME.MinkowskiPruning()(x, x.F[:, 0] > 0)) == {"prune": 1, "gather": 1}


def test_the_profiler_lists_batch_norm_in_inference(gpu):
    x, norm = random_tensor(gpu), ME.MinkowskiBatchNorm(3).to(gpu).eval()
    assert listed(torch.no_grad()(lambda: norm(x))) == {"batch_norm": 1}


def pairs_within(outputs, inputs, lowest, highest):
    """How many pairs of rows of one batch item have an offset in that range on every axis."""
    offsets = inputs.C[None] - outputs.C[:, None]
    near = ((offsets >= lowest) & (offsets <= highest))[..., 1:].all(2)
    return int((near & (offsets[..., 0] == 0)).sum())


def counted(run):
    with FlopCounterMode(display=False) as counter:
        run()
    return counter


@pytest.mark.skipif(torch.__version__ < "2.4", reason="this counter cannot follow modules that take pytrees")
@pytest.mark.parametrize("rows", [60, 0])
def test_each_module_has_its_flops(device, rows):
    model = nn.Sequential(
        ME.MinkowskiConvolution(3, 4, 3, bias=True, dimension=3),
        ME.MinkowskiConvolution(4, 5, 2, 2, dimension=3),
        ME.MinkowskiChannelwiseConvolution(5, 3, dimension=3),
        ME.MinkowskiConvolutionTranspose(5, 6, 2, 2, dimension=3),
        ME.MinkowskiConvolution(6, 7, 1, dimension=3),
        ME.MinkowskiLinear(7, 8),
    ).to(device)
    x = random_tensor(device, rows=rows).detach()
    coarse = model[:2](x)
    between = pairs_within(coarse, x, 0, 1)
    products = [
        pairs_within(x, x, -1, 1) * 3 * 4,
        between * 4 * 5,
        pairs_within(coarse, coarse, -2, 2) * 5,
        between * 5 * 6,
        len(x) * 6 * 7,
        len(x) * 7 * 8,
    ]
    # The first layer's input needs no gradient.
    for run, passes in (
        (torch.no_grad()(lambda: model(x)), [1] * 6),
        (lambda: model(x).F.sum().backward(), [2] + [3] * 5),
    ):
        counter = counted(run)
        expected = [2 * product * count for product, count in zip(products, passes, strict=True)]
        counts = counter.get_flop_counts()
        assert [sum(counts[f"Sequential.{i}"].values()) for i in range(6)] == expected
        assert counter.get_total_flops() == sum(expected)


def test_flops_are_those_of_a_dense_convolution_with_no_padding(device):
    dense = torch.randn(2, 3, 4, 6, 8, device=device, requires_grad=True)
    x = ME.to_sparse_all(dense)
    ours, theirs = ME.MinkowskiConvolution(3, 5, 2, 2, dimension=3), nn.Conv3d(3, 5, 2, 2, bias=False)
    expected = counted(lambda: theirs.to(device)(dense).sum().backward()).get_total_flops()
    assert counted(lambda: ours.to(device)(x).F.sum().backward()).get_total_flops() == expected > 0


def test_flops_of_a_second_derivative_are_those_of_a_matrix_product(device):
    x, layer = random_tensor(device), ME.MinkowskiConvolution(3, 5, 1, dimension=3).to(device)

    def penalty(out):
        (slope,) = torch.autograd.grad(out.sin().sum(), layer.kernel, create_graph=True)
        slope.square().sum().backward()

    features = x.detach().F
    expected = counted(lambda: penalty(features @ layer.kernel)).get_total_flops()
    assert counted(lambda: penalty(layer(x).F)).get_total_flops() == expected > 0
