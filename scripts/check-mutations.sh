#!/usr/bin/env bash
# Shows that the tests of zero work can fail: takes one guard at a time out of a copy of the tree, and expects
# a test that passed before to go red. Then shows that the build and the test of completeness find files in new
# subfolders. The copy gets an unoptimised CPU build of only those tests.
# Usage: check-mutations.sh [JOBS]
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
jobs=${1:-$(nproc)}
tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT

# Each mutation is a file, a text that it has once, what replaces it, and the test that must notice.
mutations=(
    src/ops/activation.c
    'return items ? vxc_activate(ctx, args, items, out->dtype) : VXC_OK;'
    'return vxc_activate(ctx, args, items, out->dtype);'
    'table/edges.next_to_nothing[cpu,relu]'

    src/core/gate/gate.h
    'if (!vxc_gate_admits(ctx, work)) return VXC_OK;'
    '(void)vxc_gate_admits(ctx, work);'
    'core/gate.turns_zero_work_away[cpu,range]'
)

# Prints the last command's output too.
fail() {
    cat "$tree/log" >&2
    echo "check-mutations.sh: $1" >&2
    exit 1
}

build() {
    cmake --build "$tree/build" --target voxconv_tests --parallel "$jobs" >"$tree/log" 2>&1 ||
        fail "$1 does not build"
}

# ends_with SUMMARY TEST. A crash, a skip and a name that matches nothing give no such summary.
ends_with() {
    "$tree/build/tests/voxconv_tests" "$2" >"$tree/log" 2>&1 || true
    grep -qx "$1" "$tree/log"
}

touch "$tree/log"
cp -R "$root"/{CMakeLists.txt,bench,cmake,examples,include,src,tests} "$tree"
complete='table/complete.calls_every_operator[cpu]'
unwanted=(-name 'test_*' ! -name test_complete.c)
for ((i = 0; i < ${#mutations[@]}; i += 4)); do
    file=${mutations[i]} old=${mutations[i + 1]} suite=${mutations[i + 3]%%.*}
    count=$(grep -cF -- "$old" "$tree/$file" || true)
    [[ $count == 1 ]] || fail "$file should have one line with '$old', but has ${count:-none}"
    unwanted+=(! -path "*/${suite/\//\/test_}.c")
done
# The program links only with every file that wraps a function.
find "$tree/tests" -type f "${unwanted[@]}" ! -exec grep -q '^WRAP(' {} ';' -delete

cmake -S "$tree" -B "$tree/build" -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-O0 -DVOXCONV_CUDA=OFF \
    -DVOXCONV_BUILD_TOOLS=OFF >"$tree/log" 2>&1 || fail "the copy does not configure"
build "the copy"
for ((i = 3; i < ${#mutations[@]}; i += 4)); do
    ends_with '1 passed, 0 failed, 0 skipped' "${mutations[i]}" ||
        fail "${mutations[i]} does not pass before any mutation"
done

for ((i = 0; i < ${#mutations[@]}; i += 4)); do
    file=${mutations[i]} old=${mutations[i + 1]} new=${mutations[i + 2]} test=${mutations[i + 3]}
    original=$(<"$tree/$file")
    printf '%s\n' "${original/"$old"/"$new"}" >"$tree/$file"
    build "the mutation of $file"
    ends_with '0 passed, 1 failed, 0 skipped' "$test" || fail "$test does not notice the mutation of $file"
    echo "Without the guard in $file:"
    grep -E '^(FAIL| )' "$tree/log"
    printf '%s\n' "$original" >"$tree/$file"
done

# plant FILE TEXT
plant() {
    mkdir -p "$tree/${1%/*}"
    printf '%b\n' "$2" >"$tree/$1"
}

build "the restored copy"
ends_with '1 passed, 0 failed, 0 skipped' "$complete" || fail "$complete does not pass before any mutation"
plant include/voxconv/new/planted.h 'VXC_API int vxc_planted(void);'
plant src/kernels/new/deep/planted.c 'int vxc_planted(void);\nint vxc_planted(void) { return 7; }'
plant tests/kernels/new/test_planted.c '#include "support/harness.h"\nint vxc_planted(void);
TEST(planted, ON_CPU) { ck_assert_int_eq(vxc_planted(), 8); }'
build "the copy with new subfolders"
ends_with '0 passed, 1 failed, 0 skipped' planted || fail "a failing test in a subfolder does not run"
grep -q 'vxc_planted() == 7' "$tree/log" || fail "the test in a subfolder fails for another reason"
ends_with '0 passed, 1 failed, 0 skipped' "$complete" || fail "$complete misses a header in a subfolder"
grep -q 'needs an entry for: vxc_planted' "$tree/log" || fail "$complete does not name the new function"
echo "With an operator in a new subfolder:"
grep -E '^(FAIL| )' "$tree/log"
