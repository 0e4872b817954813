"""Training steps that test_distributed.py runs under torchrun, and in one process on the joined batch."""

import gc
import sys
from copy import deepcopy
from datetime import timedelta
from pathlib import Path

import site_models
import torch
import torch.distributed.nn  # early, as examples/train_segmenter.py explains
from clouds import random_coordinates, with_features
from networks import MinkUNet
from torch import distributed, nn
from torch.autograd import forward_ad

import voxconv
import voxconv.minkowski as ME

# The points of each of the two ranks.
SPLITS = {
    "uneven": (90, 40),
    "first empty": (0, 70),
    "last empty": (70, 0),
    "one each": (1, 1),
    "one in all": (0, 1),
    "none": (0, 0),
}
NORMS = {
    "plain": {},
    "cumulative": {"momentum": None},
    "bare": {"affine": False, "track_running_stats": False},
}
# The features' type, and their distance from zero.
TYPES = ((torch.float32, 4096), (torch.float16, 300), (torch.bfloat16, 0))


class Logits(nn.Module):
    """Has a layer that it never runs, and returns a SparseTensor."""

    def __init__(self, network):
        super().__init__()
        self.network = network
        self.unused = ME.MinkowskiBatchNorm(2)

    def forward(self, x):
        return self.network(x)


def network(device):
    torch.manual_seed(1)
    model = MinkUNet(3, 4, planes=(4,) * 8, init_dim=4)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d):
            nn.init.uniform_(module.weight, 0.5, 1.5)
            nn.init.normal_(module.bias)
    return model.to(device, torch.float64)


def batch(split, ranks, device, dtype=torch.float64, offset=0):
    """The ranks' samples as one tensor, and a gradient for 4 channels of output."""
    samples = []
    for rank in ranks:
        points = random_coordinates(split[rank], batch_size=1, span=12, seed=rank)[:, 1:]
        values = torch.randn(len(points), 7, generator=torch.Generator().manual_seed(rank))
        samples.append((points, values[:, :3] + rank + offset, values[:, 3:]))
    coordinates, features, grad = ME.utils.batch_sparse_collate(samples)
    features = features.to(device, dtype).requires_grad_()
    return ME.SparseTensor(features, coordinates.to(device)), grad.to(device, dtype)


def steps(model, split, ranks, device, scale=1, **inputs):
    """Two, since DistributedDataParallel notices a missing gradient in the next forward pass."""
    for _ in range(2):
        model.zero_grad()
        x, grad = batch(split, ranks, device, **inputs)
        out = model(x)
        out = out if isinstance(out, torch.Tensor) else out.F
        out.backward(scale * grad[:, : out.shape[1]])
    inner = getattr(model, "module", model)
    return {
        "out": out.detach(),
        "grad_in": x.F.grad / scale,
        "gradients": {name: parameter.grad for name, parameter in inner.named_parameters()},
        "buffers": dict(inner.named_buffers()),
    }


def penalty(norm, split, ranks, device):
    """The gradients of a loss that has the input's gradient in it."""
    x, grad = batch(split, ranks, device)
    out = (norm(x).F * grad[:, :3]).sin().sum()
    (first,) = torch.autograd.grad(out, x.F, create_graph=True)
    (out + first.square().sum()).backward()
    return {"first": first.detach(), "grad_in": x.F.grad, "gradients": [p.grad for p in norm.parameters()]}


def tangent(norm, split, ranks, device):
    """The output and its derivative, by forward mode."""
    x, direction = batch(split, ranks, device)
    with forward_ad.dual_level():
        out = norm(with_features(x, forward_ad.make_dual(x.F, direction[:, :3].contiguous()))).F
        out, slope = forward_ad.unpack_dual(out)
        return {"out": out.detach(), "tangent": slope.detach(), "buffers": dict(norm.named_buffers())}


def refusal_of_func(device):
    x, _ = batch(SPLITS["uneven"], [0], device)
    norm = ME.MinkowskiSyncBatchNorm(3, track_running_stats=False).to(device, torch.float64)
    try:
        torch.func.grad(lambda f: norm(with_features(x, f)).F.sum())(x.F)
    except RuntimeError as error:
        return str(error)
    return ""


