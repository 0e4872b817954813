"""Runs the tool in a process of its own, which ends when its caller does."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any

Report = dict[str, Any]


def run_tool(arguments: Sequence[str], environment: Mapping[str, str] | None = None) -> Report:
    """The tool's report, with its "warnings". Raises RuntimeError if it died, so that Dask tries again."""
    theirs, ours = os.pipe()
    try:
        done = subprocess.run(
            [sys.executable, "-m", __name__, "--json", *arguments],
            stdin=theirs,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env={**os.environ, **(environment or {})},
        )
    finally:
        os.close(ours)
        os.close(theirs)
    if done.returncode < 0 or not done.stdout:
        raise RuntimeError(f"the tool ended with status {done.returncode}: {done.stderr.strip()}")
    return {
        **json.loads(done.stdout),
        "warnings": [line for line in done.stderr.splitlines() if ": warning: " in line],
    }


def _end_with_caller() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    from ..__main__ import main

    threading.Thread(target=_end_with_caller, daemon=True).start()
    sys.exit(main())
