// The fused convolution in strict fp32 and in fp64.
//
// A warp skips each fragment of 16 rows that has no input in a step. So that this evens out, its fragments
// are spread over the tile, and the two warps that share a scheduler have the same columns.
#include "kernels/conv/implicit_gemm.cuh"

namespace vxc {
namespace {

template <vxc_dtype Type, int Width>
struct Fma : WarpTile<Type, Width, Width == 96 ? 1 : Width / 32, 1, true> {
    using Sum = typename Fma::Sum;
    static constexpr bool skips = true;
    static constexpr int row_warps = multiply_warps / Fma::fragments;

    struct alignas(VXC_VEC16_BYTES) Vec16 {
        Sum values[VXC_VEC16_BYTES / sizeof(Sum)];
    };

    static __device__ Vec16 read(uint32_t address) {
        return *static_cast<const Vec16 *>(__cvta_shared_to_generic(address));
    }

    // Shared memory serves 16-byte loads twice as fast if lanes l and l ^ 1, or l and l ^ 2, ask for the
    // same.
    static __device__ int row_lane() { return (threadIdx.x >> 1 & 1) | (threadIdx.x >> 2 & 6); }
    static __device__ int column_lane() { return (threadIdx.x & 1) | (threadIdx.x >> 1 & 2); }

    static __device__ int first_fragment() { return threadIdx.x / 32 / Fma::fragments; }
    static __device__ int slot(int r) {
        return 16 * (first_fragment() + r / 2 * row_warps) + r % 2 * 8 + row_lane();
    }

    __device__ void multiply(uint32_t stages, uint32_t index, const PipelineStage &header) {
        constexpr int rows = 2 * Fma::fragments, columns = 8;
        constexpr unsigned own_fragments = 0xFF / ((1 << row_warps) - 1);
        const unsigned present = uniform(header.fragments >> first_fragment() & own_fragments);
        if (!present) return;
        const uint32_t stage = stages + index * Fma::stage_bytes;
        const int first_column = Fma::first_column() + column_lane() * 2;
#pragma unroll Fma::fragments> 2 || Width == 96 ? 1 : 2
        for (int vec16 = 0; vec16 < step_vec16s; vec16++) {
            Vec16 a[rows];
#pragma unroll
            for (int r = 0; r < rows; r++)
                a[r] = read(stage + row_offset(slot(0), vec16) + (slot(r) - slot(0)) * VXC_STEP_BYTES);
#pragma unroll
            for (int first = 0; first < Fma::warp_columns / 4; first += columns) {
                Vec16 b[columns];
#pragma unroll
                for (int c = 0; c < columns; c++)
                    b[c] =
                        read(stage + weight_offset(Width, first_column + c % 2 + (first + c) / 2 * 8, vec16));
#pragma unroll
                for (int f = 0; f < Fma::fragments; f++)
                    if (Fma::fragments == 1 || present >> f * row_warps & 1)
                        add_products(this->sums[f] + 2 * first, a + 2 * f, b);
            }
        }
    }

    // For the thread's two rows of a fragment. `b` runs along 8 channels, and then along the inner dimension.
    // An FMA takes twice as long if it reads two registers of one parity. So in fp32 each pair of weights is
    // swapped.
    static __device__ __forceinline__ void add_products(Sum *sums, const Vec16 *a, const Vec16 *b) {
        constexpr int depth = sizeof(Vec16) / sizeof(Sum);
#pragma unroll
        for (int k = 0; k < depth; k++)
#pragma unroll
            for (int h = 0; h < 2; h++) VXC_EACH_ELEMENT(c) {
                    const int place = k * VXC_VECTOR_WIDTH + c;
                    Sum &sum = sums[c / 2 * 4 + h * 2 + c % 2];
                    sum =
                        fma(a[h].values[k], b[place / depth].values[place % depth ^ (Type == VXC_F32)], sum);
                }
    }
};

} // namespace
} // namespace vxc

vxc_status vxc_conv_fma(vxc_context *ctx, const vxc_conv_problem *problem, const vxc_tiling *tiling) {
    using namespace vxc;
    if (problem->in.dtype == VXC_F64) return launch_fused<Fma<VXC_F64, 32>>(ctx, *problem, *tiling);
    return launch_at_width<Fma, VXC_F32, 32, 64, 96, 128>(ctx, *problem, *tiling);
}
