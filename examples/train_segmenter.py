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
import time
from itertools import pairwise
from pathlib import Path

import torch
import torch.distributed as dist

# Imported after init_process_group(), as DistributedDataParallel does, this would hold the group for good.
# Gloo's threads would then outlive destroy_process_group(), and could abort the process as Python exits.
import torch.distributed.nn
from streets import CLASS_CODES, CLASSES, Scans, draw_batch, simulate
from torch import Tensor, nn
from training import LOCAL_RANK, RANK, RANKS, learning_rate, parse_options, say, schedule

import voxconv
import voxconv.minkowski as ME

VOXEL_SIZE = 0.15  # metres
HEIGHT_SCALE = 0.5
WIDTHS = [16, 32, 32, 64, 64]  # channels at tensor strides 1, 2, 4, 8 and 16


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
        class_codes=CLASS_CODES,
        dtype=torch.float16,
    )


# ---- Training ----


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
        optimizer.param_groups[0]["lr"] = learning_rate(options.learning_rate, done)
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


def main() -> None:
    options = parse_options(__doc__)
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
