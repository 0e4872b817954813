"""Simulated streets to train on."""

import math
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

CLASSES = ["ground", "building", "vehicle", "pole", "vegetation"]  # in the simulator's order
CLASS_CODES = [2, 6, 1, 1, 5]  # ASPRS's, which has none for vehicles and poles


class Scans(NamedTuple):
    positions: Tensor  # [scans, points, 3], in metres from the sensor
    labels: Tensor  # [scans, points]
    vehicles: Tensor  # [scans, boxes, 7]: centre, size and yaw. The rows past a street's last have no size.


def simulate(simulator: Path, seeds: range, most_points: int, device: torch.device) -> Scans:
    """A street for each seed. Its points are shuffled, so that any stretch of them is a fair sample."""

    def one(seed: int) -> tuple[Tensor, Tensor, Tensor]:
        with tempfile.TemporaryDirectory() as folder:
            points, labels, boxes = (Path(folder, name) for name in ("points.bin", "labels", "boxes"))
            subprocess.run(
                [simulator, points, str(seed), labels, boxes], check=True, stdout=subprocess.DEVNULL
            )
            positions, classes = np.fromfile(points, "f4").reshape(-1, 4)[:, :3], np.fromfile(labels, "u1")
            vehicles = torch.from_numpy(np.fromfile(boxes, "f4").reshape(-1, 7))
        order = np.random.default_rng(seed).permutation(len(classes))
        return torch.from_numpy(positions[order]), torch.from_numpy(classes[order]), vehicles

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 32)) as pool:
        positions, labels, vehicles = zip(*pool.map(one, seeds), strict=True)
    points = min(most_points, *map(len, labels))
    clouds = (torch.stack([scan[:points] for scan in part]).to(device) for part in (positions, labels))
    return Scans(next(clouds), next(clouds), pad_sequence([*vehicles], batch_first=True).to(device))


def turn(positions: Tensor, angle: Tensor) -> Tensor:
    """Rotates about the vertical axis."""
    x, y, z = positions.unbind(-1)
    cos, sin = angle.cos(), angle.sin()
    return torch.stack((cos * x - sin * y, sin * x + cos * y, z), dim=-1)


def faces_of(boxes: Tensor) -> Tensor:
    """[scans, 6 * boxes, 3]: the middle of each box's front, left, top, back, right and bottom."""
    outwards = torch.diag_embed(boxes[..., 3:6] / 2)
    return (boxes[..., None, :3] + turn(torch.cat((outwards, -outwards), 2), boxes[..., 6:])).flatten(1, 2)


def boxes_between(faces: Tensor) -> Tensor:
    faces = faces.unflatten(1, (-1, 6))
    edges = faces[:, :, :3] - faces[:, :, 3:]
    return torch.cat((faces.mean(2), edges.norm(dim=3), edges[:, :, 0, 1:2].atan2(edges[:, :, 0, :1])), 2)


def draw_batch(scans: Scans, size: int) -> Scans:
    """Some scans, changed in the ways that real streets differ from the simulator's flat and tidy ones."""
    device = scans.positions.device

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return torch.empty((size, *shape), device=device).uniform_(low, high)

    def waves(at: Tensor, wavelength: float) -> Tensor:
        """A smooth random shift for each point, of about unit length."""
        phases = at @ uniform(-1, 1, 3, 12) * (2 * math.pi / wavelength) + uniform(0, 2 * math.pi, 1, 12)
        return phases.sin() @ uniform(-0.4, 0.4, 12, 3)

    # Returns get lost.
    chosen = torch.randint(len(scans.labels), (size,), device=device)
    available = scans.labels.shape[1]
    kept = math.ceil(available * float(torch.empty(()).uniform_(0.5, 1)))
    window = slice(start := int(torch.randint(available - kept + 1, ())), start + kept)
    points, labels = scans.positions[chosen, window], scans.labels[chosen, window].long()

    # A box goes through what follows as six more points of its vehicle.
    faces = faces_of(scans.vehicles[chosen])
    points = torch.cat((points, faces), 1)
    labels = torch.cat((labels, labels.new_full(faces.shape[:2], CLASSES.index("vehicle"))), 1)

    # Streets run in any direction. In half of them each class turns by itself, so that what stands next to
    # a thing does not give it away.
    apart = uniform(0, 2 * math.pi, len(CLASSES)) * (uniform(0, 1, 1) < 0.5)
    points = turn(points, (uniform(0, 2 * math.pi, 1) + apart).gather(1, labels))
    points = points * uniform(0.85, 1.15, 1, 3)
    points[..., 0] *= torch.where(uniform(0, 1, 1) < 0.5, -1, 1)

    # Cars are not boxes, and the ground is neither level nor smooth.
    points = points + waves(points, 2) * uniform(0, 0.08, 1, 1) + waves(points, 8) * uniform(0, 0.2, 1, 1)
    hills = waves(points, 60)[..., 2] * uniform(0, 0.6, 1)
    slope = (points[..., :2] * uniform(-0.04, 0.04, 1, 2)).sum(-1)
    points[..., 2] += hills + slope + uniform(-0.3, 0.3, 1)
    roughness = uniform(0, 0.025, len(CLASSES)).gather(1, labels)
    rough = points + torch.randn_like(points) * roughness[..., None]
    return Scans(rough[:, :kept], labels[:, :kept], boxes_between(points[:, kept:]))