def without_waiting(norm, rank, device):
    """Raises if the layer makes the host wait for the GPU. Gloo does, so the exchange is left out."""
    x, grad = batch(SPLITS["uneven"], [rank], device, torch.float32)
    exchange, distributed.all_reduce = distributed.all_reduce, lambda tensor, group: None
    torch.cuda.set_sync_debug_mode("error")
    try:
        norm(x).F.backward(grad[:, :3])
    finally:
        torch.cuda.set_sync_debug_mode("default")
        distributed.all_reduce = exchange


def site_gradients(name, rank, device, wrap=lambda model: model):
    """Rank 0 has repeated rows, and rank 1 has none at all in the second of three steps."""
    front = site_models.FRONT_ENDS[name]
    torch.manual_seed(0)
    model = wrap(site_models.UNet(front).to(device).double())
    for seed in range(3):
        layout = (
            {"rows": 0} if (rank, seed) == (1, 1) else {"repeats": 9 * (1 - rank), "seed": seed + 3 * rank}
        )
        front.features(
            model(site_models.cloud(front, device, torch.float64, **layout))
        ).square().sum().backward()
    return [parameter.grad.cpu() for parameter in model.parameters()]


def run_cases(device, folder):
    rank = distributed.get_rank()
    results = {}

    def parallel(model, **options):
        model = ME.MinkowskiSyncBatchNorm.convert_sync_batchnorm(model)
        return nn.parallel.DistributedDataParallel(model, **options)

    for name, split in SPLITS.items():
        # The ranks' gradients are averaged, and the loss of the joined batch is a sum.
        results["network", name] = steps(parallel(network(device)), split, [rank], device, 2)
        results["synced and compiled", name] = steps(
            voxconv.compile(parallel(network(device))), split, [rank], device, 2
        )
        searching = parallel(Logits(network(device)).to(device), find_unused_parameters=True)
        results["unused", name] = steps(searching, split, [rank], device, 2)
        for kind, wrap in (("local", lambda model: model), ("compiled", voxconv.compile)):
            model = wrap(Logits(network(device)).to(device))
            model = nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
            results[kind, name] = steps(model, split, [rank], device)
        for kind, options in NORMS.items():
            norm = ME.MinkowskiSyncBatchNorm(3, **options).to(device, torch.float64)
            results[kind, name] = steps(norm, split, [rank], device)
            norm = ME.MinkowskiSyncBatchNorm(3, **options).to(device, torch.float64)
            results["penalty", kind, name] = penalty(norm, split, [rank], device)
            norm = ME.MinkowskiSyncBatchNorm(3, **options).to(device, torch.float64)
            results["tangent", kind, name] = tangent(norm, split, [rank], device)
    for name in site_models.FRONT_ENDS:
        results["sites", name] = site_gradients(name, rank, device, nn.parallel.DistributedDataParallel)
    results["func"] = refusal_of_func(device)
    uneven = SPLITS["uneven"]
    for dtype, offset in TYPES:
        norm = ME.MinkowskiSyncBatchNorm(3).to(device)
        results["type", str(dtype)] = steps(norm, uneven, [rank], device, dtype=dtype, offset=offset)
    groups = [distributed.new_group([member]) for member in range(2)]
    alone = deepcopy(ME.MinkowskiSyncBatchNorm(3, process_group=groups[rank])).to(device, torch.float64)
    results["alone"] = steps(alone, uneven, [rank], device)
    if rank == 0:  # Eval mode exchanges nothing.
        results["eval"] = steps(
            ME.MinkowskiSyncBatchNorm(3).to(device, torch.float64).eval(), uneven, [0], device
        )
    if device.type == "cuda":
        for options in NORMS.values():
            without_waiting(ME.MinkowskiSyncBatchNorm(3, **options).to(device), rank, device)
    torch.save(results, folder / f"{rank}.pt")


if __name__ == "__main__":
    distributed.init_process_group("gloo", timeout=timedelta(seconds=120))
    run_cases(torch.device(sys.argv[1]), Path(sys.argv[2]))
    gc.collect()  # The models hold their groups.
    distributed.barrier()
    distributed.destroy_process_group()
