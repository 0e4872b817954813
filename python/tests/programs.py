"""The C programs of the CMake build folder that VOXCONV_BUILD names."""

import os
import subprocess
from pathlib import Path

import pytest


def program(name):
    if not os.environ.get("VOXCONV_BUILD"):
        pytest.skip("VOXCONV_BUILD is not set")
    return Path(os.environ["VOXCONV_BUILD"], name).resolve()


def run(*command):
    """Its standard output. It must succeed."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout
