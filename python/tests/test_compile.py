"""Models under `torch.compile`, on frames that grow, shrink and are empty."""

import subprocess
import sys
from copy import deepcopy

import pytest
import torch
from clouds import random_coordinates, random_tensor, with_features
from every_operator import CHANNELS, FUNCTIONS, LAYERS, NAMES
from networks import MinkUNet
from torch import nn
from torch.testing import assert_close

import voxconv.minkowski as ME

COUNTS = (100, 200, 50, 0, 1, 300, 2)


class Compiler:
    """A backend that keeps its graphs, and counts the frames that the compiler has looked at."""

    def __init__(self):
        self.graphs = []

    def __call__(self, graph, _):
        self.graphs.append(graph)
        return graph

    @property
    def frames(self):
        return torch._dynamo.utils.counters["frames"]["total"]


@pytest.fixture
def compiler():
    torch.compiler.reset()
    yield Compiler()
    torch.compiler.reset()


def six_layers():
    return nn.Sequential(
        ME.MinkowskiConvolution(3, 8, 3, dimension=3),
        ME.MinkowskiBatchNorm(8),
        ME.MinkowskiReLU(),
        ME.MinkowskiConvolution(8, 8, 2, 2, dimension=3),
        ME.MinkowskiBatchNorm(8),
        ME.MinkowskiConvolutionTranspose(8, 4, 2, 2, dimension=3),
    )


class Arithmetic(nn.Module):
    """Computes on the features between layers, and ends with PyTorch's layers on each row."""

    def __init__(self):
        super().__init__()
        self.first, self.second = six_layers(), ME.MinkowskiConvolution(4, 4, 3, 2, dimension=3)
        self.head = nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.Linear(8, 2))

    def forward(self, x):
        x = self.first(x)
        x = self.second(with_features(x, x.F * x.F.sigmoid() + 1))
        return with_features(x, self.head(x.F / (1 + x.F.norm(dim=1, keepdim=True))))


class Picture(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(4, 2, 3)

    def forward(self, volume):
        return self.convolution(volume.amax(4)).relu()


class Detector(nn.Module):
    """Has a dense head of a fixed size."""

    def __init__(self):
        super().__init__()
        self.backbone, self.head = six_layers(), Picture()

    def forward(self, x):
        return self.head(self.backbone(x).dense((2, 4, 16, 16, 16), -8)[0])


def step(model, device, count):
    rows = random_coordinates(count, span=8, seed=count).to(device)
    out = model(ME.SparseTensor(rows[:, 1:].float().sin(), rows))
    out = getattr(out, "F", out)
    model.zero_grad()
    if out.requires_grad:
        out.square().sum().backward()
    return out, [p.grad for p in model.parameters()], list(model.buffers())


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    ("make", "graphs"), [(six_layers, 0), (lambda: MinkUNet(3, 4), 0), (Arithmetic, 0), (Detector, 1)]
)
def test_new_counts_compile_nothing(device, compiler, make, graphs, training):
    model = make().to(device).train(training)
    compiled, frames = torch.compile(deepcopy(model), backend=compiler), set()
    with torch.set_grad_enabled(training):
        for count in COUNTS:
            assert_close(step(compiled, device, count), step(model, device, count))
            frames.add(compiler.frames)
    assert (len(frames), len(compiler.graphs)) == (1, graphs)


@pytest.mark.parametrize("name", NAMES)
def test_every_operator_runs_uncompiled(device, compiler, name):
    layer = LAYERS[name]().to(device) if name in LAYERS else FUNCTIONS[name]

    def function(features, rows):
        out = layer(ME.SparseTensor(features.cos(), rows))
        return getattr(out, "F", out).sin()

    compiled = torch.compile(function, backend=compiler)
    x = random_tensor(device, CHANNELS, rows=14, dims=2, span=2)
    assert torch.equal(compiled(x.F, x.C), function(x.F, x.C))
    assert not compiler.graphs


@pytest.mark.skipif(torch.__version__ < "2.11", reason="any graph break may disable every nn.Sequential")
def test_dense_models_are_still_compiled_afterwards(device, compiler):
    step(torch.compile(six_layers().to(device), backend=compiler), device, 20)
    dense = nn.Sequential(nn.Linear(3, 3), nn.ReLU()).to(device)
    torch.compile(dense, backend=compiler)(torch.ones(2, 3, device=device))
    torch.compile(torch.no_grad()(lambda x: x.sin()), backend=compiler)(torch.ones(2, device=device))
    assert len(compiler.graphs) == 2


def test_a_head_can_be_compiled_by_itself(device, compiler):
    model = Arithmetic().to(device)
    other = deepcopy(model)
    other.head = torch.compile(other.head, backend=compiler, dynamic=True)
    for count in (100, 200, 50):
        assert_close(step(other, device, count), step(model, device, count))
    assert len(compiler.graphs) == 1


@pytest.mark.parametrize("make", [six_layers, Arithmetic])
def test_one_whole_graph_is_refused_with_the_reason(device, compiler, make):
    with pytest.raises(RuntimeError, match="outside compiled graphs"):
        step(torch.compile(make().to(device), backend=compiler, fullgraph=True), device, 20)


def test_importing_does_not_load_the_compiler():
    loaded = "import sys, {}; print('torch._dynamo' in sys.modules)"
    ours, pytorchs = (
        subprocess.check_output([sys.executable, "-c", loaded.format(name)])
        for name in ("voxconv.minkowski", "torch")
    )
    assert ours == pytorchs
