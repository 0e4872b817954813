#!/usr/bin/env bash
# Runs compute-sanitizer over tests that between them launch every kernel.
# Usage: sanitize-gpu.sh BUILD [memcheck] [racecheck] [initcheck]
set -euo pipefail
tests=${1:?usage: $0 BUILD [TOOL...]}/tests/voxconv_tests
shift
if (($# == 0)); then set -- memcheck racecheck initcheck; fi

if ! command -v compute-sanitizer >/dev/null; then
    echo "$0: compute-sanitizer is not on the PATH; it comes with the CUDA toolkit" >&2
    exit 1
fi

# The first leaves the library's blocks unwritten, for initcheck.
export VOXCONV_GPU_SANITIZER=1 VOXCONV_REQUIRE_GPU=1

chosen=(kernels/every_kernel coords/schedules.sort_passes coords/schedules.near_windows_of_each_size
    coords/schedules.sorts_fewer_rows core/tensor.copies_ 'coords/kmap.matches_the_oracle[gpu,D=4'
    ops/weights.reorders 'ops/reduce.matches_the_oracle[gpu,f64' ops/reduce.averages_100000
    'ops/fused_norm.matches_the_separate_calls[gpu,f64' 'ops/fused_norm.matches_the_separate_calls[gpu,f16'
    'ops/fused_norm.matches_the_separate_calls[gpu,f32' ops/binding_support ops/repeated.reads_itself
    ops/repeated.adds_a_rows_own net/frames.replays_full net/frames.gives_each_points_output_voxel
    net/pruning.the_top_k net/pruning.keeping_nothing net/model_file.the_row_ops
    'net/functions.match_the_oracle[gpu,normalize' net/sensors.every_type net/detectors
    'ops/boxes.overlap_matches_the_oracle[gpu,3d' 'ops/boxes.points_in_boxes_match_the_oracle[gpu,3d'
    'ops/boxes.nms_treats_each_segment_alone[gpu,limits=10' 'ops/boxes.soft_nms_matches_the_oracle[gpu,decay=2'
    'ops/boxes.centers_match_the_oracle[gpu,options=1' fields/fused fields/grid fields/trainer.training_goes_on)

for name in "${chosen[@]}"; do
    if [[ -z $("$tests" --list --backend gpu "$name") ]]; then
        echo "$0: no test is named $name" >&2
        exit 1
    fi
done

status=0
for tool; do
    unwanted=()
    processes=1
    # Initcheck misses the stores of some of cuBLAS's 16-bit kernels on an H100, and reports reads of their
    # products. These tests pass with the products' memory filled with NaN beforehand.
    if [[ $tool == initcheck ]]; then
        unwanted=(--exclude 'a_shared_tile[gpu,explicit-f16' --exclude 'a_shared_tile[gpu,explicit-bf16')
    fi
    # Racecheck spends most of its time on the host.
    if [[ $tool == racecheck ]]; then processes=6; fi

    names=$("$tests" --list --backend gpu "${unwanted[@]}" "${chosen[@]}")
    for ((part = 0; part < processes; part++)); do
        awk -v part=$part -v parts=$processes 'NR % parts == part' <<<"$names" | paste -sd ' '
    done | xargs -L 1 -P $processes compute-sanitizer --tool "$tool" --error-exitcode 1 --show-backtrace device \
        "$tests" --backend gpu --timeout 0 --verbose || status=1
done
exit "$status"
