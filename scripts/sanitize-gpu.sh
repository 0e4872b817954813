#!/usr/bin/env bash
# Runs compute-sanitizer over tests that between them launch every kernel.
# Usage: sanitize-gpu.sh BUILD [memcheck] [racecheck] [initcheck]
set -euo pipefail
tests=${1:?usage: $0 BUILD [TOOL...]}/tests/voxconv_tests
shift
if (($# == 0)); then set -- memcheck racecheck initcheck; fi

# The library's blocks stay unwritten, and every lane arrives at the fused kernel's barriers.
export VOXCONV_GPU_SANITIZER=1 VOXCONV_REQUIRE_GPU=1

chosen=(kernels/every_kernel coords/schedules.sort_passes coords/schedules.near_windows_of_each_size
    coords/schedules.sorts_fewer_rows 'coords/kmap.matches_the_oracle[gpu,D=4' ops/weights.reorders
    'ops/reduce.matches_the_oracle[gpu,f64' ops/reduce.averages_100000 net/frames.replays_full)

status=0
for tool; do
    compute-sanitizer --tool "$tool" --error-exitcode 1 --show-backtrace device --print-limit 1000 \
        "$tests" --backend gpu --timeout 0 --verbose "${chosen[@]}" || status=1
done
exit "$status"
