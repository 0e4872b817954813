// The fused convolution in strict fp32 and in fp64.
#include "kernels/conv_fused.cuh"

namespace vxc {
namespace {

template <vxc_dtype Type, int Width> struct Fma : WarpTile<Type, Width, Width % 64 ? 1 : 2> {
    using Sum = typename Fma::Sum;

    struct alignas(VXC_PIECE_BYTES) Piece {
        Sum values[VXC_PIECE_BYTES / sizeof(Sum)];
    };

    static __device__ Piece read(uint32_t address) {
        return *static_cast<const Piece *>(__cvta_shared_to_generic(address));
    }

    __device__ void multiply(uint32_t stages, uint32_t index) {
        const uint32_t stage = stages + index * Fma::stage_bytes;
        const int row = Fma::first_row() + threadIdx.x % 32 / 4;
        const int column = Fma::first_column() + threadIdx.x % 4 * 2;
#pragma unroll 1
        for (int piece = 0; piece < step_pieces; piece++) {
            Piece a[2 * Fma::fragments];
#pragma unroll
            for (int r = 0; r < 2 * Fma::fragments; r++)
                a[r] = read(stage + row_offset(row, piece) + 8 * r * VXC_STEP_BYTES);
#pragma unroll
            for (int c = 0; c < Fma::warp_columns / 4; c++) {
                const Piece b = read(stage + weight_offset(Width, column + c % 2 + c / 2 * 8, piece));
#pragma unroll
                for (int r = 0; r < 2 * Fma::fragments; r++) {
                    Sum &sum = this->sums[r / 2][c / 2 * 4 + r % 2 * 2 + c % 2];
#pragma unroll
                    for (size_t k = 0; k < sizeof(Piece) / sizeof(Sum); k++)
                        sum = fma(a[r].values[k], b.values[k], sum);
                }
            }
        }
    }
};

} // namespace
} // namespace vxc

vxc_status vxc_product_fma(vxc_context *ctx, const vxc_product *product, const vxc_tiling *tiling) {
    using namespace vxc;
    if (product->in.dtype == VXC_F64) return launch_fused<Fma<VXC_F64, 32>>(ctx, *product, *tiling);
    return launch_at_width<Fma, VXC_F32, 32, 64, 96, 128>(ctx, *product, *tiling);
}
