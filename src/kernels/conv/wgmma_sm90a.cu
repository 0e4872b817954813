// The fused convolution on Hopper: each of two warpgroups multiplies 64 rows straight from shared memory.
#include "kernels/common/emulation.h"
#include "kernels/conv/implicit_gemm.cuh"
#include "kernels/ptx/wgmma.cuh"

namespace vxc {
namespace {

template <vxc_dtype Type, int Width, int Parts> struct WarpgroupTile : WarpTile<Type, Width, 1, Parts> {
    static constexpr bool bulk_copies = true;

    // With three warpgroups, each starts with 168.
    static __device__ void take_registers() {
        if constexpr (WarpgroupTile::threads == 384) asm volatile("setmaxnreg.inc.sync.aligned.u32 216;");
    }
    static __device__ void give_registers() {
        if constexpr (WarpgroupTile::threads == 384) asm volatile("setmaxnreg.dec.sync.aligned.u32 72;");
    }

    static __device__ void publish() { publish_to_async_proxy(); }

    // For a whole warp: lane j copies `run` vec16s to the stage's vec16 j. Every lane arrives.
    static __device__ void copy_weights_in_bulk(uint32_t stage, const char *source, int columns, int run,
                                                Barrier &full) {
        const int lane = threadIdx.x % 32, bytes = columns * VXC_VEC16_BYTES;
        if (lane == 0)
            arrive_expecting(full, step_vec16s * bytes);
        else
            full.arrive();
        if (run) copy_bulk(stage + weight_offset(Parts * Width, 0, lane), source, run * bytes, full);
    }
};

template <vxc_dtype Type, int Width> struct Wgmma : WarpgroupTile<Type, Width, 1> {
    static constexpr bool asynchronous = true;
    const uint32_t own_rows = uniform(in_vec16s(threadIdx.x / 128 * 64 * VXC_STEP_BYTES));

    static __device__ uint32_t operands(uint32_t stages) { return in_vec16s(stages); }

    __device__ void multiply(uint32_t stages, uint32_t index, const PipelineStage &) {
        const uint32_t stage = stages + uniform(index) * in_vec16s(Wgmma::stage_bytes);
        Wgmma::publish();
        begin_wgmmas();
#pragma unroll
        for (int vec16 = 0; vec16 < step_vec16s; vec16 += 2)
            wgmma<Type>(this->sums[0], swizzled_rows(stage + own_rows + vec16),
                        planar_rows(stage + in_vec16s(weight_offset(Width, 0, vec16)), Width));
        commit_wgmmas();
    }

    template <int InFlight> __device__ void await() {
        await_wgmmas<InFlight>();
        if constexpr (InFlight == 0) pin(this->sums[0]);
    }
};

// fp32, as common/emulation.h says. A step is one short sum. While one warpgroup splits its rows or adds up,
// the other has the tensor cores.
template <vxc_dtype Type, int Width> struct EmulatedWgmma : WarpgroupTile<Type, Width, VXC_EMULATION_PARTS> {
    float part[Width / 2];

    __device__ void multiply(uint32_t stages, uint32_t index, const PipelineStage &) {
        constexpr int slices = step_vec16s / 2, columns = EmulatedWgmma::packed_width;
        const uint32_t stage = stages + uniform(index) * EmulatedWgmma::stage_bytes;
        const auto weights = [&](int slice, int column) {
            return planar_rows(in_vec16s(stage) + in_vec16s(weight_offset(columns, column, 2 * slice)),
                               columns, VXC_EMULATION_PARTS);
        };
        uint32_t values[slices][4];
#pragma unroll
        for (int s = 0; s < slices; s++) EmulatedWgmma::load_fragment(values[s], stage, 0, 2 * s);
        EmulatedWgmma::publish();
        SplitFragments<slices> a(values, VXC_SIDE_A);
#pragma unroll
        for (int s = 0; s < slices; s++) pin(a.high[s]), pin(a.bracket[s]);
        begin_wgmmas();
#pragma unroll
        for (int s = 0; s < slices; s++) wgmma<VXC_F32>(part, a.high[s], weights(s, 0), s > 0);
#pragma unroll
        for (int s = 0; s < slices; s++) wgmma<VXC_BF16>(part, a.bracket[s], weights(s, 8), true);
        commit_wgmmas();
        await_wgmmas<0>();
        pin(part);
#pragma unroll
        for (int i = 0; i < Width / 2; i++) this->sums[0][i] += part[i];
    }
};

} // namespace
} // namespace vxc

vxc_status vxc_conv_wgmma(vxc_context *ctx, const vxc_conv_problem *problem, const vxc_tiling *tiling) {
    using namespace vxc;
    if (problem->weights.emulated)
        return launch_at_width<EmulatedWgmma, VXC_F32, 32, 64, 96, 128>(ctx, *problem, *tiling);
    return launch_on_tensor_cores<Wgmma, 32, 64, 96, 128, 192, 256>(ctx, *problem, *tiling);
}
