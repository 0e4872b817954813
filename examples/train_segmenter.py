"""Trains a small U-Net on simulated streets, and exports it for `voxconv run` and the C plan.

    make
    python examples/train_segmenter.py model.safetensors
    torchrun --standalone --nproc-per-node 2 examples/train_segmenter.py model.safetensors
    build/voxconv run model.safetensors scan.bin -o scan.ply --png

The network never sees a real scan. It is to work on them all the same, so it takes geometry alone (simulated
intensity is unlike the real thing), and every scan is bent, tilted and thinned anew at each step.
"""

import argparse
import gc
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.distributed as dist

# Imported after init_process_group(), as DistributedDataParallel does, this would hold the group for good.
# Gloo's threads would then outlive destroy_process_group(), and could abort the process as Python exits.
import torch.distributed.nn
from torch import Tensor, nn

import voxconv
import voxconv.minkowski as ME

CLASSES = ["ground", "building", "vehicle", "pole", "vegetation"]  # in the simulator's order
VOXEL_SIZE = 0.15  # metres
HEIGHT_SCALE = 0.5
WIDTHS = [16, 32, 32, 64, 64]  # channels at tensor strides 1, 2, 4, 8 and 16

# torchrun sets these.
RANK = int(os.environ.get("RANK", "0"))
RANKS = int(os.environ.get("WORLD_SIZE", "1"))
LOCAL_RANK = int(os.environ.get("LOCAL_RANK", "0"))


# ---- The network ----


def unit(convolution: ME.MinkowskiConvolution | ME.MinkowskiConvolutionTranspose) -> nn.Module:
    norm = ME.MinkowskiBatchNorm(convolution.out_channels)
    return nn.Sequential(convolution, norm, ME.MinkowskiReLU(inplace=True))


def mix(channels: int) -> nn.Module:
    return unit(ME.MinkowskiConvolution(channels, channels, kernel_size=3, dimension=3))


class Level(nn.Module):
    """Halves the resolution, passes through the coarser levels, and adds what they found to its input."""

    def __init__(self, fine: int, coarse: int, coarser_levels: nn.Module) -> None:
        super().__init__()
        self.down = unit(ME.MinkowskiConvolution(fine, coarse, kernel_size=2, stride=2, dimension=3))
        self.encode = nn.Sequential(mix(coarse), mix(coarse))
        self.coarser = coarser_levels
        self.up = unit(ME.MinkowskiConvolutionTranspose(coarse, fine, kernel_size=2, stride=2, dimension=3))
        self.decode = mix(fine)

    def forward(self, voxels: ME.SparseTensor) -> ME.SparseTensor:
        coarse = self.down(voxels)
        coarse = self.coarser(coarse + self.encode(coarse))
        return self.decode(voxels + self.up(coarse))


