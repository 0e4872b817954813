"""A small detector, with any 2D layers, and its input."""

import torch
from torch import nn

import voxconv
import voxconv.spconv.pytorch as spconv
from voxconv import boxes

SIZE, LOWER, UPPER, SHAPE = (0.5, 0.5, 1), (-6, -5, -2), (6, 5, 2), (4, 20, 24)
MAPS = {"hm": 2, "center": 2, "center_z": 1, "dim": 3, "rot": 2, "vel": 2}


def cloud(points=1500, seed=0):
    """Some lie outside the range, and many voxels have more than the cap."""
    return torch.randn(points, 4, generator=torch.Generator().manual_seed(seed)) * torch.tensor(
        [3, 2, 0.8, 1]
    )


def as_voxels(*clouds):
    held, cells, counts = zip(
        *(boxes.voxelization(points, SIZE, LOWER + UPPER, 2, 400) for points in clouds), strict=True
    )
    indices = torch.cat([nn.functional.pad(own, (1, 0), value=item) for item, own in enumerate(cells)])
    return spconv.SparseConvTensor(
        torch.cat(held).sum(1) / torch.cat(counts)[:, None], indices, SHAPE, len(clouds)
    )


class OnArray(nn.Module):
    """A sparse layer, and then `function(array, *layers)` of its array [B, 3, 2, 10, 12]."""

    def __init__(self, function, *layers):
        super().__init__()
        self.sparse = spconv.SparseConv3d(4, 3, 3, 2, 1)
        self.function, self.layers = function, nn.ModuleList(layers)
        for norm in self.modules():
            if isinstance(norm, nn.BatchNorm2d):
                for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                    nn.init.uniform_(values, 0.5, 1.5)

    def forward(self, x):
        return self.function(self.sparse(x).dense(), *self.layers)


def detector():
    def detect(array, down, up, head, decoder):
        fine = array.flatten(1, 2)
        maps = head(torch.cat((fine, up(down(fine))), 1)).split([*MAPS.values()] * 2, 1)
        return decoder([dict(zip(MAPS, maps[first:], strict=False)) for first in (0, len(MAPS))])

    down = nn.Sequential(nn.ZeroPad2d(1), nn.Conv2d(6, 4, 3, 2), nn.BatchNorm2d(4), nn.ReLU())
    decoder = boxes.CenterDecoder(
        1,
        LOWER[:2],
        score_threshold=0.55,
        center_range=[-5, -9, -9, 9, 9, 9],
        nms_threshold=(0.1, 0.01),
        max_candidates=30,
        max_kept=12,
    )
    return OnArray(detect, down, nn.ConvTranspose2d(4, 2, 2, 2), nn.Conv2d(8, 24, 1), decoder).eval()


def export(model, path, device="cpu", **options):
    grid = {"voxel_size": SIZE, "origin": LOWER, "lower": LOWER, "upper": UPPER}
    settings = {name: values[::-1] for name, values in grid.items()} | {
        "max_points_per_voxel": 2,
        "max_voxels": 400,
    }
    names = {"axes": ["z", "y", "x"], "features": ["x", "y", "z", "intensity"]}
    voxconv.export(
        model.to(device), as_voxels(cloud().to(device)), path, reduction="mean", **names, **settings | options
    )
    return path
