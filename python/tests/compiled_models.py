"""Small models for the tests of voxconv.compile(), and the comparison with eager."""

from dataclasses import dataclass

import torch
from clouds import random_tensor
from export_models import conv, leaves_in, up, with_statistics
from torch import nn

import voxconv
import voxconv.minkowski as ME

PLANNED = {"": "planned"}


def block(first):
    return nn.Sequential(first, ME.MinkowskiBatchNorm(4), ME.MinkowskiReLU(), conv(), conv())


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.fine, self.coarse, self.back = block(conv()), block(conv(2, 2)), block(up())

    def forward(self, x, factor=1.0):
        skip = self.fine(x)
        return (self.back(self.coarse(skip)) + skip) * factor


def assert_equal(found, expected, error=1e-5):
    assert type(found) is type(expected)
    for one, other in zip(leaves_in(found), leaves_in(expected), strict=True):
        assert type(one) is type(other)
        if hasattr(one, "F"):
            assert torch.equal(one.C, other.C)
            assert one.tensor_stride == other.tensor_stride
            one, other = one.F, other.F
        scale = float(other.detach().double().nan_to_num().abs().max()) if other.numel() else 0
        torch.testing.assert_close(one, other, rtol=0, atol=error * scale, equal_nan=True)


def agree(compiled, model, make, *args, calls=1, error=1e-5):
    """Each gets its own copy of the input. Returns how the last call ran."""
    with torch.no_grad():
        for _ in range(calls):
            assert_equal(compiled(make(), *args), model(make(), *args), error)
    return voxconv.explain(compiled)


def cloud(device="cpu", make=random_tensor, **layout):
    def made():
        torch.manual_seed(1)
        return make(device, 4, **layout)

    return made


def warm(model, make, *args):
    model = with_statistics(model).to(make().device).eval()
    compiled = voxconv.compile(model)
    return compiled, agree(compiled, model, make, *args, calls=3)


@dataclass(frozen=True)
class Record:
    logits: object
    hidden: object = None


def tagged(x):
    x.gain = 3
    return x


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone, self.head = UNet(), nn.TransformerEncoderLayer(4, 2, 8)

    def forward(self, x):
        return self.head(self.backbone(x).F)
