"""Times NMS on a GPU, against torchvision and OpenPCDet's extension where they can be imported.

    python bench/nms.py

Boxes come in clusters of about 50, as a detector gives them. A time is the median wall time of a whole call.
"""

import importlib
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor

from voxconv import boxes as ours

Method = Callable[[Tensor, Tensor], Tensor]
UPRIGHT_IOU, ROTATED_IOU = 0.5, 0.2


def clustered(count: int) -> Tensor:
    """Cars (x, y, z, dx, dy, dz, yaw), each a noisy copy of one of count / 50."""
    cars = torch.rand(count // 50, 7) * torch.tensor([100, 100, 1, 1, 0.4, 0.3, 6.3]) + torch.tensor(
        [0, 0, 0, 4, 1.7, 1.5, 0]
    )
    noise = torch.randn(count, 7) * torch.tensor([0.4, 0.4, 0.1, 0.3, 0.1, 0.1, 0.1])
    return (cars[torch.randint(len(cars), (count,))] + noise).cuda()


def openpcdet(nms_gpu: Callable[[Tensor, Tensor, float], int], boxes: Tensor, scores: Tensor) -> Tensor:
    """Its extension takes sorted boxes, and writes the survivors to the host."""
    order, kept = scores.argsort(descending=True), torch.empty(len(boxes), dtype=torch.int64)
    return order[kept[: nms_gpu(boxes[order], kept, ROTATED_IOU)].cuda()]


def methods() -> dict[str, dict[str, Method]]:
    upright: dict[str, Method] = {"voxconv": lambda boxes, scores: ours.nms(boxes, scores, UPRIGHT_IOU)[1]}
    rotated: dict[str, Method] = {"voxconv": partial(ours.nms3d, iou_threshold=ROTATED_IOU)}
    with suppress(ImportError):
        upright["torchvision"] = partial(
            importlib.import_module("torchvision").ops.nms, iou_threshold=UPRIGHT_IOU
        )
    with suppress(ImportError):
        rotated["OpenPCDet"] = partial(openpcdet, importlib.import_module("iou3d_nms_cuda").nms_gpu)
    return {"upright": upright, "rotated": rotated}


def measure(call: Callable[[], Tensor]) -> str:
    """The memory is the peak in PyTorch's allocator, which OpenPCDet does not use."""
    times, before = [], torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    for _ in range(101):
        start = time.perf_counter()
        kept = call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    memory = (torch.cuda.max_memory_allocated() - before) / 1e6
    return f"{statistics.median(times) * 1e6:8.0f} us {memory:6.1f} MB {len(kept):6} kept"


def main() -> None:
    torch.manual_seed(0)
    print(torch.cuda.get_device_name())
    for count in (1000, 5000, 20000):
        cars, scores = clustered(count), torch.rand(count).cuda()
        corners = torch.cat((cars[:, :2] - cars[:, 3:5] / 2, cars[:, :2] + cars[:, 3:5] / 2), 1)
        for (kind, own), boxes in zip(methods().items(), (corners, cars), strict=True):
            for name, method in own.items():
                print(f"{count:6} {kind} {name:<12}{measure(partial(method, boxes, scores))}")


if __name__ == "__main__":
    main()
