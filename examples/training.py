"""The options and the schedule of the training scripts."""

import argparse
import math
import os
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import torch
import torch.distributed as dist

# torchrun sets these.
RANK = int(os.environ.get("RANK", "0"))
RANKS = int(os.environ.get("WORLD_SIZE", "1"))
LOCAL_RANK = int(os.environ.get("LOCAL_RANK", "0"))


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


def learning_rate(peak: float, done: float) -> float:
    """It rises quickly, and then falls as a cosine."""
    return peak * min(0.05 + 20 * done, 1) * (1 + math.cos(math.pi * done)) / 2


def parse_options(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)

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
