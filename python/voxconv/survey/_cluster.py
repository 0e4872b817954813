"""A cluster on this machine, and what a worker does."""

import os
from collections.abc import Sequence
from typing import Any

from ._part import Report, run_tool

_CORES_IN_A_WORKER = 8


def _gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    devices = run_tool(["info"])["devices"]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(len(devices))))).split(",")
    return [name for name, device in zip(visible, devices, strict=False) if device["usable"]]


def local_cluster(workers: int | None, device: str) -> Any:
    """It listens on loopback alone, since whoever reaches a Dask cluster can run code on it."""
    from distributed import Nanny, Scheduler, SpecCluster

    gpus, cores = [] if device == "cpu" else _gpus(), len(os.sched_getaffinity(0))
    count = workers or len(gpus) or max(1, cores // _CORES_IN_A_WORKER)
    private = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}

    def worker(index: int) -> dict[str, Any]:
        environment = {
            "VOXCONV_WORKER_THREADS": os.environ.get("OMP_NUM_THREADS", str(max(1, cores // count)))
        }
        if gpus:
            environment["CUDA_VISIBLE_DEVICES"] = gpus[index % len(gpus)]
        return {"cls": Nanny, "options": {**private, "nthreads": 1, "memory_limit": 0, "env": environment}}

    scheduler = {"cls": Scheduler, "options": {**private, "port": 0}}
    return SpecCluster({index: worker(index) for index in range(count)}, scheduler)


def run_part(command: Sequence[str]) -> Report:
    """Dask gives each worker OMP_NUM_THREADS=1, which would leave most cores of a CPU run idle."""
    from distributed import get_worker

    share = max(1, len(os.sched_getaffinity(0)) // get_worker().state.nthreads)
    return run_tool(command, {"OMP_NUM_THREADS": os.environ.get("VOXCONV_WORKER_THREADS", str(share))})
