#!/usr/bin/env bash
# Cross-compiles the CPU build for aarch64 in build-aarch64/, and runs its quick tests and the tool under qemu.
# Debian's arm64 libraries are unpacked there, so the system gets no second architecture.
# Usage: check-aarch64.sh [JOBS]
set -euo pipefail
cd "$(dirname "$0")/.."
build=$PWD/build-aarch64
root=$build/root
libraries=$root/usr/lib/aarch64-linux-gnu:$root/lib/aarch64-linux-gnu

fetch_libraries() {
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)"
        -o "Dir::State::Lists=$build/apt/lists" -o "Dir::Cache=$build/apt" -o Dir::State::status=/dev/null)
    mkdir -p "$build/apt/lists/partial"
    cd "$build/apt"
    "${apt[@]}" update || echo "apt-get update failed; trying the package lists at hand." >&2
    "${apt[@]}" download libjansson-dev libjansson4 libpng-dev libpng16-16 zlib1g liblzf-dev liblzf1 check libsubunit-dev
    for package in *.deb; do dpkg-deb --extract "$package" unpacked; done
    mv unpacked "$root"
}
[[ -d $root ]] || (fetch_libraries)

cmake --preset cpu -B "$build" --log-level=WARNING -DVOXCONV_WERROR=ON -DVOXCONV_LASZIP_LIBRARY=OFF \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc \
    "-DCMAKE_FIND_ROOT_PATH=$root" -DCMAKE_FIND_ROOT_PATH_MODE_{LIBRARY,INCLUDE}=ONLY \
    "-DCMAKE_EXE_LINKER_FLAGS=-Wl,-rpath-link,$libraries"
MAKEFLAGS=--no-print-directory cmake --build "$build" --parallel "${1:-2}"

emulate() { qemu-aarch64 -L /usr/aarch64-linux-gnu -E "LD_LIBRARY_PATH=$libraries" "$@"; }

# The cross toolchain's C library has no iconv modules, which UTF-16 needs.
emulate "$build/tests/voxconv_tests" --backend cpu --exclude io/limits --exclude io/text.utf16 --exclude io/real_clouds \
    alloc/ core/ coords/ io/ kernels/every_kernel kernels/half net/detectors net/networks net/sensors ops/conv ops/recorded \
    reference/ table/edges table/gradients
emulate "$build/voxconv" inspect examples/street_segmenter.safetensors
