// The fused convolution on the tensor cores of sm_80 and later.
#include "kernels/conv_fused.cuh"

namespace vxc {
namespace {

template <vxc_dtype Type, int Width> struct Mma : WarpTile<Type, Width, Width % 64 ? 1 : 2> {
    __device__ void multiply(uint32_t stages, uint32_t index) {
        const uint32_t stage = stages + index * Mma::stage_bytes;
        const int lane = threadIdx.x % 32;
        const int row = Mma::first_row() + lane % 16;
        const int column = Mma::first_column() + lane % 8 + lane / 16 * 8;
#pragma unroll
        for (int piece = 0; piece < step_pieces; piece += 2) {
            uint32_t a[Mma::fragments][4], b[4];
#pragma unroll
            for (int f = 0; f < Mma::fragments; f++)
                load_matrices(a[f], stage + row_offset(row, piece + lane / 16) + 16 * f * VXC_STEP_BYTES);
#pragma unroll
            for (int c = 0; c < Mma::warp_columns; c += 16) {
                load_matrices(b, stage + weight_offset(Width, column + c, piece + lane / 8 % 2));
#pragma unroll
                for (int f = 0; f < Mma::fragments; f++) {
                    mma<Type>(this->sums[f] + c / 2, a[f], b[0], b[1]);
                    mma<Type>(this->sums[f] + c / 2 + 4, a[f], b[2], b[3]);
                }
            }
        }
    }
};

} // namespace
} // namespace vxc

vxc_status vxc_product_mma(vxc_context *ctx, const vxc_product *product, const vxc_tiling *tiling) {
    return vxc::launch_on_tensor_cores<vxc::Mma, 32, 64, 96, 128>(ctx, *product, *tiling);
}
