"""A second front end needs nothing but the core."""

import os
import subprocess
import sys
from pathlib import Path

PROGRAM = """
import sys
import pytest
import torch
import voxconv
from toy_front_end import Conv, Voxels
from voxconv._core.model import Model
from voxconv._core.plan import Inputs, Plan

device, path = torch.device(sys.argv[1]), sys.argv[2]
torch.manual_seed(0)

class Net(torch.nn.Sequential):
    def forward(self, x):
        return self[2](self[0](x).map(self[1]).map(torch.relu))

class Branching(Net):
    def forward(self, x):
        return super().forward(x) if len(x.values) > 5 else x

def cloud():
    cells = torch.randint(-6, 6, (200, 4), device=device, dtype=torch.int32)
    cells[:, 0] = 0
    return torch.randn(200, 2, device=device), cells

net = Net(Conv(2, 8, 3, padding=1), torch.nn.BatchNorm1d(8), Conv(8, 3, 3, 2, 1)).to(device)
x, optimizer, losses = Voxels.at(*cloud()), torch.optim.Adam(net.parameters(), 0.01), []
for _ in range(40):
    optimizer.zero_grad()
    losses.append((net(x).values - 1).square().mean())
    losses[-1].backward()
    optimizer.step()
assert losses[-1] < 0.1 * losses[0], losses

voxconv.export(net, x, path, voxel_size=1)
with pytest.raises(ValueError, match="branches on a count of rows"):
    voxconv.export(Branching(*net), x, path, voxel_size=1)

features, cells = cloud()
plan = Plan(Model.load(path), device, 200, per_voxel=True)
(frame,) = rooms = plan.rooms(200, torch.float32)
plan.run(Inputs(cells[:, 1:] + 0.5, features=features), rooms)
plan.wait()
out = net.eval()(Voxels.at(features, cells))
assert plan.stages()[-1].rows == out.cells.count
assert torch.equal(frame.voxels[: out.cells.count], out.cells.coordinates())
torch.testing.assert_close(frame.out[: out.cells.count], out.values, rtol=0, atol=1e-4)

assert "voxconv.minkowski" not in sys.modules
assert voxconv.minkowski.SparseTensor
"""


def test_a_toy_front_end_trains_and_exports(device, tmp_path):
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    command = [sys.executable, "-c", PROGRAM, str(device), tmp_path / "model"]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "PYTHONPATH": path})
    assert done.returncode == 0, done.stderr
