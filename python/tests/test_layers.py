"""The package's layering: that its check can fail, and the cycles which that check cannot see."""

import ast
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LINT = "from importlinter.cli import lint_imports_command as lint; lint(['--no-cache'])"


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(ROOT / "python/voxconv", tmp_path / "voxconv", ignore=lambda *_: ["__pycache__"])


def plant(package, file, line):
    with (package / file).open("a") as source:
        source.write(f"\ndef planted():\n    {line}\n")


@pytest.mark.parametrize(
    ("file", "line", "complaint"),
    [
        ("_core/sets.py", "from . import maps", None),
        ("_core/sets.py", "from ..minkowski import _key", "_core is not allowed to import voxconv.minkowski"),
        ("_export/_file.py", "from ..minkowski import _key", "_export is not allowed to import voxconv.mink"),
        (
            "minkowski/_key.py",
            "from .._export import _file",
            "minkowski is not allowed to import voxconv._ex",
        ),
        ("minkowski/_sparse_tensor.py", "from ._field import TensorField", "No import cycles BROKEN"),
        ("_core/ops/modes.py", "from .rows import gather", "No import cycles BROKEN"),
        ("unlisted.py", "pass", "voxconv.unlisted"),
    ],
)
def test_import_linter_sees_a_planted_import(package, file, line, complaint):
    pytest.importorskip("importlinter")
    shutil.copy(ROOT / "pyproject.toml", package.parent)
    plant(package, file, line)
    options = {"cwd": package.parent, "env": {**os.environ, "COLUMNS": "200", "NO_COLOR": "1"}}
    done = subprocess.run([sys.executable, "-c", LINT], capture_output=True, text=True, **options)
    assert done.returncode == bool(complaint), done.stdout + done.stderr
    assert (complaint or "0 broken") in done.stdout


def imports_of_own_packages(package):
    """The modules that use the `__init__.py` of a package that they are in, which imports them."""
    for file in package.rglob("*.py"):
        if not (file.parent / "__init__.py").exists():
            continue
        own = ".".join(file.parent.relative_to(package.parent).parts)
        for node in ast.walk(ast.parse(file.read_text())):
            used = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom):
                source = importlib.util.resolve_name("." * node.level + (node.module or ""), own)
                modules = {entry.stem for entry in package.parent.joinpath(*source.split(".")).glob("*")}
                used = [source for alias in node.names if alias.name not in modules]
            if any(f"{own}.".startswith(f"{name}.") for name in used):
                yield file.relative_to(package).as_posix()


@pytest.mark.parametrize("line", ["from .. import export", "import voxconv", "from . import Example"])
def test_no_module_imports_from_the_init_of_its_own_package(package, line):
    plant(package, "_export/_file.py", line)
    assert list(imports_of_own_packages(package)) == ["_export/_file.py"]
