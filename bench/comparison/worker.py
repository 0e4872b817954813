"""What runs in the child processes: the references, or one engine's checks and timings."""

import importlib
import importlib.metadata
import sys
import traceback
from multiprocessing.connection import Connection

import torch

from . import timing
from .cases import ENGINES, TESTS, Case, Setup
from .data import load_scene
from .engines.base import Engine
from .reference import limits, read_reference, write_references
from .results import EXCUSED, Outcome
from .workloads import needs_gradients, prepare

_MOST_EXCUSED = 0.5  # A result that is wrong throughout is off by 1 or more.


def load_engine(name: str) -> type[Engine]:
    module, kind = ENGINES[name].adapter.split(".")
    return getattr(importlib.import_module(f".engines.{module}", __package__), kind)


def list_jobs(setup: Setup, kind: type[Engine]) -> list[tuple[Case, str]]:
    def variants(case: Case) -> dict[str, tuple[str, ...]]:
        if not setup.on_gpu:
            return kind.cpu_variants
        return kind.gpu_variants if case.dtype == "f16" or kind.wide_variants is None else kind.wide_variants

    cases = [case for case in setup.cases if not TESTS[case.test].only_from_c]
    return [(case, variant) for case in cases for variant in variants(case).get(case.test, ())]


def measure(setup: Setup, kind: type[Engine], case: Case, variant: str) -> Outcome:
    dtype = torch.float16 if case.dtype == "f16" else torch.float32
    torch.backends.cuda.matmul.allow_tf32 = case.dtype == "tf32"
    engine, expected = kind(load_scene(setup, case), variant), read_reference(setup, case)
    with torch.set_grad_enabled(needs_gradients(case)):
        work = prepare(engine, case, dtype, expected.statistics)
        work.values()  # Tuning and map building come first, so that the check sees the code that is timed.
        errors = expected.errors(engine, work.values())
        work.run()
        mebibytes = (
            timing.peak_mebibytes(work.run, engine.release) if setup.on_gpu and not case.channels else 0
        )
        mebibytes += engine.held_bytes / 2**20
        if setup.on_gpu and TESTS[case.test].by_profiler:
            timer, microseconds = "profiler", timing.gpu_time(work.run)
        else:
            timer, microseconds = "wall", timing.wall_time(work.run, setup.on_gpu)
    note = f"weight gradients within {errors[1]:.2g}" if errors[1] else ""
    if any(error > limit for error, limit in zip(errors, limits(case), strict=True)):
        if not engine.known_fault() or max(errors) > _MOST_EXCUSED:
            return Outcome(
                error=errors[0], note=f"wrong result, in {microseconds:.0f} us; {note}".rstrip("; ")
            )
        note = f"{EXCUSED}: {engine.known_fault()}"
    return Outcome(microseconds, timer, mebibytes, errors[0], note=note)


def _version(package: str) -> str:
    try:
        return getattr(sys.modules[package], "__version__", "") or importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return ""


def _is_usable(setup: Setup) -> bool:
    """Whether the device has survived a failure."""
    try:
        torch.ones(1, device=setup.device).item()
    except RuntimeError:
        return False
    return True


def serve_has_gpu(setup: Setup, parent: Connection) -> None:
    parent.send(torch.cuda.is_available())


def serve_references(setup: Setup, parent: Connection) -> None:
    """Sends the device's name once the files are written."""
    torch.set_num_threads(setup.threads)
    write_references(setup)
    threads = f"{setup.threads} threads" if setup.threads > 1 else "1 thread"
    parent.send(torch.cuda.get_device_name() if setup.on_gpu else f"CPU, {threads}")


def serve_engine(setup: Setup, parent: Connection, name: str) -> None:
    """Sends its version and its jobs, then answers each job with the outcome and whether it can go on."""
    torch.set_num_threads(setup.threads)
    kind = load_engine(name)
    jobs = list_jobs(setup, kind)
    # What takes seconds the first time is done now, while the other processes start too.
    for case, _ in jobs:
        load_scene(setup, case)
    if any(case.test == "training" for case, _ in jobs):
        torch.optim.SGD([torch.zeros(1)], lr=1)
    parent.send((_version(ENGINES[name].package), jobs))
    while True:
        case, variant = parent.recv()
        try:
            parent.send((measure(setup, kind, case, variant), True))
        except Exception as error:
            traceback.print_exc(limit=-3)
            message = " ".join(f"{type(error).__name__}: {error}".split())
            parent.send((Outcome(note=f"failed: {message:.200}"), _is_usable(setup)))
