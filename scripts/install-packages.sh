#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that a job needs and the machine lacks. Silent if none is missing.
set -euo pipefail

# "package:command" is also satisfied by that command, however it was installed.
case ${1:-} in
build) wanted=(build-essential cmake:cmake pkg-config:pkg-config libjansson-dev libpng-dev liblzf-dev check) ;;
lint) wanted=(clang-format:clang-format clang-tidy:clang-tidy shellcheck:shellcheck libomp-dev libdlpack-dev) ;;
fuzz) wanted=(clang:clang libclang-rt-dev libomp-dev llvm:llvm-symbolizer) ;;
package) wanted=(dpkg-dev:dpkg-shlibdeps file:file) ;;
python) wanted=(python3-venv python3-dev) ;;
aarch64) wanted=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user:qemu-aarch64) ;;
laszip) wanted=(liblaszip8) ;;
*)
    echo "usage: $0 build|lint|fuzz|package|python|aarch64|laszip" >&2
    exit 2
    ;;
esac

has_package() {
    [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

missing=()
for entry in "${wanted[@]}"; do
    if [[ $entry == *:* ]] && command -v "${entry#*:}" >/dev/null; then continue; fi
    has_package "${entry%:*}" || missing+=("${entry%:*}")
done
((${#missing[@]})) || exit 0

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu, so nothing is installed for you."
    echo "If the next step fails, install your system's equivalents of: ${missing[*]}"
    exit 0
fi

as_root=()
if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
        echo "Packages are missing, and there is no sudo. As root, run: apt-get install ${missing[*]}" >&2
        exit 1
    fi
    as_root=(sudo)
fi

echo "Installing missing system packages with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
# One unreachable source fails the update, though the others may hold all that we need.
"${as_root[@]}" apt-get update -qq || echo "apt-get update failed; trying the package lists at hand." >&2
if ! "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=120 "${missing[@]}"; then
    echo "Could not install: ${missing[*]}. Install them, then run this command again." >&2
    exit 1
fi
