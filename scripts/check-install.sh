#!/usr/bin/env bash
# Installs a finished build outside the checkout, and uses it as a C programmer would: through pkg-config and
# find_package, and from its packages. Then builds the same program with add_subdirectory and FetchContent.
# Usage: check-install.sh BUILD_FOLDER [JOBS]
set -euo pipefail
build=$(realpath "${1:?usage: $0 BUILD_FOLDER [JOBS]}")
jobs=${2:-2}
root=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp -r "$root/tests/standalone/consumer" "$root/examples/street_segmenter.safetensors" .
unset LD_LIBRARY_PATH MAKEFLAGS

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}
quietly() { "$@" >log 2>&1 || fail "failed: $*"$'\n'"$(tail -n 40 log)"; }
setting() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"; }
dynamic() { readelf --dynamic "$2" | sed -n "s/.*($1).*\[\(.*\)\]/\1/p"; }
listing() { (cd "$1" && find . ! -type d | sort); }

backend=cpu
toolkit=$(setting VOXCONV_CUDA_COMPILER_IN_USE)
if [[ $(setting VOXCONV_CUDA) == ON && $toolkit =~ ^CUDA\ ([0-9]+) ]]; then backend=cu${BASH_REMATCH[1]}; fi
version=$(setting CMAKE_PROJECT_VERSION)+$backend

# The program must compute on the CPU, and on a GPU either compute or get a plain status.
try_program() {
    local output gpu='3 7 6 13|VXC_ERR_NO_DEVICE: .+'
    if [[ $backend != cpu && ${VOXCONV_REQUIRE_GPU:-} == 1 ]]; then
        gpu='3 7 6 13'
    elif [[ $backend != cpu && $(/sbin/ldconfig -p) != *libcuda.so.1* ]]; then
        gpu='VXC_ERR_NO_DEVICE: .*no NVIDIA driver.*'
    fi
    output=$("$1" street_segmenter.safetensors 2>&1) || fail "$1 failed: $output"
    [[ $output =~ ^"$version"$'\n''cpu: 3 7 6 13'$'\n''gpu: '($gpu)$ ]] || fail "$1 printed: $output"
}

try_programs() {
    try_program "$1/shared"
    try_program "$1/static"
    [[ $(dynamic NEEDED "$1/shared") == *libvoxconv.so.0* ]] || fail "$1/shared does not load libvoxconv.so.0"
    [[ $(dynamic NEEDED "$1/static") != *voxconv* ]] || fail "$1/static loads a shared voxconv"
    echo "$1: ok"
}

# The tool must find the libraries of its own prefix.
try_tool() {
    quietly "$1/bin/voxconv" info
    [[ $(ldd "$1/bin/voxconv" | grep -c "libvoxconv.* => $scratch/$1/") == 2 ]] || fail "$1: wrong libraries"
}

