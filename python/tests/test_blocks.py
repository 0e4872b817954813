"""Residual blocks, and whole networks of them."""

import pickle
from copy import deepcopy

import networks
import pytest
import torch
from clouds import random_tensor, with_features
from torch import nn
from torch.testing import assert_close

import voxconv.minkowski as ME
from voxconv.minkowski.modules.resnet_block import BasicBlock, Bottleneck
from voxconv.minkowski.modules.senet_block import SEBasicBlock, SEBottleneck


def gated(x, state):
    items = x.C[:, 0].long()
    means = torch.stack([x.F[items == item].mean(0) for item in range(2)])
    hidden = (means @ state["se.fc.0.linear.weight"].T + state["se.fc.0.linear.bias"]).relu()
    gates = (hidden @ state["se.fc.2.linear.weight"].T + state["se.fc.2.linear.bias"]).sigmoid()
    return x.F * gates[items]


@pytest.mark.parametrize("kind", [BasicBlock, Bottleneck, SEBasicBlock, SEBottleneck])
@pytest.mark.parametrize("stride", [1, 2])
def test_block_is_its_layers(device, kind, stride):
    squeezes = kind in (SEBasicBlock, SEBottleneck)
    shortcut = ME.MinkowskiConvolution(8, 8, 1, 2, dimension=3) if stride == 2 else None
    options = {"D": 3, "reduction": 2} if squeezes else {"dimension": 3}
    block = kind(8, 8 // kind.expansion, stride, 2, shortcut, **options).to(device, torch.float64)
    state = block.state_dict()
    out = x = random_tensor(device, 8, torch.float64, rows=200)
    layers = [(8, 3, stride), (8, 3, 1)] if kind.expansion == 1 else [(2, 1, 1), (2, 3, stride), (8, 1, 1)]
    for number, (width, size, step) in enumerate(layers, 1):
        conv = ME.MinkowskiConvolution(out.shape[1], width, size, step, 2, dimension=3).to(device, x.dtype)
        conv.load_state_dict({"kernel": state[f"conv{number}.kernel"]})
        out = conv(out)
        normal = nn.functional.batch_norm(out.F, None, None, training=True)
        out = with_features(out, normal.relu() if number < len(layers) else normal)
    expected = ((gated(out, state) if squeezes else out.F) + (shortcut(x) if shortcut else x).F).relu()
    actual = block(x).F
    assert_close(actual, expected)
    assert_close(torch.autograd.grad(actual.sum(), x.F), torch.autograd.grad(expected.sum(), x.F))
    assert block(random_tensor(device, 8, torch.float64, rows=0)).shape == (0, 8)


def test_block_arguments():
    assert Bottleneck(4, 1, bn_momentum=0.02, dimension=2).norm3.bn.momentum == 0.02
    with pytest.raises(ValueError, match="dimension"):
        BasicBlock(4, 4)


@pytest.mark.parametrize("block", [BasicBlock, Bottleneck])
@pytest.mark.parametrize("rows", [0, 1, 5])
def test_unet_trains_on_tiny_inputs(device, block, rows):
    model = networks.MinkUNet(3, 4, block=block).to(device)
    out = model(random_tensor(device, rows=rows))
    assert out.shape == (rows, 4)
    out.F.sum().backward()
    gradients = torch.cat([parameter.grad.flatten() for parameter in model.parameters()])
    assert gradients.isfinite().all()
    assert gradients.any() == (rows > 0)


@pytest.mark.parametrize("family", [networks.MinkUNet, networks.ResNet])
def test_network_copies_and_pickles(device, family):
    model, x = family(3, 4).to(device).eval(), random_tensor(device, span=200)
    expected = model(x).F
    for twin in (deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_close(twin(x).F, expected)


def test_minkowski_network_needs_a_forward():
    class Doubler(ME.MinkowskiNetwork):
        def forward(self, x):
            return 2 * x

    assert (Doubler(3).D, Doubler(3)(4)) == (3, 8)
    with pytest.raises(TypeError, match="abstract"):
        ME.MinkowskiNetwork(3)
