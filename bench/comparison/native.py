"""Our side from C, through voxconv_bench, which makes its own checks."""

import subprocess
from collections.abc import Iterator
from dataclasses import replace

from .cases import Case, SceneSpec, Setup
from .results import Outcome, read_tsv

_MEASURES = {"forward": "apply", "fresh": "fresh", "backward": "training"}


def _run(setup: Setup, arguments: list[str], timeout: float | None = None) -> str:
    """Returns the program's complaints, if it fails."""
    command = [str(setup.build / "bench" / "voxconv_bench"), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return " ".join(done.stderr.split()) or f"exit status {done.returncode}" if done.returncode else ""


def write_voxels(setup: Setup, scene: SceneSpec) -> None:
    """Every engine gets the voxels that voxconv_bench makes."""
    if complaint := _run(setup, [scene.argument, "--device=cpu", f"--voxels={setup.voxel_file(scene)}"]):
        raise ValueError(complaint)


def _measure_of(setup: Setup, case: Case) -> str:
    if case.test == "network":
        return "network_replay_fitted" if setup.on_gpu else "network_run_fitted"
    return "operator" if case.test == "operators" else _MEASURES[case.test]


def _arguments(setup: Setup, cases: list[Case]) -> list[str]:
    arguments = [*dict.fromkeys(case.scene.argument for case in cases), f"--dtypes={cases[0].dtype}"]
    arguments.append(f"--device={0 if setup.on_gpu else 'cpu'}")
    widths = ",".join(dict.fromkeys(str(case.channels) for case in cases))
    arguments.append(f"--channels={widths}" if cases[0].channels else "--network")
    flags = {"backward": "--backward", "operators": "--operators=all"}
    arguments += {flags[case.test] for case in cases if case.test in flags}
    return [*arguments, f"--repeats={setup.repeats}"] if setup.repeats else arguments


def _outcome(row: dict[str, str]) -> Outcome:
    workspace, error, floor = (float(row[name] or 0) for name in ("workspace_bytes", "error", "floor_us"))
    return Outcome(float(row["us"]), row["timer"], workspace / 2**20, error, floor)


def _time_together(
    setup: Setup, cases: list[Case], path: str, timeout: float
) -> Iterator[tuple[Case, str, Outcome]]:
    tsv = setup.folder / "voxconv_bench.tsv"
    tsv.write_text("")
    complaint = _run(setup, [*_arguments(setup, cases), f"--tsv={tsv}", f"--paths={path}"], timeout)
    rows = read_tsv(tsv)
    for case in cases:
        wanted = [*case.scene.label, _measure_of(setup, case), str(case.channels or "")]
        found = [
            r for r in rows if [r[n] for n in ("scene", "voxel_size", "batch", "measure", "c_in")] == wanted
        ]
        for row in found:
            variant = "plan" if case.test == "network" else row["path"]
            yield replace(case, operator=row["piece"]), variant, _outcome(row)
        # An operator that fails leaves no row.
        if not found or (complaint and case.test == "operators"):
            yield case, path, Outcome(note=f"failed: {complaint:.300}")


def _can_run(setup: Setup, case: Case, path: str) -> bool:
    if path == "auto":
        return case.test != "training"
    return setup.on_gpu and case.test in _MEASURES and (path != "fma" or case.dtype == "f32")


def time_cases(setup: Setup, path: str, timeout: float) -> Iterator[tuple[Case, str, Outcome]]:
    """Gives each case that C can run on `path`, with the path that it took."""
    runs: dict[tuple[str, str], list[Case]] = {}
    for case in setup.cases:
        if _can_run(setup, case, path):
            runs.setdefault(("layer" if case.test in _MEASURES else case.test, case.dtype), []).append(case)
    for cases in runs.values():
        yield from _time_together(setup, cases, path, timeout)