check_libraries() {
    local name file
    for name in voxconv voxconv_runtime voxconv_fields; do
        file=$libraries/lib$name.so
        [[ $(dynamic SONAME "$file") == "lib$name.so.0" ]] || fail "$file has the wrong SONAME"
        [[ $(dynamic NEEDED "$file") != *libcu* ]] || fail "$file cannot load without CUDA"
        nm --dynamic --defined-only --format=just-symbols "$file" >>exported
    done
    if grep -v '^vxc_' exported; then fail "the symbols above are exported"; fi
    grep -rhoP '^VXC_API [^(]*\b\Kvxc_\w+(?=\()' prefix/include | sort >declared
    grep -v '^vxc_private_' exported | sort | diff declared - || fail "the exports are not the headers' functions"

    for file in "$libraries"/*.so prefix/bin/voxconv; do
        [[ $(dynamic RUNPATH "$file") != *"$build"* ]] || fail "$file searches the build folder"
    done
    if grep -rIlF -e "$root" -e "$build" -e "$scratch" prefix; then fail "the files above cannot be moved"; fi
    if [[ -f $(setting VOXCONV_LZF_SOURCE) ]]; then
        grep -q Lehmann prefix/share/doc/voxconv/liblzf.txt || fail "liblzf's notice is missing"
    fi
    if [[ -f $(setting VOXCONV_LASZIP_LIBRARY) ]]; then
        [[ -f $libraries/voxconv/liblaszip.so.8 && -s prefix/share/doc/voxconv/laszip.txt ]] || fail "LASzip is missing"
    fi
    try_tool prefix
    echo "libraries: ok, $(wc -l <declared) functions"
}

with_c_alone() { env -i PATH="$scratch/c-alone" PKG_CONFIG_PATH="$libraries/pkgconfig" "$@"; }

use_installed() {
    local tool flags compile=(cc -std=c11 -Wall -Wextra -Wpedantic -Werror consumer/app.c)
    mkdir c-alone pkg-config
    for tool in cc as ld make cmake pkg-config uname; do ln -s "$(command -v "$tool")" c-alone/; done

    with_c_alone pkg-config --exact-version="${version%+*}" voxconv || fail "voxconv.pc has another version"
    read -ra flags < <(with_c_alone pkg-config --cflags --libs voxconv_runtime voxconv_fields)
    quietly with_c_alone "${compile[@]}" "${flags[@]}" "-Wl,-rpath,$libraries" -o pkg-config/shared
    read -ra flags < <(with_c_alone pkg-config --cflags --libs --static voxconv_runtime voxconv_fields |
        sed -E 's/-l(voxconv\w*)/-l:lib\1.a/g')
    quietly with_c_alone "${compile[@]}" "${flags[@]}" -o pkg-config/static
    try_programs pkg-config

    quietly with_c_alone cmake -S consumer -B find_package -DROUTE=find_package "-DCMAKE_PREFIX_PATH=$PWD/prefix"
    grep -q "^voxconv_DIR:PATH=$libraries/" find_package/CMakeCache.txt || fail "found another voxconv"
    if grep -E 'CXX|CUDA' find_package/CMakeCache.txt; then fail "find_package looked for more than C"; fi
    quietly with_c_alone cmake --build find_package
    try_programs find_package
}

check_packages() {
    local depends package
    quietly cpack --config "$build/CPackConfig.cmake" -B packages
    mkdir tarball
    tar -xf packages/"voxconv-$version"-*.tar.gz -C tarball --strip-components=1
    diff <(listing prefix) <(listing tarball) || fail "the tarball differs from the installation"
    try_tool tarball
    echo "tarball: ok"

    if ! command -v dpkg-deb >/dev/null; then
        echo "deb: skipped, since this is not Debian or Ubuntu"
        return
    fi
    dpkg-deb --raw-extract packages/"voxconv_$version"_*.deb deb
    diff <(listing prefix) <(listing deb/usr) || fail "the .deb differs from the installation"
    try_tool deb/usr
    depends=$(sed -n 's/^Depends://p' deb/DEBIAN/control)
    for package in libc6 libgomp libjansson libpng; do
        [[ $depends == *" $package"* ]] || fail "the .deb does not depend on $package:$depends"
    done
    [[ ! $depends =~ cuda|cublas|nvidia|voxconv ]] || fail "the .deb depends on too much:$depends"
    echo "deb: ok, depends on$depends"
}

# embed ROUTE SOURCE. CUDA files take minutes, so a launcher copies their objects from the finished build. All
# else is compiled, unoptimised, and linked by the parent project.
embed() {
    local name options=("-DCMAKE_CUDA_HOST_COMPILER=$(setting VOXCONV_CUDA_HOST_COMPILER_IN_USE)")
    for name in VOXCONV_CUDA VOXCONV_CUDA_ARCHS VOXCONV_CUDA_PTX CMAKE_CUDA_COMPILER; do
        options+=("-D$name=$(setting "$name")")
    done
    cat >copy-object <<'END'
#!/bin/sh
while [ "$1" != -o ]; do shift; done
exec cp "$FINISHED_BUILD/CMakeFiles/${2#*CMakeFiles/}" "$2"
END
    chmod +x copy-object
    quietly cmake -S consumer -B "$1" "-DROUTE=$1" "-DSOURCE=$2" "${options[@]}" \
        "-DCMAKE_CUDA_COMPILER_LAUNCHER=$scratch/copy-object"
    FINISHED_BUILD=$build quietly cmake --build "$1" --parallel "$jobs"
    try_programs "$1"
    quietly cmake --install "$1" --prefix "$1/installed"
    [[ ! -e $1/installed ]] || fail "$1 adds to the parent's installation"
}

# With a component named, the build folder's install_manifest.txt stays as it is.
quietly cmake --install "$build" --component Unspecified --prefix "$scratch/before-the-move"
mv before-the-move prefix
libraries=$scratch/prefix/$(setting CMAKE_INSTALL_LIBDIR)
check_libraries
use_installed
check_packages
embed add_subdirectory "$root"
tar -cf library.tar -C "$root" CMakeLists.txt cmake include src
embed FetchContent "$scratch/library.tar"
