#!/usr/bin/env bash
# Builds self-contained manylinux wheels into wheelhouse/. The compilers, an old glibc, the CUDA toolkits and the
# libraries all come from conda-forge, into build-wheels/, so nothing of this system gets into a wheel.
# Usage: build-wheels.sh cpu|cu12|cu13...
set -euo pipefail
cd "$(dirname "$0")/.."
declare -A toolkits=([cpu]='' [cu12]=12.9 [cu13]=13.0)
glibc=2.28
gcc=12 # From 13 on, <iostream> needs a newer libstdc++ than manylinux has.
machine=$(uname -m)
platform=linux-${machine/x86_/}

for backend in "${@:-none}"; do
    [[ -v toolkits[$backend] ]] || { echo "usage: $0 cpu|cu12|cu13..." >&2 && exit 2; }
done
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1

make_prefix() {
    local packages=("gcc_impl_$platform=$gcc" "gxx_impl_$platform=$gcc" "sysroot_$platform=$glibc"
        python=3.10 pip cmake ninja jansson liblzf laszip)
    if [[ $cuda ]]; then packages+=("cuda-version=$cuda" cuda-nvcc-impl cuda-cudart-static libcublas-dev); fi
    scripts/make-prefix.sh "$prefix" scripts/requirements-wheels.txt "${packages[@]}"
    if [[ $prefix/made-from -nt $folder/build/CMakeCache.txt ]]; then rm -rf "$folder/build"; fi
}

package_folder() { sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$prefix/conda-meta/$1"-[0-9]*.json; }

# notice NAME PACKAGE SOURCE [LICENCE...]: by default, the licences that the conda package carries.
notice() {
    local package licences=("${@:4}")
    package=$(package_folder "$2")
    ((${#licences[@]})) || licences=("$package/info/licenses")
    {
        printf "%s, from conda-forge's %s. See %s\n\n" "$1" "${package##*/}" "$3"
        find "${licences[@]}" -type f -exec cat {} +
    } >"$notices/${1,,}.txt"
}

write_notices() {
    mkdir "$notices"
    notice Jansson jansson https://github.com/akheron/jansson
    notice liblzf liblzf http://software.schmorp.de/pkg/liblzf.html
    notice LASzip laszip https://github.com/LASzip/LASzip
    notice libgomp libgomp https://gcc.gnu.org/releases.html "$prefix"/share/licenses/gcc-libs/*.gomp_copy \
        "$(package_folder "ld_impl_$platform")/info/licenses/COPYING3" # GCC's own packages lack the GPL's text.
    [[ $cuda ]] || return 0
    notice cudart cuda-cudart-static https://developer.nvidia.com/cuda-toolkit
    notice CCCL cuda-cccl_"$platform" https://github.com/NVIDIA/cccl
}

compile() {
    local tools=$prefix/bin/$machine-conda-linux-gnu
    if [[ $cuda ]]; then
        export VOXCONV_CUDA=ON CUDACXX=$prefix/bin/nvcc CUDAHOSTCXX=$tools-g++
    else
        export VOXCONV_CUDA=OFF
    fi
    CC=$tools-gcc python -m pip wheel --no-deps --no-build-isolation --wheel-dir "$stage/plain" . \
        "-Cbuild-dir=$folder/build" "-Ccmake.define.CMAKE_PREFIX_PATH=$prefix" \
        "-Ccmake.define.VOXCONV_LASZIP_LIBRARY=$prefix/lib/liblaszip.so.8" \
        "-Ccmake.define.VOXCONV_LASZIP_NOTICE=$notices/laszip.txt" \
        -Ccmake.define.VOXCONV_CUBLAS_FOLDER=/usr/local/cuda/lib64
}

# auditwheel gives the libraries names of their own. libgomp keeps its name, so that voxconv and PyTorch share
# whichever is loaded first, and with it one pool of threads.
bundle() {
    LD_LIBRARY_PATH=$prefix/lib auditwheel repair --plat "manylinux_${glibc/./_}_$machine" --only-plat \
        --exclude libgomp.so.1 --wheel-dir "$stage/repaired" "$stage"/plain/*.whl 2>"$stage/log" ||
        { cat "$stage/log" >&2 && exit 1; }
    python -m wheel unpack --dest "$stage/unpacked" "$stage"/repaired/*.whl >/dev/null
    local tree=("$stage"/unpacked/*)
    "$machine-conda-linux-gnu-strip" --strip-debug -o "${tree[0]}/voxconv.libs/libgomp.so.1" "$prefix/lib/libgomp.so.1"
    cp "$notices"/* "${tree[0]}"/*.dist-info/licenses/
    mkdir -p wheelhouse
    python -m wheel pack --dest-dir wheelhouse "${tree[0]}"
}

for backend in "$@"; do
    cuda=${toolkits[$backend]} folder=$PWD/build-wheels/$backend
    prefix=$folder/prefix stage=$folder/stage notices=$folder/stage/notices
    make_prefix
    rm -rf "$stage"
    mkdir "$stage"
    write_notices
    (
        PATH=$prefix/bin:$PATH
        compile
        bundle
    )
done
