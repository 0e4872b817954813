// The fused convolution on Hopper: each of two warpgroups multiplies 64 rows straight from shared memory.
#include "kernels/conv_fused.cuh"
#include "kernels/wgmma.cuh"

namespace vxc {
namespace {

template <vxc_dtype Type, int Width> struct Wgmma : WarpTile<Type, Width, 1> {
    static constexpr bool asynchronous = true;

    static __device__ void publish() { publish_to_async_proxy(); }

    // For a whole warp: lane j copies `run` pieces to the stage's piece j. Counts as one arrival.
    static __device__ void copy_weights_in_bulk(uint32_t stage, const char *source, int columns, int run,
                                                Barrier &full) {
        const int lane = threadIdx.x % 32, bytes = columns * VXC_PIECE_BYTES;
        __syncwarp();
        if (lane == 0) arrive_expecting(full, step_pieces * bytes);
        if (run) copy_bulk(stage + weight_offset(Width, 0, lane), source, run * bytes, full);
    }

    __device__ void multiply(uint32_t stage) {
        const uint64_t rows = swizzled_rows(stage + threadIdx.x / 128 * 64 * VXC_STEP_BYTES);
        const uint64_t columns = planar_rows(stage + weight_offset(Width, 0, 0), Width * VXC_PIECE_BYTES);
        publish();
        begin_wgmmas();
#pragma unroll
        for (int piece = 0; piece < step_pieces; piece += 2) // descriptors count in pieces
            wgmma<Type>(this->sums[0], rows + piece, columns + piece * Width);
        commit_wgmmas();
    }

    template <int InFlight> __device__ void await() {
        await_wgmmas<InFlight>();
        if constexpr (InFlight == 0) pin(this->sums[0]);
    }
};

} // namespace
} // namespace vxc

vxc_status vxc_product_wgmma(vxc_context *ctx, const vxc_product *product, int32_t tile_width) {
    return vxc::launch_on_tensor_cores<vxc::Wgmma, 32, 64, 96, 128, 192, 256>(ctx, *product, tile_width);
}
