#!/usr/bin/env bash
# Makes or updates the virtual environment of the tests and linters. Silent if it is up to date.
# Usage: [PYTHON=interpreter] make-venv.sh FOLDER tools|torch|docs
#   tools  the linters and pytest
#   torch  PyTorch and NumPy too: the interpreter's own if it has them
#   docs   the tools, and what builds the manual's site
# Without PYTHON, an environment keeps its interpreter, and a new one takes python3.
set -euo pipefail
scripts=$(dirname "$0")
if (($# != 2)) || [[ ! $2 =~ ^(tools|torch|docs)$ ]]; then
    echo "usage: [PYTHON=interpreter] $0 FOLDER tools|torch|docs" >&2
    exit 2
fi
venv=$1

previous=$(cat "$venv/interpreter" 2>/dev/null || true)
[[ -x $previous ]] || previous=
wanted=${PYTHON:-${previous:-python3}}
[[ $wanted != python3 ]] || command -v python3 >/dev/null || "$scripts/install-packages.sh" python
if ! python=$("$wanted" -c 'import sys; print(sys.executable); sys.exit(sys.version_info < (3, 10))'); then
    echo "$wanted is not Python 3.10 or later. Name one that is, as in PYTHON=python3.12." >&2
    exit 1
fi

if [[ $python != "$previous" ]]; then
    "$python" -c 'import ensurepip, os, sys, sysconfig
sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' 2>/dev/null ||
        "$scripts/install-packages.sh" python
    if [[ -f $venv/pyvenv.cfg ]]; then rm -rf "$venv"; fi
    "$python" -m venv "$venv"
    echo "$python" >"$venv/interpreter"
fi

# The environment keeps a copy of each list that it satisfies.
satisfied() { cmp -s "$scripts/requirements-$1.txt" "$venv/requirements-$1.txt"; }
record() { cp "$scripts/requirements-$1.txt" "$venv/"; }
install() {
    echo "Installing $scripts/requirements-$1.txt into $venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
        --requirement "$scripts/requirements-$1.txt"
}

if ! satisfied tools; then
    install tools
    record tools
fi
if [[ $2 == torch ]] && ! satisfied torch; then
    "$scripts/lend-torch.sh" "$python" "$venv" || install torch
    record torch
fi
if [[ $2 == docs ]] && ! satisfied docs; then
    install docs
    record docs
fi
