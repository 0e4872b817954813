#!/usr/bin/env bash
# Fails unless each public header compiles alone, as C++11 and (but for the .hpp) as C11, without any CUDA header.
# Usage: check-headers.sh [root of the tree]
set -euo pipefail
cd "${1:-$(dirname "$0")/..}"

flags=(-Iinclude -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wundef -Werror -fsyntax-only)

shopt -s globstar
for header in include/voxconv/**/*.h*; do
    # Some systems keep CUDA's headers in /usr/include, where a compilation alone would find them.
    if grep -HnE '^\s*#\s*include\s*["<](cu|driver_types|vector_types|thrust/)' "$header" >&2; then
        echo "$header includes a CUDA header" >&2
        exit 1
    fi
    program="#include <${header#include/}>"$'\nint main(void) { return 0; }'
    [[ $header == *.hpp ]] || "${CC:-cc}" -x c -std=c11 "${flags[@]}" - <<<"$program"
    "${CXX:-c++}" -x c++ -std=c++11 "${flags[@]}" - <<<"$program"
done
