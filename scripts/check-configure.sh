#!/usr/bin/env bash
# Walks into each trap of the build, and expects it to work or to stop with the remedy. It only configures.
# Other compilers and toolkits are scripts around the installed ones. Without nvcc, the CUDA cases are skipped.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
nvcc=$(PATH=${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin command -v "${CUDACXX:-nvcc}" || true)
unset CUDACXX CUDA_HOME CUDA_PATH CMAKE_GENERATOR MAKEFLAGS PRESET BUILD ARCHS

mkdir source
cp -r "$root"/{CMakeLists.txt,CMakePresets.json,Makefile,cmake,include,scripts,src} source
library_only=(-DVOXCONV_BUILD_TESTS=OFF -DVOXCONV_BUILD_TOOLS=OFF -DVOXCONV_BUILD_RUNTIME=OFF
    -DVOXCONV_BUILD_FIELDS=OFF)
configure() { cmake -S source -B "$@" "${library_only[@]}"; }
make_configure() { make -C source configure "BUILD=$scratch/$1" "CMAKE_ARGS=${library_only[*]}" "${@:2}"; }

passed=0
failed=0

# expect works|stops PATTERN COMMAND...: the output, on one line, must match the extended regular expression.
expect() {
    local wanted=$1 pattern=$2 outcome=works
    "${@:3}" >log 2>&1 || outcome=stops
    if [[ $outcome == "$wanted" && $(tr -s ' \n' ' ' <log) =~ $pattern ]]; then
        passed=$((passed + 1))
    else
        echo "FAILED at line ${BASH_LINENO[0]}: '${*:3}' $outcome. Expected: $wanted, with '$pattern'" >&2
        tail -n 25 log >&2
        failed=$((failed + 1))
    fi
}

# script FILE LINE...
script() {
    mkdir -p "$(dirname "$1")"
    printf '%s\n' '#!/bin/sh' "${@:2}" >"$1"
    chmod +x "$1"
}

check_folders() {
    local remedy="Remove the folder.* rm -r $scratch/cpu"
    expect stops 'overwrite the Makefile.*cmake -B build' configure source
    rm -r source/CMakeCache.txt source/CMakeFiles
    expect works 'CPU only' configure cpu --preset cpu

    script other-cc "exec ${CC:-cc} \"\$@\""
    CC=$scratch/other-cc expect stops "C compiler .*other-cc.*$remedy" configure cpu
    expect stops "C compiler .*other-cc.*$remedy" configure cpu "-DCMAKE_C_COMPILER=$scratch/other-cc"
    expect stops "preset cpu.*preset sanitize.*$remedy" configure cpu --preset sanitize
    expect stops 'Either remove the CMakeCache.txt' configure cpu -G Ninja

    # Neither those refusals nor another name for the compiler may change the folder's settings.
    ln -s "$(command -v "${CC:-cc}")" same-cc
    expect works 'CPU only' configure cpu "-DCMAKE_C_COMPILER=$scratch/same-cc"
    expect stops '^$' grep -r fsanitize cpu/compile_commands.json

    mv source moved
    expect stops "sources in $scratch/source. Remove the folder" make -C moved configure "BUILD=$scratch/cpu"
    mv moved source
}

check_missing_toolkits() {
    local or_cpu='or pass -DVOXCONV_CUDA=OFF'
    script old/bin/nvcc 'echo "Cuda compilation tools, release 11.8, V11.8.89"'
    CUDA_HOME=$scratch/old expect stops "CUDA 11.8.89.*needs 12.0 or later.*$or_cpu" configure gpu
    CUDACXX=$scratch/nothing expect stops "not a working nvcc.*$or_cpu" configure gpu
    expect stops "has no bin/nvcc.*$or_cpu" configure gpu "-DCUDAToolkit_ROOT=$scratch/nothing"
    expect works 'CPU only' configure gpu -UCUDAToolkit_ROOT -DVOXCONV_CUDA=OFF
    CUDACXX=$scratch/nothing expect stops 'not a working nvcc' make_configure gpu NVCC= ARCHS=86
}

# Each remedy must work in the folder that met the trap.
check_toolkit() {
    script kit/bin/nvcc "exec $nvcc \"\$@\""
    export CUDA_HOME=$scratch/kit

    script future/c++ "exec ${CUDAHOSTCXX:-g++} -U__GNUC__ -D__GNUC__=99 \"\$@\""
    CUDAHOSTCXX=$scratch/future/c++ expect stops 'unsupported GNU version.*export CUDAHOSTCXX=/' configure gpu
    mkdir other-headers
    echo '#define CUBLAS_VER_MAJOR 11' >other-headers/cublas_v2.h
    CUDAFLAGS=-I$scratch/other-headers expect stops 'lacks the cuBLAS headers.*libcublas-dev' configure gpu

    mkdir -p decoy/lib
    touch decoy/lib/libcudart{.so,_static.a}
    CMAKE_PREFIX_PATH=$scratch/decoy expect works 'GPU code for sm_86' configure gpu --preset release
    expect stops '^$' grep -r decoy gpu/CMakeFiles/voxconv{,_objects}.dir
}

check_architectures() {
    local archs
    for archs in '' 70 8.6 sm_86 '80,86' 85 80a; do
        expect stops "VOXCONV_CUDA_ARCHS is \"$archs\".*choices are: 75 80 86" \
            configure gpu "-DVOXCONV_CUDA_ARCHS=$archs"
    done
    local answer native=(configure gpu -DVOXCONV_CUDA_ARCHS=native "-DVOXCONV_DEVICE_QUERY=$scratch/query")
    for answer in 'echo 86:sm_86' 'echo 90,89,90:sm_90a sm_89' 'echo 70,75:sm_75' 'echo 86,990:sm_86 compute_86' \
        'echo 990:sm_80 compute_80' 'echo 75,990:sm_75 sm_80 compute_80' 'echo 86; exit 1:sm_80 compute_80'; do
        script query "${answer%:*}"
        expect works "GPU code for ${answer#*:}," "${native[@]}"
    done
    expect works 'GPU code for sm_75 sm_80 sm_8[67].* sm_90a' configure gpu -DVOXCONV_CUDA_ARCHS=all
    expect works 'GPU code for sm_80 sm_90a compute_90,' configure gpu '-DVOXCONV_CUDA_ARCHS=80;90a;80'
}

# The first demo builds for this machine's GPU, and only until another goal is made.
check_demo_folder() {
    local setting=(grep ^VOXCONV_CUDA_ARCHS: demo/CMakeCache.txt)
    make_configure demo MAKECMDGOALS=demo >log 2>&1
    expect works '=native' "${setting[@]}"
    make_configure demo >log 2>&1
    make_configure demo MAKECMDGOALS=demo >log 2>&1
    expect works '=all' "${setting[@]}"
}

check_gpu_folders() {
    local remedy="Remove the folder.* rm -r $scratch/gpu"
    script next/bin/nvcc "$nvcc \"\$@\" | sed 's/, V[0-9.]*/, V99.0.0/'"
    CUDA_HOME=$scratch/next expect stops "toolkit CUDA.*CUDA 99.0.0.*$remedy" configure gpu
    expect stops "CUDA 99.0.0.*$remedy" configure gpu "-DCMAKE_CUDA_COMPILER=$scratch/next/bin/nvcc"
    CUDA_HOME='' PATH=$scratch/next/bin:$PATH expect stops "CUDA 99.0.0.*$remedy" configure gpu
    PATH=$scratch/next/bin:$PATH expect works 'GPU code' configure gpu
    CUDAHOSTCXX=$scratch/future/c++ expect stops "host compiler.*future.*$remedy" configure gpu
    expect stops "preset release.*preset dev.*$remedy" configure gpu --preset dev

    expect works 'CPU only' configure gpu --preset cpu
    expect works '' make_configure gpu NVCC=
    expect works 'VXC_CUDA=1.*sm_80 sm_90a compute_90' grep -m 1 describe.c gpu/compile_commands.json

    # The toolkit is upgraded in place, and then removed.
    cp next/bin/nvcc kit/bin/nvcc
    expect stops "CUDA 99.0.0.*$remedy" configure gpu
    rm kit/bin/nvcc
    expect stops "does not run.*$remedy" make_configure gpu NVCC=
}

check_folders
check_missing_toolkits
if [[ $nvcc ]]; then
    check_toolkit
    check_architectures
    check_demo_folder
    check_gpu_folders
else
    echo "There is no nvcc, so the cases that need a toolkit are skipped."
fi
echo "${0##*/}: $passed passed, $failed failed"
((failed == 0))
