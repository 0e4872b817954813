#!/usr/bin/env bash
# Lets a virtual environment import another interpreter's PyTorch and NumPy. Fails if that has none.
# Usage: lend-torch.sh PYTHON VENV
set -euo pipefail
python=${1:?usage: $0 PYTHON VENV}
venv=${2:?usage: $0 PYTHON VENV}

# --system-site-packages would not do: it skips a lender that is itself a virtual environment.
folders=$("$python" -c 'import importlib.util, pathlib, sys
specs = [importlib.util.find_spec(name) for name in ("torch", "numpy")]
if not all(spec and spec.origin for spec in specs):
    sys.exit(1)
homes = [str(pathlib.Path(spec.origin).parents[1]) for spec in specs]
print(*dict.fromkeys(homes + [path for path in sys.path if path.endswith("-packages")]), sep="\n")')
echo "$folders" >"$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/lent-torch.pth"
