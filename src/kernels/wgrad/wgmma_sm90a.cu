// The fused weight gradient on Hopper, for 16-bit types: each warpgroup sums 64 input channels, and the
// tensor cores read both sides transposed, straight from shared memory.
#include "kernels/ptx/wgmma.cuh"
#include "kernels/wgrad/implicit_gemm.cuh"

namespace vxc {
namespace {

// A side is cut into panels of 64 channels, in which a pair is a swizzled row of 128 bytes.
template <vxc_dtype Type, int In, int Out> struct Panels : OuterTile<Type, In, Out, 1, Out> {
    static constexpr bool asynchronous = true;
    static constexpr int panels = In / 64 + (Out + 63) / 64;
    static constexpr int blocks_per_sm = VXC_WGMMA_OUTER_BLOCKS(In);
    static constexpr int step_pairs = panels * blocks_per_sm > 4 ? 32 : 64;
    static constexpr int panel_bytes = step_pairs * 128, stage_bytes = panels * panel_bytes, alignment = 1024;
    // One stage is being multiplied, and the one before may still be.
    static constexpr int stages = (200 << 10) / blocks_per_sm / stage_bytes, steps_ahead = stages - 2;
    static constexpr int stages_on(int) { return stages; }

    const uint32_t own_panel = uniform(threadIdx.x / 128);

    static __device__ int offset(Side side, int pair, int vec16) {
        return (side * In / 64 + vec16 / 8) * panel_bytes + pair * 128 + (vec16 ^ pair) % 8 * VXC_VEC16_BYTES;
    }
    static __device__ void publish() { publish_to_async_proxy(); }

    __device__ void multiply(uint32_t stage) {
        const uint32_t panel = in_vec16s(panel_bytes);
        const uint32_t in = in_vec16s(stage) + own_panel * panel, out = in_vec16s(stage) + In / 64 * panel;
        begin_wgmmas();
#pragma unroll
        for (int pair = 0; pair < step_pairs; pair += 16)
            wgmma<Type, true>(this->sums[0], swizzled_rows(in + 8 * pair, panel),
                              swizzled_rows(out + 8 * pair, panel));
        commit_wgmmas();
    }

    template <int InFlight> __device__ void await() {
        await_wgmmas<InFlight>();
        if constexpr (InFlight == 0) pin(this->sums[0]);
    }
};

template <vxc_dtype Type, int In> struct Family { template <int Out> using Engine = Panels<Type, In, Out>; };

template <vxc_dtype Type, int In>
constexpr auto launch_any = launch_outer_at<Family<Type, In>::template Engine, 64, 96, 128, 256>;

template <vxc_dtype Type>
vxc_status launch_typed(vxc_context *ctx, const vxc_wgrad_problem &p, vxc_outer_tiling tiling) {
    return (tiling.in == 64 ? launch_any<Type, 64> : launch_any<Type, 128>)(ctx, p, tiling.out);
}

} // namespace
} // namespace vxc

vxc_status vxc_wgrad_wgmma(vxc_context *ctx, const vxc_wgrad_problem *p, vxc_outer_tiling tiling) {
    using namespace vxc;
    return (p->weights.dtype == VXC_F16 ? launch_typed<VXC_F16> : launch_typed<VXC_BF16>)(ctx, *p, tiling);
}
