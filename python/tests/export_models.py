"""Small models for the tests of export."""

import torch
from clouds import with_features
from torch import nn

import voxconv.minkowski as ME


def conv(kernel_size=3, stride=1, kind=ME.MinkowskiConvolution, channels=(4, 4), **options):
    return kind(*channels, kernel_size, stride, bias=True, dimension=3, **options)


def up(kernel_size=2, **options):
    return conv(kernel_size, 2, ME.MinkowskiConvolutionTranspose, **options)


class Net(nn.Module):
    """Its forward is `function(x, *parts)`, and its parts are `parts.0`, `parts.1` and so on."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function = function
        self.parts = nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def on_features(function, *parts):
    """A module that applies `function(x.F, *parts)`, and wraps the result as users do."""
    return Net(lambda x, *parts: with_features(x, function(x.F, *parts)), *parts)


def with_statistics(model):
    """Gives every norm parameters and statistics that matter."""
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm) and module.track_running_stats:
            module.running_mean.normal_(0, 0.2)
            module.running_var.uniform_(0.2, 1.5)
        if "Norm" in type(module).__name__:
            for parameter in module.parameters(recurse=False):
                torch.nn.init.uniform_(parameter, 0.5, 1.5)
    return model
