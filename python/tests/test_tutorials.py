"""Follows each page of docs/tutorials in an empty folder, with this build installed.

A block with a title is saved under that name, and a block of `sh` is run. A block of `text` is what the
commands before it print, with "..." for what varies.
"""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from programs import program

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    prefix, checkout = tmp_path_factory.mktemp("prefix"), tmp_path_factory.mktemp("checkout")
    subprocess.run(
        ["cmake", "--install", program(""), "--component", "Unspecified", "--prefix", prefix], check=True
    )
    (checkout / "build").symlink_to(program(""))
    (checkout / "examples").symlink_to(ROOT / "examples")
    libraries = next(prefix.rglob("pkgconfig")).parent
    paths = {
        "PATH": f"{prefix}/bin:{Path(sys.executable).parent}",
        "PKG_CONFIG_PATH": libraries / "pkgconfig",
        "LD_LIBRARY_PATH": libraries,
        "PYTHONPATH": program("python"),
    }
    extended = {name: f"{path}:{os.environ.get(name, '')}".rstrip(":") for name, path in paths.items()}
    return {**os.environ, **extended, "CHECKOUT": str(checkout)}


@pytest.mark.parametrize("page", ["first-layer", "train-and-ship", "detector"])
def test_a_tutorial_does_what_it_shows(environment, tmp_path, page):
    printed, compared = "", 0
    for language, name, body in BLOCK.findall((ROOT / f"docs/tutorials/{page}.md").read_text()):
        if name:
            (tmp_path / name).write_text(body)
        elif language == "sh":
            printed = subprocess.check_output(
                ["bash", "-euc", body], cwd=tmp_path, env=environment, text=True
            )
        else:
            assert language == "text", "a block that nothing runs"
            assert doctest.OutputChecker().check_output(body, printed, doctest.ELLIPSIS), printed
            compared += 1
    assert compared