class Segmenter(nn.Module):
    """From points to a score for each point and class."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = unit(ME.MinkowskiConvolution(2, WIDTHS[0], kernel_size=3, dimension=3))
        self.levels: nn.Module = nn.Identity()
        for coarse, fine in pairwise(reversed(WIDTHS)):
            self.levels = Level(fine, coarse, self.levels)
        self.head = ME.MinkowskiLinear(WIDTHS[0], len(CLASSES))

    def forward(self, points: ME.TensorField) -> Tensor:
        return self.head(self.levels(self.stem(points.sparse()))).slice(points).F


def as_field(positions: Tensor) -> ME.TensorField:
    """The input for `positions` [scans, points, 3]. `export()` tells the C side how to make the same."""
    scan = torch.arange(len(positions), device=positions.device).repeat_interleave(positions.shape[1])
    flat = positions.flatten(0, 1)
    size = flat.new_full((), VOXEL_SIZE)  # For a plain number CUDA would multiply, and so round otherwise.
    coordinates = torch.cat((scan[:, None], flat / size), dim=1)
    features = torch.stack((torch.ones_like(flat[:, 2]), flat[:, 2] * HEIGHT_SCALE), dim=1)
    return ME.TensorField(features, coordinates)


def export(model: Segmenter, example: Tensor, path: Path) -> None:
    voxconv.export(
        model,
        as_field(example),
        path,
        voxel_size=VOXEL_SIZE,
        voxel_precision="points",  # as_field() keeps the type of its positions.
        unit="m",
        features=["one", "z"],
        feature_scales=[1, HEIGHT_SCALE],
        classes=CLASSES,
        dtype=torch.float16,
    )


# ---- The data ----


class Scans(NamedTuple):
    positions: Tensor  # [scans, points, 3], in metres from the sensor
    labels: Tensor  # [scans, points]


def simulate(simulator: Path, seeds: range, most_points: int, device: torch.device) -> Scans:
    """A street for each seed. Its points are shuffled, so that any stretch of them is a fair sample."""

    def one(seed: int) -> tuple[Tensor, Tensor]:
        with tempfile.TemporaryDirectory() as folder:
            points, labels = Path(folder, "points.bin"), Path(folder, "labels")
            subprocess.run([simulator, points, str(seed), labels], check=True, stdout=subprocess.DEVNULL)
            positions, classes = np.fromfile(points, "f4").reshape(-1, 4)[:, :3], np.fromfile(labels, "u1")
        order = np.random.default_rng(seed).permutation(len(classes))
        return torch.from_numpy(positions[order]), torch.from_numpy(classes[order])

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 32)) as pool:
        scans = list(pool.map(one, seeds))
    points = min(most_points, *(len(labels) for _, labels in scans))
    return Scans(*(torch.stack([p[:points] for p in part]).to(device) for part in zip(*scans, strict=True)))


def turn(positions: Tensor, angle: Tensor) -> Tensor:
    """Rotates about the vertical axis."""
    x, y, z = positions.unbind(-1)
    cos, sin = angle.cos(), angle.sin()
    return torch.stack((cos * x - sin * y, sin * x + cos * y, z), dim=-1)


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
    return Scans(points + torch.randn_like(points) * roughness[..., None], labels)


# ---- Training ----


def say(text: str) -> None:
    if RANK == 0:
        print(text, flush=True)


def schedule(steps: int, deadline: float, device: torch.device) -> Iterator[float]:
    """For each step, how much of the training is done, by steps or by time. All processes agree on it."""
    yield 0
    start = time.monotonic()  # after the first step, which loads the kernels
    for step in count(1):
        done = max(step / steps, (time.monotonic() - start) / max(deadline - start, 1e-9))
        if RANKS > 1:
            shared = torch.tensor(done, device=device)
            dist.all_reduce(shared, dist.ReduceOp.MAX)
            done = shared.item()
        if done >= 1:
            return
        yield done


def train(model: Segmenter, scans: Scans, options: argparse.Namespace, deadline: float) -> None:
    device = scans.positions.device
    on_gpu = device.type == "cuda"
    network: nn.Module = model.train()
    if RANKS > 1:
        network = nn.parallel.DistributedDataParallel(model, device_ids=[device] if on_gpu else None)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=on_gpu)
    # Poles are a few points in a thousand, so rare classes count for more.
    frequency = scans.labels[:32].flatten().bincount(minlength=len(CLASSES))
    class_weights = (frequency + 1.0).rsqrt()

    for step, done in enumerate(schedule(options.steps, deadline, device)):
        warm_up, decay = min(0.05 + 20 * done, 1), (1 + math.cos(math.pi * done)) / 2
        optimizer.param_groups[0]["lr"] = options.learning_rate * warm_up * decay
        batch = draw_batch(scans, options.batch_size)
        with torch.autocast(device.type, torch.bfloat16, enabled=on_gpu):
            scores = network(as_field(batch.positions))
        labels = batch.labels.flatten()
        losses = nn.functional.cross_entropy(scores.float(), labels, reduction="none")
        loss = (losses * class_weights[labels]).sum() / class_weights[labels].sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 0:
            say(f"step {step:5}  {done:4.0%}  loss {loss.item():.3f}")
    say(f"steps taken: {step + 1}")


@torch.no_grad()
def report(model: Segmenter, scans: Scans) -> None:
    """Prints each class's intersection over union, counted in points."""
    model.eval()
    predicted = torch.stack([model(as_field(scan[None])).argmax(1) for scan in scans.positions])
    say(f"IoU on {len(predicted)} unseen simulated scans:")
    for label, name in enumerate(CLASSES):
        found, true = predicted == label, scans.labels == label
        say(f"  {name:<11}{(found & true).sum() / (found | true).sum():.3f}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)

    def positive(text: str) -> int:
        if int(text) < 1:
            raise ValueError(text)
        return int(text)

    simulator = Path(__file__).resolve().parents[1] / "build/examples/simulate_scan"
    parser.add_argument("output", type=Path, help="the model file to write")
    for name, kind, default, meaning in (
        ("--simulator", Path, simulator, "the program that makes scans"),
        ("--device", torch.device, "cuda" if torch.cuda.is_available() else "cpu", "cpu or cuda"),
        ("--steps", positive, 3000, "the most steps to take"),
        ("--seconds", float, math.inf, "the most time to spend on simulating and training"),
        ("--scans", positive, 256, "streets to train on, in each process"),
        ("--test-scans", positive, 16, "other streets, to measure on"),
        ("--points", positive, 128_000, "the most points to keep of a scan"),
        ("--batch-size", positive, 4, "scans in a step, in each process"),
        ("--learning-rate", float, 6e-3, "at its peak"),
    ):
        parser.add_argument(name, type=kind, default=default, help=f"{meaning} (%(default)s)")
    options = parser.parse_args()
    options.simulator = options.simulator.resolve()
    if not options.simulator.is_file():
        parser.error(f"{options.simulator} does not exist; run `make`, or give --simulator")
    if not options.output.parent.is_dir():
        parser.error(f"the folder {options.output.parent} does not exist")
    return options


def main() -> None:
    options = parse_options()
    deadline = time.monotonic() + options.seconds
    device = options.device
    if device.type == "cuda":
        device = torch.device("cuda", LOCAL_RANK if device.index is None else device.index)
        torch.cuda.set_device(device)
    torch.manual_seed(RANK)
    model = Segmenter().to(device)
    if RANKS > 1:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        ME.MinkowskiSyncBatchNorm.convert_sync_batchnorm(model)  # in place

    # The test streets have the first seeds; `make demo` shows street 0.
    first = options.test_scans + RANK * options.scans
    streets = simulate(options.simulator, range(first, first + options.scans), options.points, device)
    train(model, streets, options, deadline)
    if RANK == 0:
        unseen = simulate(options.simulator, range(options.test_scans), options.points, device)
        report(model, unseen)
        export(model, unseen.positions[:1], options.output)
        say(f"wrote {options.output}, {options.output.stat().st_size / 1e6:.2f} MB")
    if RANKS > 1:
        gc.collect()  # DistributedDataParallel holds the group too.
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
