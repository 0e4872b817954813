#!/usr/bin/env bash
# Makes a conda prefix of conda-forge's packages, with pip's requirements on top. Silent if it is up to date.
# Usage: make-prefix.sh FOLDER REQUIREMENTS PACKAGE...
set -euo pipefail
prefix=$(realpath -m "${1:?usage: $0 FOLDER REQUIREMENTS PACKAGE...}") requirements=$2
shift 2

list=$(echo "$@" | cat - "$requirements")
[[ $(cat "$prefix/made-from" 2>/dev/null) != "$list" ]] || exit 0
if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "This needs packages from conda-forge. Install micromamba, mamba or conda." >&2
    exit 1
fi
echo "Installing $requirements and conda-forge's $* into $prefix"
if [[ -d $prefix/conda-meta ]]; then rm -rf "$prefix"; fi
"$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >/dev/null
PIP_ROOT_USER_ACTION=ignore "$prefix/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
    --requirement "$requirements"
echo "$list" >"$prefix/made-from"
