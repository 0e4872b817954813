// The fused convolution by mma.sync.
#include "kernels/common/emulation.h"
#include "kernels/conv/implicit_gemm.cuh"

namespace vxc {
namespace {

template <vxc_dtype Type, int Width> struct Mma : WarpTile<Type, Width, Width % 64 ? 1 : 2> {
    __device__ void multiply(uint32_t stages, uint32_t index, const PipelineStage &) {
        const uint32_t stage = stages + index * Mma::stage_bytes;
        const int lane = threadIdx.x % 32;
        const int column = Mma::first_column() + lane % 8 + lane / 16 * 8;
#pragma unroll
        for (int vec16 = 0; vec16 < step_vec16s; vec16 += 2) {
            uint32_t a[Mma::fragments][4], b[4];
#pragma unroll
            for (int f = 0; f < Mma::fragments; f++) Mma::load_fragment(a[f], stage, f, vec16);
#pragma unroll
            for (int c = 0; c < Mma::warp_columns; c += 16) {
                load_matrices(b, stage + weight_offset(Width, column + c, vec16 + lane / 8 % 2));
#pragma unroll
                for (int f = 0; f < Mma::fragments; f++) {
                    mma<Type>(this->sums[f] + c / 2, a[f], b[0], b[1]);
                    mma<Type>(this->sums[f] + c / 2 + 4, a[f], b[2], b[3]);
                }
            }
        }
    }
};

// fp32, as common/emulation.h says. Half a step is one short sum.
template <vxc_dtype Type, int Width>
struct EmulatedMma : WarpTile<Type, Width, 1, VXC_EMULATION_PARTS, (Width > 32)> {
    __device__ void multiply(uint32_t stages, uint32_t index, const PipelineStage &) {
        constexpr int slices = 2;
        const uint32_t stage = stages + index * EmulatedMma::stage_bytes;
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int first = 0; first < step_vec16s; first += 2 * slices) {
            uint32_t values[slices][4];
#pragma unroll
            for (int s = 0; s < slices; s++) EmulatedMma::load_fragment(values[s], stage, 0, first + 2 * s);
            const SplitFragments<slices> a(values, VXC_SIDE_A);
#pragma unroll
            for (int c = 0; c < Width; c += 8) {
                uint32_t b[slices][4]; // the high parts of 8 columns, and then their brackets
                float part[4] = {};
#pragma unroll
                for (int s = 0; s < slices; s++) {
                    load_matrices(b[s], stage + weight_offset(2 * Width, 2 * c + lane % 8 + lane / 16 * 8,
                                                              first + 2 * s + lane / 8 % 2));
                    mma<VXC_F32>(part, a.high[s], b[s][0], b[s][1]);
                }
#pragma unroll
                for (int s = 0; s < slices; s++) mma<VXC_BF16>(part, a.bracket[s], b[s][2], b[s][3]);
#pragma unroll
                for (int e = 0; e < 4; e++) this->sums[0][c / 2 + e] += part[e];
            }
        }
    }
};

} // namespace
} // namespace vxc

vxc_status vxc_conv_mma(vxc_context *ctx, const vxc_conv_problem *problem, const vxc_tiling *tiling) {
    using namespace vxc;
    if (problem->weights.emulated)
        return launch_at_width<EmulatedMma, VXC_F32, 32, 64, 96>(ctx, *problem, *tiling);
    return launch_on_tensor_cores<Mma, 32, 64, 96, 128>(ctx, *problem, *tiling);
}
