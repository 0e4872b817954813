"""Median times in microseconds, and peak memory. The caller has run the work before."""

import gc
import statistics
import time
from collections.abc import Callable

import torch

_LEAST_RUNS, _MOST_RUNS, _SECONDS = 7, 201, 0.1
_PROFILED_RUNS = 7


def wall_time(run: Callable[[], object], on_gpu: bool) -> float:
    """From the call, on an idle device, until the device has finished."""

    def wait() -> None:
        if on_gpu:
            torch.cuda.synchronize()

    samples: list[float] = []
    wait()
    while len(samples) < _LEAST_RUNS or (len(samples) < _MOST_RUNS and sum(samples) < _SECONDS):
        start = time.perf_counter()
        run()
        wait()
        samples.append(time.perf_counter() - start)
    return 1e6 * statistics.median(samples)


def busy_time(spans: list[tuple[int, int]], runs: int) -> float:
    """The time that one run covers, given the start and length of each activity. Overlaps count once."""
    if not spans:
        raise RuntimeError("the profiler saw no work on the GPU")
    covered, reached = [], 0
    for start, length in sorted(spans):
        covered.append(max(0, start + length - max(start, reached)))
        reached = max(reached, start + length)
    each, uneven = divmod(len(covered), runs)
    if uneven:
        return sum(covered) / runs
    return statistics.median(sum(covered[first : first + each]) for first in range(0, len(covered), each))


def gpu_time(run: Callable[[], object]) -> float:
    """While a kernel, copy or fill is running, so that the host's time does not count."""
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        time.sleep(0.002)  # work at the very start of a trace can be dropped
        for _ in range(_PROFILED_RUNS):
            run()
            torch.cuda.synchronize()
    assert profile.profiler is not None
    events = profile.profiler.kineto_results.events()
    spans = [
        (e.start_ns(), e.duration_ns()) for e in events if e.device_type() == torch.profiler.DeviceType.CUDA
    ]
    return 1e-3 * busy_time(spans, _PROFILED_RUNS)


def peak_mebibytes(run: Callable[[], object], release: Callable[[], None]) -> float:
    """What a run takes from PyTorch's allocator at most, plus what `release` gives back to the driver."""
    release()
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run()
    torch.cuda.synchronize()
    peak, free = torch.cuda.max_memory_allocated() - before, torch.cuda.mem_get_info()[0]
    release()
    return (peak + max(0, torch.cuda.mem_get_info()[0] - free)) / 2**20
