"""Trains a ground classifier on labelled LAS or LAZ files, and exports it. It needs laspy and lazrs.

    python examples/train_ground.py ground.safetensors train/*.laz --test held_out.laz
    voxconv run ground.safetensors survey/ -o classified/

Class 2 is ground, and any other is not. Withheld points, noise and class 0 count for nothing.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import laspy
import numpy as np
import torch
from torch import Tensor, nn

import voxconv
import voxconv.minkowski as ME
from voxconv.runtime import heights_above_ground

GROUND, NOISE, UNKNOWN = 2, (7, 18), -100
# The lowest point of a square must be ground, so the squares are wider than most buildings.
GROUND_CELL = 20.0
FEATURES, SCALES = ["one", "height_above_ground", "return_number", "number_of_returns"], [1, 0.1, 1, 1]


class Tile(NamedTuple):
    positions: Tensor  # in metres
    returns: Tensor
    labels: Tensor


def tool(*arguments: object) -> str:
    done = subprocess.run(
        [sys.executable, "-m", "voxconv", *map(str, arguments)], stdout=subprocess.PIPE, text=True
    )
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout


def labels_of(points: laspy.LasData) -> tuple[Tensor, Tensor]:
    """Which points the tool gives to a model, and each point's label."""
    classes = torch.from_numpy(np.array(points.classification, np.int64))
    used = ~(torch.isin(classes, torch.tensor(NOISE)) | torch.from_numpy(np.array(points.withheld, bool)))
    return used, (classes == GROUND).long().where(used & (classes != 0), UNKNOWN)


def read_tile(path: Path) -> Tile:
    described = json.loads(tool("inspect", path, "--json"))
    if described.get("degrees"):
        sys.exit(f"{path} is in degrees; project it first")
    if None in described["unit"]:
        print(f"{path} does not state its unit, so it is taken to be in metres")
    points = laspy.read(path)
    used, labels = labels_of(points)
    positions = torch.from_numpy(points.xyz * [unit or 1 for unit in described["unit"]])
    returns = torch.from_numpy(np.stack((points.return_number, points.number_of_returns), 1))
    return Tile(positions[used], returns[used].float(), labels[used])


def crop(tile: Tile, points: int) -> Tile:
    """The points around a random one: turned, mirrored, scaled, tilted and moved."""
    offsets = tile.positions - tile.positions[int(torch.randint(len(tile.labels), ()))]
    near = offsets[:, :2].abs().amax(1).topk(min(points, len(offsets)), largest=False, sorted=False).indices
    move = torch.eye(3).double()
    move[:2, :2] = torch.linalg.qr(torch.randn(2, 2)).Q * (0.8 + 0.4 * torch.rand(())) * torch.randn(2).sign()
    move[:2, 2] = 0.08 * torch.randn(2)
    return Tile(offsets[near] @ move + 100 * torch.rand(3), tile.returns[near], tile.labels[near])


def as_field(tiles: list[Tile], voxel_size: list[float], device: torch.device) -> ME.TensorField:
    def features(tile: Tile) -> Tensor:
        heights = torch.from_numpy(heights_above_ground(tile.positions, GROUND_CELL)).float()
        return torch.column_stack((torch.ones_like(heights), heights, tile.returns)) * torch.tensor(SCALES)

    voxels = [tile.positions / torch.tensor(voxel_size, dtype=torch.float64) for tile in tiles]
    coordinates = ME.utils.batched_coordinates(voxels, dtype=torch.float32)
    return ME.TensorField(torch.cat(list(map(features, tiles))), coordinates, device=device)


def block(inputs: int, outputs: int, size: int = 3, stride: int = 1, up: bool = False) -> nn.Module:
    layer = ME.MinkowskiConvolutionTranspose if up else ME.MinkowskiConvolution
    return nn.Sequential(
        layer(inputs, outputs, size, stride, dimension=3), ME.MinkowskiBatchNorm(outputs), ME.MinkowskiReLU()
    )


class GroundNet(nn.Module):
    """A U-Net with no global layer, so that it runs in tiles. Its head tells a voxel's points apart."""

    def __init__(self, widths: tuple[int, ...] = (16, 24, 32, 48, 64)) -> None:
        super().__init__()
        steps = list(pairwise(widths))
        self.stem = block(len(FEATURES), widths[0])
        self.down = nn.ModuleList(nn.Sequential(block(a, b, 2, 2), block(b, b)) for a, b in steps)
        self.up = nn.ModuleList(block(b, a, 2, 2, up=True) for a, b in reversed(steps))
        self.merge = nn.ModuleList(block(2 * a, a) for a, _ in reversed(steps))
        self.head = nn.Sequential(nn.Linear(widths[0] + len(FEATURES), 16), nn.ReLU(), nn.Linear(16, 2))

    def forward(self, field: ME.TensorField) -> Tensor:
        x, skips = self.stem(field.sparse()), []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(ME.cat(up(x), skips.pop()))
        return self.head(torch.cat((x.slice(field).F, field.F), 1))


def train(tiles: list[Tile], options: argparse.Namespace) -> None:
    model, size = GroundNet().to(options.device), [options.voxel_size] * 2 + [options.voxel_size / 4]
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=options.steps)
    weights = torch.tensor([float((tile.labels != UNKNOWN).sum()) for tile in tiles])
    for step in range(options.steps):
        crops = [crop(tiles[index], options.points) for index in weights.multinomial(2, replacement=True)]
        field, labels = (
            as_field(crops, size, options.device),
            torch.cat([tile.labels for tile in crops]).to(options.device),
        )
        loss = nn.functional.cross_entropy(model(field), labels, reduction="sum") / len(labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % max(options.steps // 10, 1) == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    voxconv.export(
        model,
        field,
        options.model,
        voxel_size=size,
        voxel_precision="float64",
        features=FEATURES,
        feature_scales=SCALES,
        ground_cell=GROUND_CELL,
        classes=["other", "ground"],
        class_codes=[1, GROUND],
    )


def score(model: Path, path: Path) -> float:
    """The ground's IoU, with the exported model."""
    with tempfile.TemporaryDirectory() as folder:
        tool("run", model, path, "-o", f"{folder}/labels.npy")
        found = torch.from_numpy(np.load(f"{folder}/labels.npy")) == 1
    labels = labels_of(laspy.read(path))[1]
    found, true = found[labels != UNKNOWN], labels[labels != UNKNOWN] == 1
    return float((found & true).sum() / (found | true).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path, help="the file to write")
    parser.add_argument("files", type=Path, nargs="+", help="to train on")
    parser.add_argument("--test", type=Path, nargs="+", default=[], help="files to score the model on")
    parser.add_argument(
        "--voxel-size", type=float, default=1.0, help="in metres; a voxel is a quarter as high"
    )
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--points", type=int, default=15000, help="in each of a step's two crops")
    parser.add_argument("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    if not options.model.parent.is_dir() or options.model.suffix.lower() in (".las", ".laz"):
        parser.error(
            f"the first argument is the model file to write, in a folder that exists, and not {options.model}"
        )
    torch.manual_seed(0)
    tiles = list(map(read_tile, options.files))
    if not all(any((tile.labels == label).any() for tile in tiles) for label in (0, 1)):
        sys.exit("the files need points of class 2, ground, and of other classes")
    train(tiles, options)
    for path in options.test:
        print(f"{path}: ground IoU {score(options.model, path):.3f}")


if __name__ == "__main__":
    main()
