#!/usr/bin/env bash
# Builds the libFuzzer targets in fuzz/, writes their seeds, and runs each for some seconds. Fails on a finding.
# Usage: fuzz.sh SECONDS [TARGET...] [-LIBFUZZER_OPTION...]
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
build=$(realpath -m "${FUZZ_BUILD:-$root/build-fuzz}")
all=(raw ply pcd las npy text safetensors model)

usage() {
    echo "usage: $0 SECONDS [TARGET...] [-LIBFUZZER_OPTION...]; the targets are: ${all[*]}" >&2
    exit 2
}

[[ ${1:-} =~ ^[1-9][0-9]*$ ]] || usage
seconds=$1
shift
targets=() options=()
for argument in "$@"; do
    if [[ $argument == -* ]]; then
        options+=("$argument")
    else
        [[ " ${all[*]} " == *" $argument "* ]] || usage
        targets+=("$argument")
    fi
done
((${#targets[@]})) || targets=("${all[@]}")

cmake -S "$root/fuzz" -B "$build" -DCMAKE_C_COMPILER=clang -DVOXCONV_LASZIP_LIBRARY=OFF --log-level=WARNING
MAKEFLAGS=--no-print-directory cmake --build "$build" --parallel "${JOBS:-$(getconf _NPROCESSORS_ONLN)}"

# Every input is written to a file, and every save waits for the disk, so memory is the better place.
if [[ -w /dev/shm ]]; then TMPDIR=/dev/shm; fi
TMPDIR=$(mktemp -d "${TMPDIR:-/tmp}/voxconv-XXXXXX")
trap 'rm -rf "$TMPDIR"' EXIT
export TMPDIR UBSAN_OPTIONS=${UBSAN_OPTIONS:-print_stacktrace=1}

cd "$build"
rm -rf seeds
mkdir -p "${all[@]/#/seeds/}" "${all[@]/#/corpus/}" findings
(cd seeds && ../write_seeds)
cp "$root"/tests/net/version*.safetensors seeds/model/

failed=0
TIMEFORMAT='%U s user, %S s system'
for target in "${targets[@]}"; do
    command=("./fuzz_$target" -max_total_time="$seconds" -max_len=4096 -timeout=20 -malloc_limit_mb=256
        -entropic_scale_per_exec_time=1 -print_final_stats=1 -artifact_prefix="$build/findings/$target-")
    if [[ -f $root/fuzz/dictionaries/$target.dict ]]; then command+=(-dict="$root/fuzz/dictionaries/$target.dict"); fi
    if spent=$({ time "${command[@]}" "${options[@]}" "corpus/$target" "seeds/$target" >"$target.log" 2>&1; } 2>&1); then
        echo "$target: $(sed -nE 's/^#([0-9]+)\s+DONE +cov: ([0-9]+).*/\1 inputs, \2 edges/p' "$target.log"); $spent"
    else
        grep -vE '^(#[0-9]|\s+NEW_FUNC)' "$target.log" | tail -n 60
        echo "$target: FAILED. To repeat it: $build/fuzz_$target FILE, with the file named above." >&2
        failed=1
    fi
done
exit "$failed"
