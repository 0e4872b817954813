#!/usr/bin/env bash
# Shows that the source checks can fail: plants one line at a time in a scratch tree, and expects a verdict.
set -euo pipefail
scripts=$(realpath "$(dirname "$0")")
tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT

mkdir -p "$tree"/{include/voxconv/runtime,examples,bench/measure,python/native} \
    "$tree"/src/{core/gate,coords/hash,kernels/{conv,gate},ops}
touch "$tree"/{include/voxconv/api.h,src/core/context.h,src/kernels/conv/conv.h,src/ops/conv.h}

failed=0

# expect caught|allowed CHECK FILE TEXT. A violation counts as caught only if the complaint names its file.
expect() {
    local wanted=$1 check=$2 file=$3 text=$4 verdict=allowed output
    printf '%b\n' "$text" >"$tree/$file"
    if ! output=$("$scripts/check-$check.sh" "$tree" 2>&1); then
        if [[ $output == *"$file"* ]]; then verdict=caught; else verdict="met with: $output"; fi
    fi
    rm "$tree/$file"
    if [[ $verdict != "$wanted" ]]; then
        echo "check-$check.sh: '$text' in $file should be $wanted, but was $verdict" >&2
        failed=1
    fi
}

for call in 'kernel<<<1, 1>>>()' 'cudaLaunchKernelEx(&c, k)' 'cuLaunchKernel(f)' 'cudaMemsetAsync(p, 0, n, s)' \
    'cudaMemcpy2DAsync(a)' 'cudaStreamSynchronize(s)' 'cudaDeviceSynchronize()' 'cub::DeviceScan::Sum(a)' \
    'thrust::sort(a, b)' 'using namespace thrust' 'cublasGemmEx(h)' 'cublasSgemm\n(h)'; do
    expect caught gate src/kernels/conv/planted.cu "$call;"
    expect allowed gate src/core/gate/planted.cu "$call;"
done
expect caught gate src/core/planted.c 'cudaMemset(p, 0, n);'
expect caught gate src/core/gate_planted.c 'cudaMemset(p, 0, n);'
expect caught gate src/kernels/gate/planted.c 'cudaMemset(p, 0, n);'
expect caught gate src/ops/gate.c 'cudaMemset(p, 0, n);'
expect caught gate src/coords/planted.cuh '/* a */ f("/*", \x27"\x27); cudaMemset(p, 0, n); f("*/");'
expect allowed gate src/coords/planted.cu '/* no\ncudaMemset() */ f("cudaMemcpy"); // k<<<1, 1>>>'
expect allowed gate src/coords/planted.cu 'cub::BlockScan<int, 32> s; thrust::make_counting_iterator(0);'

expect caught layers src/coords/planted.c '#include "ops/conv.h"'
expect caught layers src/coords/planted.cu '#include "../ops/conv.h"'
expect caught layers src/coords/hash/planted.h '#include "kernels/conv/conv.h"'
expect caught layers src/coords/hash/planted.h '#include "../../ops/conv.h"'
expect caught layers bench/measure/planted.c '#include "src/kernels/conv/conv.h"'
expect caught layers src/core/planted.h '#  include <ops/conv.h>'
expect caught layers examples/planted.c '#include "../src/core/context.h"'
expect caught layers bench/planted.c '#include "core/context.h"'
expect caught layers python/native/planted.c '#include "core/context.h"'
expect caught layers include/voxconv/planted.h '#include "core/context.h"'
expect caught layers src/planted.c ''
expect allowed layers src/ops/planted.c '#include "core/context.h"\n#include "conv.h"'
expect allowed layers bench/planted.c '#include <voxconv/api.h>'

expect caught headers include/voxconv/planted.h '#include <cuda_runtime_api.h>'
expect caught headers include/voxconv/planted.h 'int f(int class);'
expect caught headers include/voxconv/planted.h 'int f(int &x);'
expect caught headers include/voxconv/runtime/planted.h 'int f(int class);'
expect allowed headers include/voxconv/planted.h 'int f(int x);'

exit "$failed"
