"""Trains a small detector of vehicles on simulated streets, and exports it for `voxconv run` and the C plan.

    make
    python examples/train_detector.py model.safetensors
    build/voxconv run model.safetensors scan.bin -o scan.json --png

It has the shape of CenterPoint: capped voxels, a sparse backbone, the height folded into channels, 2D layers
and a centre head. Like the segmenter it takes geometry alone, and never sees a real scan.
"""

import argparse
import time
from pathlib import Path

import torch
from streets import CLASSES, Scans, draw_batch, simulate
from torch import Tensor, nn
from torch.nn import functional
from training import learning_rate, parse_options, say, schedule

import voxconv
import voxconv.spconv.pytorch as spconv
from voxconv import boxes

REACH = 51.2  # metres from the sensor, along x and y
LOWER, UPPER, VOXEL_SIZE = (-REACH, -REACH, -4.0), (REACH, REACH, 2.4), (0.1, 0.1, 0.2)
SHAPE = (32, 1024, 1024)  # z, y, x
MAX_POINTS_PER_VOXEL, MAX_VOXELS = 5, 100_000
CELLS = 128  # of the maps, along each axis
CELL_SIZE = 2 * REACH / CELLS
HEIGHT_SCALE = 0.5
MAPS = {"hm": 1, "center": 2, "center_z": 1, "dim": 3, "rot": 2}  # OpenPCDet's names, with their channels
LEAST_POINTS = 20  # of a vehicle that is to be found


# ---- The network ----


def sparse_stage(inputs: int, outputs: int) -> nn.Module:
    """Halves the resolution."""
    layers = (
        spconv.SparseConv3d(inputs, outputs, 3, stride=2, padding=1, bias=False),
        spconv.SubMConv3d(outputs, outputs, 3, bias=False),
    )
    return spconv.SparseSequential(
        *(part for layer in layers for part in (layer, nn.BatchNorm1d(outputs), nn.ReLU()))
    )


def unit(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Module:
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU())


def mix(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return unit(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False))


