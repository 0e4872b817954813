"""Gives scikit-build-core the package's version: the C header's, and the backend, as in 0.1.0+cu13."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent


def header_version() -> str:
    header = (ROOT / "include/voxconv/status.h").read_text()
    return ".".join(re.findall(r"^#define VXC_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", header, re.MULTILINE))


def backend_label() -> str:
    """Empty if there is no working nvcc to ask; CMake then reports why."""
    if os.environ.get("VOXCONV_CUDA", "ON").upper() in ("OFF", "0", "NO", "FALSE"):
        return "+cpu"
    homes = [f"{os.environ[name]}/bin/nvcc" for name in ("CUDA_HOME", "CUDA_PATH") if name in os.environ]
    for candidate in (os.environ.get("CUDACXX", ""), *homes, "nvcc", "/usr/local/cuda/bin/nvcc"):
        if nvcc := shutil.which(candidate):
            banner = subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout
            release = re.search(r"release (\d+)", banner)
            return f"+cu{release[1]}" if release else ""
    return ""


class Provider:
    def build_state(self, build_state: str) -> None:
        # An sdist serves every backend, and pip refuses a wheel whose version is not its sdist's.
        self.labelled = build_state != "sdist" and not (ROOT / "PKG-INFO").exists()

    def dynamic_metadata(self, settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, str]:
        return {"version": header_version() + (backend_label() if self.labelled else "")}
