"""Runs `voxconv run MODEL FOLDER -o OUT` in parts, on a Dask cluster.

Any other option goes to the tool. Run the same command again to resume.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ._cluster import local_cluster, run_part
from ._part import Report, run_tool

_PARTS_FOR_A_WORKER = 6  # Each part reads every header, and its files share the reading of their borders.


def _say(text: str) -> None:
    print(f"voxconv: {text}", file=sys.stderr, flush=True)


def _parse(arguments: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser("python -m voxconv.survey", description=__doc__, allow_abbrev=False)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path, help="of LAS or LAZ files")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a folder")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--workers", type=int, help="on this machine; by default one for each GPU, or for each 8 cores"
    )
    where.add_argument("--scheduler", help="the address of a Dask scheduler whose workers see the same paths")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument("--json", action="store_true", help="print one JSON object on stdout")
    if any(word.startswith("-") and word not in ("-h", "--help") for word in arguments[:2]):
        parser.error("the model and the folder come first")
    options, others = parser.parse_known_args(arguments)
    if options.workers is not None and options.workers < 1:
        parser.error("--workers must be 1 or more")
    if any(word.split("=")[0] == "--part" for word in others):
        parser.error("this command chooses the parts; leave out --part")
    return options, others


@contextmanager
def _connect(options: argparse.Namespace) -> Iterator[Any]:
    os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "critical")  # The parts' reports say what failed.
    from distributed import Client

    if options.scheduler:
        with Client(options.scheduler) as client:
            yield client
    else:
        with local_cluster(options.workers, options.device) as cluster, Client(cluster) as client:
            yield client


def _device_of(report: Report) -> str:
    """A worker whose GPU is unusable takes the CPU, which must not go unseen."""
    if "device_name" not in report:
        return ""
    reason = report["no_gpu_reason"]
    return f", this one on {report['device_name']}" + (f" ({reason})" if reason else "")


def _run_parts(client: Any, command: list[str], files: int) -> Iterator[Report]:
    from distributed import as_completed

    client.wait_for_workers(1)
    parts = min(files, _PARTS_FOR_A_WORKER * sum(client.nthreads().values()))
    commands = [[*command, "--part", f"{part + 1}/{parts}"] for part in range(parts)]
    for done, future in enumerate(as_completed(client.map(run_part, commands, pure=False, retries=2)), 1):
        try:
            report = future.result()
        except Exception as error:  # Whatever ended a worker, the other parts go on.
            report = {"error": f"a part did not run: {error}", "exit_code": 1}
        for failed in [file for file in report.get("files", ()) if "error" in file] or [report] * (
            "error" in report
        ):
            _say(f"{failed['input']}: {failed['error']}" if "input" in failed else failed["error"])
        for warning in report.get("warnings", ()):
            print(warning, file=sys.stderr)
        _say(f"{done} of {parts} parts have ended{_device_of(report)}")
        yield report


def _run(options: argparse.Namespace, others: list[str]) -> Report:
    model, folder, output = (
        os.fspath(path.absolute()) for path in (options.model, options.folder, options.output)
    )
    command = ["run", model, folder, "-o", f"{output}/", "--device", options.device, *others]
    plan = run_tool([*command, "--dry-run"])
    if "error" in plan:
        _say(plan["error"])
    if "error" in plan or "--dry-run" in others or not plan["pending"]:
        return plan
    # Each part would otherwise read the whole survey for --origin mean.
    command.append(f"--origin={','.join(map(repr, plan['origin']))}")
    with _connect(options) as client:
        reports = list(_run_parts(client, command, len(plan["files"])))
    files = sorted(
        (file for report in reports for file in report.get("files", ())), key=lambda file: file["input"]
    )
    failure = next(({key: r[key] for key in ("error", "exit_code")} for r in reports if "error" in r), {})
    return {
        "files": files,
        "failed": len(plan["files"]) - sum("error" not in file for file in files),
        **failure,
    }


def main(arguments: Sequence[str]) -> int:
    options, others = _parse(arguments)
    try:
        report = _run(options, others)
    except ModuleNotFoundError as error:
        report = {"error": f"{error}; install Dask with: pip install 'voxconv[survey]'", "exit_code": 2}
        _say(report["error"])
    except (OSError, RuntimeError) as error:
        report = {"error": str(error), "exit_code": 1}
        _say(report["error"])
    except KeyboardInterrupt:
        _say("interrupted; run the same command again to resume")
        return 130
    report.pop("warnings", None)
    if options.json:
        print(json.dumps(report, indent=2))
    elif "files" in report:
        finished = sum("output" in file for file in report["files"])
        total = max(finished + report["failed"], len(report["files"]))
        print(f"{options.output}: {finished} of {total} files are finished")
    return report.get("exit_code", 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
