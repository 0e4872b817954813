#!/usr/bin/env bash
# Installs the package by each ROUTE into a new virtual environment outside the checkout, and tries it there.
# Usage: check-package.sh PYTHON ROUTE...
#   PYTHON  an interpreter with PyTorch, which the environments borrow, and for the sdist route `build`
#   wheel   a wheel built from the checkout
#   sdist   an sdist built from the checkout
#   git     pip install git+file://..., which sees only what is committed
#   *.whl   a wheel that is already built
# The build reads VOXCONV_CUDA and VOXCONV_CUDA_ARCHS from the environment.
set -euo pipefail
if (($# < 2)); then
    echo "usage: $0 PYTHON wheel|sdist|git|FILE.whl..." >&2
    exit 2
fi
python=$("$1" -c 'import sys; print(sys.executable)')
root=$(realpath "$(dirname "$0")/..")
start=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1

for route in "${@:2}"; do
    case $route in
    wheel) "$python" -m pip wheel --no-deps --wheel-dir dist "$root" && source=$(echo dist/*.whl) ;;
    sdist) "$python" -m build -qq --sdist --outdir dist "$root" && source=$(echo dist/*.tar.gz) ;;
    git) source=git+file://$root ;;
    *.whl) source=$(cd "$start" && realpath -e "$route") && route=$(basename "$route" .whl) ;;
    *) echo "$route is not wheel, sdist, git or a wheel's file" >&2 && false ;;
    esac || exit
    "$python" -m venv --without-pip "$route"
    "$root/scripts/lend-torch.sh" "$python" "$route"
    "$route/bin/python" -m pip install --no-cache-dir --ignore-installed --no-deps "$source"
    echo -n "$route: "
    "$route/bin/python" -I "$root/scripts/try_installed.py"
done
