"""`python -m voxconv` is the tool. See docs/tool.md."""

import os
import signal
import sys

from . import _native


def main() -> int:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python would see it only after the run.
    return _native.run_tool(tuple(map(os.fsencode, sys.argv)))


if __name__ == "__main__":
    sys.exit(main())
