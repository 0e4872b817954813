// The gate's own kernels, and its calls of CUB.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "core/gate/gate.cuh"

namespace {

struct Zero {
    uint4 *words;
};

__device__ void zero_at(const Zero *a, int64_t i) { a->words[i] = make_uint4(0, 0, 0, 0); }

constexpr int put_words = 960; // a kernel's arguments hold 4 KB

struct Put {
    int32_t *to;
    int32_t words[put_words];
};

__device__ void put_at(const Put *a, int64_t i) { a->to[i] = a->words[i]; }

} // namespace

const void *vxc_cuda_probe_kernel(void) {
    return reinterpret_cast<const void *>(vxc::loop_kernel<Zero, zero_at, 0>);
}

vxc_status vxc_cuda_zero(vxc_context *ctx, void *data, size_t bytes) {
    const int64_t words = vxc_ceil_div(static_cast<int64_t>(bytes), sizeof(uint4));
    return vxc::launch_loop<Zero, zero_at>(ctx, "zero", Zero{static_cast<uint4 *>(data)}, words);
}

vxc_status vxc_cuda_put(vxc_context *ctx, int32_t *device, const int32_t *host, int64_t count) {
    for (int64_t done = 0; done < count; done += put_words) {
        const int64_t now = vxc_min(count - done, put_words);
        Put put{device + done, {}};
        memcpy(put.words, host + done, static_cast<size_t>(now) * sizeof *host);
        VXC_TRY((vxc::launch_loop<Put, put_at>(ctx, "put", put, now)));
    }
    return VXC_OK;
}

vxc_status vxc_cuda_sort(vxc_context *ctx, const vxc_sort *sort, void *temp, size_t *temp_bytes) {
    return vxc_cuda_check(cub::DeviceRadixSort::SortPairs(temp, *temp_bytes, sort->keys, sort->sorted_keys,
                                                          sort->values, sort->sorted_values,
                                                          static_cast<int>(sort->count), 0, sort->bits,
                                                          static_cast<cudaStream_t>(ctx->stream)),
                          "sorting");
}

vxc_status vxc_cuda_scan(vxc_context *ctx, const vxc_scan *scan, void *temp, size_t *temp_bytes) {
    return vxc_cuda_check(cub::DeviceScan::ExclusiveSum(temp, *temp_bytes, scan->values, scan->values,
                                                        static_cast<int>(scan->count),
                                                        static_cast<cudaStream_t>(ctx->stream)),
                          "scanning");
}
