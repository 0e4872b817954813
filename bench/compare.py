#!/usr/bin/env python3
"""Times voxconv, from C and from PyTorch, and every other engine that can be imported, on one device.

Tests, with the types that they take on a GPU unless --dtypes says otherwise. On the CPU the type is f32.
  forward    f16 f32 tf32  3x3x3 with C in = C out, the map cached; GPU time
  fresh      f16           the same from voxel rows on the device, the map included; wall time
  backward   f16 f32       forward and both gradients, the map cached; GPU time
  network    f16 f32 tf32  MinkUNet34C from voxel rows, or as a C plan from points; wall time and memory
  training   f16           a step of it with autocast and SGD; wall time and memory
  operators  f16 f32       pooling, norms and the like, from C, against their floors; GPU time
The last two run on the scenes with the largest batch. f32 is strict: a result with tf32's error is wrong.

GPU time comes from PyTorch's profiler, and for C from graph replays. Each result is checked first: against
plain PyTorch, or by voxconv_bench itself. An engine's fastest correct variant counts. The exit status is 1 if
voxconv fails a case; a peer's failure is only noted. summarize.py makes tables and a chart of the TSV file.
"""

import argparse
import contextlib
import importlib.util
import os
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from comparison import native
from comparison.cases import DTYPES, ENGINES, TESTS, SceneSpec, Setup, list_cases
from comparison.processes import Child, ChildFailed, EngineProcess
from comparison.results import Result, ResultWriter
from comparison.tables import markdown


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add(
        "scenes",
        nargs="*",
        type=SceneSpec.parse,
        default=[SceneSpec.parse("simulated-0"), SceneSpec.parse("simulated-0:0.05:8")],
        metavar="[NAME=]CLOUD[:VOXEL_SIZE[:BATCH]]",
        help="as for voxconv_bench (a simulated scan, alone and as a batch of 8)",
    )
    add("--build", type=Path, default=Path("build"), help="the build folder (%(default)s)")
    add("--tsv", type=Path, default=Path("comparison.tsv"), help="written row by row (%(default)s)")
    add("--device", choices=["cuda", "cpu"], default="cuda")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="on the CPU (%(default)s)")
    add("--engines", nargs="+", choices=ENGINES, default=list(ENGINES), help="in the order of their turns")
    add("--tests", nargs="+", choices=TESTS, help="(all on a GPU, fresh on the CPU)")
    add("--dtypes", nargs="+", choices=DTYPES, help="for every test (each test's own)")
    add("--channels", nargs="+", type=positive, help="(32 64 128 256; forward in tf32 64 128; operators 128)")
    add("--repeats", type=positive, help="of each timing from C (as in voxconv_bench)")
    add("--timeout", type=positive, default=1800, help="seconds for each engine's turn (%(default)s)")
    arguments = parser.parse_args()
    arguments.tests = arguments.tests or (list(TESTS) if arguments.device == "cuda" else ["fresh"])
    if arguments.device == "cpu":
        if set(arguments.dtypes or []) - {"f32"}:
            parser.error("only f32 is compared on the CPU")
        arguments.dtypes = ["f32"]
    for names in {s.name for s in arguments.scenes}, {s.label for s in arguments.scenes}:
        if len(names) < len(arguments.scenes):
            parser.error("two scenes have one name, or one file name, voxel size and batch")
    return arguments


def has_gpu(setup: Setup, timeout: float) -> bool:
    with contextlib.ExitStack() as cleanup:
        probe = Child("serve_has_gpu", setup)
        cleanup.callback(probe.stop)
        return bool(probe.receive(timeout))


def make_setup(arguments: argparse.Namespace, folder: Path) -> Setup:
    on_gpu = arguments.device == "cuda"
    cases = list_cases(arguments.tests, arguments.scenes, arguments.dtypes, arguments.channels)
    setup = Setup(
        cases, on_gpu, 1 if on_gpu else arguments.threads, arguments.build, folder, arguments.repeats
    )
    if on_gpu and not has_gpu(setup, arguments.timeout):
        raise ValueError("PyTorch finds no GPU; pass --device cpu to compare on the CPU")
    for scene in dict.fromkeys(case.scene for case in cases):
        native.write_voxels(setup, scene)
    return setup


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def start(
    setup: Setup, names: list[str], timeout: float, cleanup: contextlib.ExitStack
) -> tuple[str, dict[str, EngineProcess]]:
    """Returns the device's name and the engines that could start, once all is quiet."""
    references = Child("serve_references", setup)
    cleanup.callback(references.stop)
    processes = {}
    for name in names:
        if importlib.util.find_spec(ENGINES[name].package):
            processes[name] = EngineProcess(setup, name)
            cleanup.callback(processes[name].stop)
        else:
            say(f"{name}: {ENGINES[name].package} is not installed")
    device = references.receive(timeout)
    references.stop()
    for name, process in list(processes.items()):
        try:
            process.wait_until_ready(timeout)
        except ChildFailed as failure:
            say(f"{name} did not start: {failure}")
            processes.pop(name).stop()
    return device, processes


def compare(setup: Setup, names: list[str], timeout: float, writer: ResultWriter) -> list[Result]:
    results = []
    began = time.monotonic()
    with contextlib.ExitStack() as cleanup:
        device, processes = start(setup, [name for name in names if ENGINES[name].package], timeout, cleanup)
        say(f"{time.monotonic() - began:4.0f} s: ready on {device}")
        for name in names:
            if name in processes:
                version, turn = processes[name].version, processes[name].take_turn(timeout)
            elif not ENGINES[name].package:
                version, turn = "", native.time_cases(setup, ENGINES[name].adapter, timeout)
            else:
                continue
            for case, variant, outcome in turn:
                result = Result(
                    **asdict(outcome),
                    device=device,
                    engine=name,
                    version=version,
                    variant=variant,
                    test=case.test,
                    dtype=case.dtype,
                    scene=case.scene.name,
                    channels=case.channels,
                    operator=case.operator,
                )
                results.append(result)
                writer.write(result)
            say(f"{time.monotonic() - began:4.0f} s: {name} is done")
    return results


def main() -> int:
    arguments = parse_arguments()
    sys.path.insert(0, str((arguments.build / "python").resolve()))
    if arguments.device == "cpu":
        os.environ["OMP_NUM_THREADS"] = str(arguments.threads)
    names = list(dict.fromkeys(arguments.engines))
    try:
        with tempfile.TemporaryDirectory() as folder:
            setup = make_setup(arguments, Path(folder))
            with arguments.tsv.open("w", newline="") as file:
                results = compare(setup, names, arguments.timeout, ResultWriter(file))
    except ChildFailed as failure:
        sys.exit(f"compare.py: the references could not be computed: {failure}")
    except (OSError, ValueError) as error:
        sys.exit(f"compare.py: {error}")
    print(markdown(results))
    needs_pytorch = "pytorch" in names and any(not TESTS[name].only_from_c for name in arguments.tests)
    is_absent = needs_pytorch and all(result.engine != "pytorch" for result in results)
    return int(is_absent or any(ENGINES[r.engine].is_ours and not r.microseconds for r in results))


if __name__ == "__main__":
    sys.exit(main())
