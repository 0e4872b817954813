"""Times rays and fields from PyTorch on a GPU, against nerfacc and tiny-cuda-nn where they can be imported.

    python bench/fields.py

A time is the median of 7 runs of 10 calls, by the host's clock.
"""

import importlib
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import torch

GRID = {"otype": "HashGrid", "per_level_scale": 1.3819}
MLP = {"otype": "FullyFusedMLP", "n_neurons": 64, "n_hidden_layers": 2}


def packages(name: str) -> Iterator[tuple[str, Any]]:
    yield "voxconv", importlib.import_module(f"voxconv.{name}")
    with suppress(ImportError):
        yield name, importlib.import_module(name)


def report(what: str, call: Callable[[], object]) -> None:
    times = []
    for _ in range(8):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(10):
            call()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 100)
    print(f"{what:<64}{statistics.median(times[1:]):8.3f} ms", flush=True)


def time_rays(name: str, nerfacc: Any, count: int) -> None:
    """Rays from all sides through a hollow ball, in a grid of 128 cells on a side."""
    torch.manual_seed(0)
    estimator = nerfacc.OccGridEstimator([-1.5] * 3 + [1.5] * 3).cuda()
    radii = ((estimator.grid_coords + 0.5) * 3 / 128 - 1.5).norm(dim=1)
    estimator.binaries = ((radii - 1).abs() < 0.04).view(1, 128, 128, 128)
    origins = 4 * torch.nn.functional.normalize(torch.randn(count, 3, device="cuda"))
    directions = torch.nn.functional.normalize(torch.rand_like(origins) * 2 - 1 - origins)
    march = partial(estimator.sampling, origins, directions, render_step_size=5e-3)
    samples = len(march()[0])
    values = [torch.rand(samples, *shape, device="cuda", requires_grad=True) for shape in ((3,), ())]
    white, grad = torch.ones(3, device="cuda"), torch.ones_like(origins)

    def render() -> None:
        rays, starts, ends = march()
        colors = nerfacc.rendering(starts, ends, rays, count, lambda *_: values, render_bkgd=white)[0]
        torch.autograd.grad(colors, values, grad)

    report(f"{count} rays, {samples} samples, marching, {name}", march)
    report(f"{count} rays, with compositing and its gradient, {name}", render)


def time_field(name: str, model: Any, power: int) -> None:
    points = torch.rand(2**power, 3, device="cuda")
    grad = torch.randn_like(points).half() / 1024
    with torch.no_grad():
        report(f"2^{power} rows, inference, {name}", lambda: model(points))
    report(
        f"2^{power} rows, forward and backward, {name}",
        lambda: torch.autograd.grad(model(points), model.params, grad),
    )


def main() -> None:
    print(torch.cuda.get_device_name())
    for count in (2**13, 2**16):
        for name, nerfacc in packages("nerfacc"):
            time_rays(name, nerfacc, count)
    for power in (18, 21):
        for name, tcnn in packages("tinycudann"):
            model = tcnn.NetworkWithInputEncoding(3, 3, GRID, MLP)
            for model.jit_fusion in (False, True)[: 1 + tcnn.supports_jit_fusion()]:
                time_field(name + " with JIT" * model.jit_fusion, model, power)
        # A table's gradient without atomics would sort 8 entries for each row at each level, and then add.
        keys = torch.randint(2**19, (8 * 2**power,), dtype=torch.int32, device="cuda")
        report(f"2^{power} rows, sorting one level's entries", keys.sort)


if __name__ == "__main__":
    main()
