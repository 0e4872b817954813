"""Small models for the tests of export, and the two ways in which those end."""

import json
import math

import numpy as np
import pytest
import torch
from clouds import by_coordinate, random_tensor, with_features
from programs import program, run
from safetensors import safe_open
from safetensors.torch import load_file
from torch import nn

import voxconv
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


def run_in_c(model, device, positions, features, names=None):
    """The tool's output for each point: NaN for one that it drops."""
    cloud, out = model.with_name("cloud.npy"), model.with_name("out.npy")
    np.save(cloud, torch.cat((positions.double(), features.detach().double()), 1).cpu().numpy())
    names = names or [f"column{3 + i}" for i in range(features.shape[1])]
    options = (
        "--features",
        "--unit",
        "model",
        "--device",
        device.type,
        "--columns",
        ",".join(["x", "y", "z", *names]),
    )
    run(program("voxconv"), "run", model, cloud, "-o", out, *options)
    return torch.from_numpy(np.load(out))


def assert_same(found, expected):
    expected = expected.detach().float().cpu()
    largest = expected.nan_to_num().abs().max().item()
    assert largest > 0
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4 * largest, equal_nan=True)


def at_points(output, x):
    """The output's row for each voxel of `x`, or its one global row."""
    if not isinstance(output, ME.SparseTensor):
        return getattr(output, "F", output)
    if not any(output.tensor_stride):
        return output.F
    rows, stride = by_coordinate(output), torch.tensor([1, *output.tensor_stride])
    absent = [math.nan] * output.F.shape[1]
    return torch.tensor([rows.get(tuple(c), absent) for c in (x.C.cpu() // stride * stride).tolist()])


def check(model, device, tmp_path, rows=300, span=5):
    """Exports with one input, and compares on another."""
    path = tmp_path / "model.safetensors"
    model = with_statistics(model).to(device)
    voxconv.export(model, random_tensor(device, 4, seed=1), path, voxel_size=1)
    x = random_tensor(device, 4, batch_size=1, rows=rows, span=span)
    found = run_in_c(path, device, x.C[:, 1:] + 0.5, x.F)
    with torch.no_grad():
        assert_same(found, at_points(model.eval()(x), x))


def leaves_in(returned):
    if isinstance(returned, dict | list | tuple):
        parts = returned.values() if isinstance(returned, dict) else returned
        return [leaf for part in parts for leaf in leaves_in(part)]
    return [] if returned is None else [returned]


def _sorted(coordinates, values):
    order = np.lexsort(np.asarray(coordinates).T[::-1])
    return np.asarray(coordinates)[order], torch.as_tensor(values)[order]


def assert_same_output(found, expected, x):
    """One of `voxconv.runtime`'s outputs, and what the model gave for `x`."""
    values = getattr(expected, "F", expected).detach().cpu()
    if found.voxels is not None:
        voxels, rows = _sorted(found.voxels, found.values)
        wanted, values = _sorted(expected.C.cpu(), values)
        np.testing.assert_array_equal(voxels, wanted)
    else:
        rows = torch.from_numpy(found.values)
        if found.kept is not None and isinstance(expected, ME.SparseTensor):
            values = at_points(expected, x).nan_to_num()
    assert_same(rows, values.reshape(rows.shape))


def run_by_runtime(model, x):
    if isinstance(x, ME.SparseTensor):
        return model.run_voxels(x.C.cpu(), x.F.detach())
    return model.run(torch.cat((x.C[:, 1:], x.F.detach()), 1), batch=x.C[:, 0].int().cpu())


def round_trip(model, example, x, tmp_path, **options):
    """Exports with `example`. Returns the file's outputs for `x`, after comparing them with the model's."""
    path, model = tmp_path / "model", with_statistics(model).to(x.device).eval()
    voxconv.export(model, example, path, voxel_size=1, **options)
    found = run_by_runtime(voxconv.runtime.load(path, device=x.device.type), x)
    with torch.no_grad():
        returned = options.get("forward", model)(x)
    for output, expected in zip(found.values(), leaves_in(returned), strict=True):
        assert_same_output(output, expected, x)
    return found


def graph_of(path):
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["voxconv.model"]), load_file(path)


def refuse(model, example, tmp_path, message, **options):
    path = tmp_path / "model"
    path.write_text("the earlier file")
    with pytest.raises(ValueError, match=message):
        voxconv.export(model, example, path, **{"voxel_size": 1, **options})
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "the earlier file"
    assert all(module.training and not module._forward_pre_hooks for module in model.modules())


def autocast(device, dtype):
    if (device.type, dtype) == ("cpu", torch.float16) and torch.__version__ < "2.2":
        pytest.skip("this PyTorch has no fp16 autocast on the CPU")
    return torch.autocast(device.type, dtype)