class Detector(nn.Module):
    """From voxels to boxes, or while it trains to the maps."""

    def __init__(self) -> None:
        super().__init__()
        stem = spconv.SubMConv3d(2, 16, 3, bias=False), nn.BatchNorm1d(16), nn.ReLU()
        self.backbone = spconv.SparseSequential(
            *stem, sparse_stage(16, 32), sparse_stage(32, 48), sparse_stage(48, 64)
        )
        self.fine = nn.Sequential(mix(64 * SHAPE[0] // 8, 64), mix(64, 64))
        self.coarse = nn.Sequential(
            mix(64, 96, 2), mix(96, 96), mix(96, 96), unit(nn.ConvTranspose2d(96, 64, 2, 2, bias=False))
        )
        last = nn.Conv2d(64, sum(MAPS.values()), 1)
        assert last.bias is not None
        nn.init.constant_(last.bias[0], -4)  # Few cells have a vehicle's centre.
        self.head = nn.Sequential(mix(128, 64), last)
        self.decoder = boxes.CenterDecoder(CELL_SIZE, -REACH, score_threshold=0.4, nms_threshold=0.05)

    def forward(self, voxels: spconv.SparseConvTensor) -> Tensor | boxes.Detections:
        fine = self.fine(self.backbone(voxels).dense().flatten(1, 2))
        maps = self.head(torch.cat((fine, self.coarse(fine)), 1))
        if self.training:
            return maps
        return self.decoder(dict(zip(MAPS, maps.split([*MAPS.values()], 1), strict=True)))


def as_voxels(positions: Tensor) -> spconv.SparseConvTensor:
    """The input for `positions` [scans, points, 3]. `export()` tells the C side how to make the same."""
    features, indices = [], []
    for item, scan in enumerate(positions):
        points, cells, counts = boxes.voxelization(
            scan, VOXEL_SIZE, LOWER + UPPER, MAX_POINTS_PER_VOXEL, MAX_VOXELS
        )
        height = points[:, :, 2].sum(1) / counts
        features.append(torch.stack((torch.ones_like(height), height * HEIGHT_SCALE), 1))
        indices.append(functional.pad(cells, (1, 0), value=item))
    return spconv.SparseConvTensor(torch.cat(features), torch.cat(indices), SHAPE, len(positions))


def export(model: Detector, example: Tensor, path: Path) -> None:
    voxconv.export(
        model,
        as_voxels(example),
        path,
        axes=["z", "y", "x"],
        voxel_size=VOXEL_SIZE[::-1],
        origin=LOWER[::-1],
        lower=LOWER[::-1],
        upper=UPPER[::-1],
        reduction="mean",
        max_points_per_voxel=MAX_POINTS_PER_VOXEL,
        max_voxels=MAX_VOXELS,
        features=["one", "z"],
        feature_scales=[1, HEIGHT_SCALE],
        outputs=["boxes"],
        classes=["vehicle"],
        dtype=torch.float16,
    )


# ---- Training ----


def points_on_vehicles(scans: Scans) -> Tensor:
    """[scans, boxes]; 0 for a vehicle whose centre is off the maps."""
    roomy = scans.vehicles.clone()
    roomy[..., 3:6] *= 1.2
    roomy[..., 2] -= roomy[..., 5] / 2  # mmcv's function takes the bottom.
    holders = boxes.points_in_boxes_part(scans.positions, roomy).long() + 1
    on_vehicle = (scans.labels == CLASSES.index("vehicle")).long()
    counts = holders.new_zeros(len(roomy), 1 + roomy.shape[1]).scatter_add(1, holders, on_vehicle)[:, 1:]
    return counts * (roomy[..., :2].abs() < REACH).all(-1)


def loss_of(maps: Tensor, scans: Scans) -> Tensor:
    """Each cell learns the vehicle that is nearest to it, the more the nearer that is."""
    middles = (torch.arange(CELLS, device=maps.device) + 0.5) * CELL_SIZE - REACH
    cells = torch.cartesian_prod(middles, middles).flip(1)  # x and y, with x the faster
    hidden = points_on_vehicles(scans) < LEAST_POINTS / 4
    distances = (cells[None, :, None] - scans.vehicles[:, None, :, :2]).square().sum(-1)
    squared, nearest = distances.masked_fill(hidden[:, None], 1e6).min(-1)
    true = scans.vehicles.gather(1, nearest[..., None].expand(-1, -1, 7))
    heat = (-(squared - (0.5 * CELL_SIZE) ** 2).clamp(min=0) / (2 * 0.6**2)).exp()

    logit, offset, z, size, angle = maps.float().flatten(2).transpose(1, 2).split([*MAPS.values()], 2)
    logit = logit.squeeze(2)
    focal = (logit.sigmoid() - heat).square() * functional.binary_cross_entropy_with_logits(
        logit, heat, reduction="none"
    )
    # A vehicle looks much the same from both ends, and its box is the same.
    heading = torch.cat((true[..., 6:].cos(), true[..., 6:].sin()), 2)
    errors = (
        (offset - 0.5 - (true[..., :2] - cells) / CELL_SIZE).abs().sum(2)
        + (z - true[..., 2:3]).abs().sum(2)
        + 2 * (size - true[..., 3:6].clamp(min=0.1).log()).abs().sum(2)
        + 2 * torch.minimum((angle - heading).norm(dim=2), (angle + heading).norm(dim=2))
    )
    return (4 * focal.sum() + (heat * errors).sum()) / heat.sum().clamp(min=1)


def train(model: Detector, scans: Scans, options: argparse.Namespace, deadline: float) -> None:
    device = scans.positions.device
    on_gpu = device.type == "cuda"
    optimizer = torch.optim.AdamW(model.train().parameters(), weight_decay=0.05, fused=on_gpu)
    for step, done in enumerate(schedule(options.steps, deadline, device)):
        optimizer.param_groups[0]["lr"] = learning_rate(options.learning_rate, done)
        batch = draw_batch(scans, options.batch_size)
        with torch.autocast(device.type, torch.bfloat16, enabled=on_gpu):
            maps = model(as_voxels(batch.positions))
        loss = loss_of(maps, batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 0:
            say(f"step {step:5}  {done:4.0%}  loss {loss.item():.3f}")
    say(f"steps taken: {step + 1}")


@torch.no_grad()
def report(model: Detector, scans: Scans) -> None:
    """A box that matches a vehicle with too few points is neither right nor wrong."""
    model.eval()
    found = [model(as_voxels(scan[None])).boxes for scan in scans.positions]
    wanted = points_on_vehicles(scans) >= LEAST_POINTS
    say(f"{len(found)} unseen scans have {int(wanted.sum())} vehicles of {LEAST_POINTS} points or more:")
    for least in (0.5, 0.7):
        right = wrong = 0
        for own, true, counted in zip(found, scans.vehicles, wanted, strict=True):
            matched = (boxes.boxes_iou3d(own, true) >= least).any(0)
            right, wrong = right + int((matched & counted).sum()), wrong + len(own) - int(matched.sum())
        precision, recall = right / max(right + wrong, 1), right / max(int(wanted.sum()), 1)
        say(f"  at a 3D IoU of {least}: precision {precision:.3f}, recall {recall:.3f}")


def main() -> None:
    options = parse_options(__doc__)
    deadline = time.monotonic() + options.seconds
    torch.manual_seed(0)
    model = Detector().to(options.device)
    # The test streets have the first seeds; `make demo` shows street 0.
    seeds = range(options.test_scans + options.scans)
    train(
        model,
        simulate(options.simulator, seeds[options.test_scans :], options.points, options.device),
        options,
        deadline,
    )
    unseen = simulate(options.simulator, seeds[: options.test_scans], options.points, options.device)
    report(model, unseen)
    export(model, unseen.positions[:1], options.output)
    say(f"wrote {options.output}, {options.output.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
