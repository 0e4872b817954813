"""Our side from C, through voxconv_bench, which makes its own checks."""

import subprocess
from collections.abc import Iterator

from .cases import Case, SceneSpec, Setup
from .results import Outcome, read_tsv

_MEASURES = {"forward": "apply", "tf32": "apply", "fresh": "fresh", "backward": "training"}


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
    return _MEASURES.get(case.test) or ("network_replay_fitted" if setup.on_gpu else "network_run_fitted")


def _time_together(
    setup: Setup, cases: list[Case], path: str, timeout: float
) -> Iterator[tuple[Case, str, Outcome]]:
    tsv = setup.folder / "voxconv_bench.tsv"
    tsv.write_text("")
    arguments = [*dict.fromkeys(case.scene.argument for case in cases), f"--tsv={tsv}", f"--paths={path}"]
    arguments += [f"--device={0 if setup.on_gpu else 'cpu'}", f"--dtypes={setup.dtype(cases[0])}"]
    widths = ",".join(dict.fromkeys(str(case.channels) for case in cases))
    arguments.append(f"--channels={widths}" if cases[0].channels else "--network")
    if any(case.test == "backward" for case in cases):
        arguments.append("--backward")
    complaint = _run(setup, arguments, timeout)

    rows = {(r["scene"], r["voxel_size"], r["batch"], r["measure"], r["c_in"]): r for r in read_tsv(tsv)}
    for case in cases:
        row = rows.get((*case.scene.label, _measure_of(setup, case), str(case.channels or "")))
        if row is None:
            yield case, path, Outcome(note=f"failed: {complaint:.300}")
            continue
        workspace, error, floor = (float(row[name] or 0) for name in ("workspace_bytes", "error", "floor_us"))
        outcome = Outcome(float(row["us"]), row["timer"], workspace / 2**20, error, floor)
        yield case, row["path"] or "plan", outcome


def time_cases(setup: Setup, path: str, timeout: float) -> Iterator[tuple[Case, str, Outcome]]:
    """Gives each case that C can run on `path`, with the path that it took."""
    runs: dict[tuple[bool, str], list[Case]] = {}
    for case in setup.cases:
        if (case.test in _MEASURES and setup.on_gpu) or (path == "auto" and case.test != "training"):
            runs.setdefault((case.test == "network", setup.dtype(case)), []).append(case)
    for cases in runs.values():
        yield from _time_together(setup, cases, path, timeout)
