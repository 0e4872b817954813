"""Runs a script as two ranks, which fail if a thread of Gloo's outlives destroy_process_group().

Such a thread aborts the process if it drops a tensor while Python exits, which is too rare to test for.
"""

import runpy
import sys
import time
from contextlib import suppress
from pathlib import Path

import torch
from torch import distributed

# Goes between the interpreter and the script.
TORCHRUN = (
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--standalone",
    "--local-addr=127.0.0.1",
    __file__,
)


def gloo_workers():
    names = []
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # It has just ended.
            names.append((thread / "comm").read_text())
    return names.count("pt_gloo_runloop\n")  # as PyTorch 2.11 names them


def main():
    destroy, workers = distributed.destroy_process_group, []

    def count_and_destroy():
        workers.append(gloo_workers())
        destroy()

    distributed.destroy_process_group = count_and_destroy
    del sys.argv[0]
    sys.path[0] = str(Path(sys.argv[0]).resolve().parent)  # as for any script
    runpy.run_path(sys.argv[0], run_name="__main__")
    # Older versions leave the threads unnamed.
    assert any(workers) or torch.__version__ < "2.11", "the script destroyed no group that had workers"
    deadline = time.monotonic() + 10
    while gloo_workers():  # A joined thread is listed for a moment longer.
        assert time.monotonic() < deadline, "something still holds a process group"
        time.sleep(0.01)


if __name__ == "__main__":
    main()
