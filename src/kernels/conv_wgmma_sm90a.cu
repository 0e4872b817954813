// The fused convolution on Hopper: each of the two warpgroups multiplies 64 rows straight from shared memory.
#include "kernels/conv_fused.cuh"
#include "kernels/wgmma.cuh"

namespace vxc {
namespace {

template <vxc_dtype Type, int Width> struct Wgmma : WarpTile<Type, Width, 1> {
    static constexpr bool asynchronous = true;
    static constexpr int blocks_per_sm = Width <= 64 ? 3 : Width <= 128 ? 2 : 1;
    // A block that has its SM to itself must keep the tensor cores busy across its own barrier.
    static constexpr int lag = blocks_per_sm == 1;
    static constexpr int stages = Wgmma::lookahead + 1 + lag;

    __device__ void before_barrier() { publish_to_tensor_cores(); }

    __device__ void multiply(uint32_t stage) {
        const uint64_t rows = swizzled_rows(stage + threadIdx.x / 128 * 64 * step_bytes);
        const uint64_t columns = swizzled_rows(stage + VXC_TILE_ROWS * step_bytes);
        begin_wgmmas();
#pragma unroll
        for (int piece = 0; piece < step_pieces; piece += 2)
            wgmma<Type>(this->sums[0], rows + piece, columns + piece);
        commit_wgmmas();
    }

    __device__ void after_loads() { await_wgmmas<lag>(); }

    __device__ void drain() {
        await_wgmmas<0>();
        pin(this->sums[0]);
    }
};

} // namespace
} // namespace vxc

vxc_status vxc_product_wgmma(vxc_context *ctx, const vxc_product *product, int32_t tile_width) {
    return vxc::launch_on_tensor_cores<vxc::Wgmma, 32, 64, 96, 128, 192, 256>(ctx, *product, tile_width);
}
