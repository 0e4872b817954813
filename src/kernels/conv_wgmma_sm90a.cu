// The fused convolution on Hopper: each of two warpgroups multiplies 64 rows straight from shared memory.
#include "kernels/conv_fused.cuh"
#include "kernels/wgmma.cuh"

namespace vxc {
namespace {

template <vxc_dtype Type, int Width> struct Wgmma : WarpTile<Type, Width, 1> {
    static constexpr bool asynchronous = true;
    const uint32_t own_rows = uniform(in_pieces(threadIdx.x / 128 * 64 * VXC_STEP_BYTES));

    // With three warpgroups, each starts with 168.
    static __device__ void take_registers() {
        if constexpr (Wgmma::threads == 384) asm volatile("setmaxnreg.inc.sync.aligned.u32 216;");
    }
    static __device__ void give_registers() {
        if constexpr (Wgmma::threads == 384) asm volatile("setmaxnreg.dec.sync.aligned.u32 72;");
    }

    static __device__ void publish() { publish_to_async_proxy(); }

    // For a whole warp: lane j copies `run` pieces to the stage's piece j. Every lane arrives.
    static __device__ void copy_weights_in_bulk(uint32_t stage, const char *source, int columns, int run,
                                                Barrier &full) {
        const int lane = threadIdx.x % 32, bytes = columns * VXC_PIECE_BYTES;
        if (lane == 0)
            arrive_expecting(full, step_pieces * bytes);
        else
            full.arrive();
        if (run) copy_bulk(stage + weight_offset(Width, 0, lane), source, run * bytes, full);
    }

    static __device__ uint32_t operands(uint32_t stages) { return in_pieces(stages); }

    __device__ void multiply(uint32_t stages, uint32_t index) {
        const uint32_t stage = stages + uniform(index) * in_pieces(Wgmma::stage_bytes);
        publish();
        begin_wgmmas();
#pragma unroll
        for (int piece = 0; piece < step_pieces; piece += 2)
            wgmma<Type>(this->sums[0], swizzled_rows(stage + own_rows + piece),
                        planar_rows(stage + in_pieces(weight_offset(Width, 0, piece)), Width));
        commit_wgmmas();
    }

    template <int InFlight> __device__ void await() {
        await_wgmmas<InFlight>();
        if constexpr (InFlight == 0) pin(this->sums[0]);
    }
};

} // namespace
} // namespace vxc

vxc_status vxc_product_wgmma(vxc_context *ctx, const vxc_product *product, const vxc_tiling *tiling) {
    return vxc::launch_on_tensor_cores<vxc::Wgmma, 32, 64, 96, 128, 192, 256>(ctx, *product, *tiling);
}
