// The fused weight gradient by mma.sync or by FMA. Tiles are square, and each of four warps sums a quarter.
#include "kernels/weight_gradient_fused.cuh"

namespace vxc {
namespace {

template <vxc_dtype Type, bool TensorCores, int Tile>
struct Quarters : OuterTile<Type, Tile, Tile, Tile / 32, Tile / 2> {
    using Base = OuterTile<Type, Tile, Tile, Tile / 32, Tile / 2>;
    using Base::element, Base::first_in, Base::first_out, Base::lane, Base::sums;
    using Sum = typename Base::Sum;
    static constexpr bool asynchronous = false;
    static constexpr int edge = Tile / 2; // of a warp's quarter
    static constexpr int step_pairs = (Tile == 32 ? 128 : 64) / element;
    static constexpr int pitch = (Tile + 8) * element; // the padding spreads a column over the banks
    static constexpr int side_bytes = step_pairs * pitch, stage_bytes = 2 * side_bytes,
                         alignment = VXC_PIECE_BYTES;
    static constexpr int steps_ahead = 3, stages = steps_ahead + 1,
                         blocks_per_sm = VXC_MMA_OUTER_BLOCKS(Tile);

    static __device__ int offset(Side side, int pair, int piece) {
        return side * side_bytes + pair * pitch + piece * VXC_PIECE_BYTES;
    }
    static __device__ void publish() {}
    template <int InFlight> __device__ void await() {}

    static __device__ const char *at(const char *side, int pair, int channel) {
        return side + pair * pitch + channel * element;
    }
    static __device__ Sum value(const char *side, int pair, int channel) {
        return *reinterpret_cast<const Sum *>(at(side, pair, channel));
    }

    // The tensor cores' operands for 16 channels of 32 bytes' worth of pairs, as four quarters: bit 0 of the
    // index picks the upper 8 channels, and bit 1 the later pairs.
    static __device__ void load_fragment(uint32_t (&m)[4], const char *side, int pair, int channel) {
        if constexpr (element == 2) {
            load_matrices_transposed(m, shared_address(at(side, pair + lane() % 8 + lane() / 16 * 8,
                                                          channel + lane() / 8 % 2 * 8)));
        } else {
#pragma unroll
            for (int q = 0; q < 4; q++)
                m[q] = round_to_tf32(
                    value(side, pair + lane() % 4 + q / 2 * 4, channel + lane() / 4 + q % 2 * 8));
        }
    }

    __device__ void multiply_on_tensor_cores(const char *in, const char *out) {
#pragma unroll
        for (int pair = 0; pair < step_pairs; pair += 32 / element) {
            uint32_t a[edge / 16][4], b[4];
#pragma unroll
            for (int f = 0; f < edge / 16; f++) load_fragment(a[f], in, pair, first_in() + 16 * f);
#pragma unroll
            for (int c = 0; c < edge; c += 16) {
                load_fragment(b, out, pair, first_out() + c);
#pragma unroll
                for (int f = 0; f < edge / 16; f++) {
                    mma<Type>(sums[f] + c / 2, a[f], b[0], b[2]);
                    mma<Type>(sums[f] + c / 2 + 4, a[f], b[1], b[3]);
                }
            }
        }
    }

    __device__ void multiply_by_fma(const char *in, const char *out) {
#pragma unroll 2
        for (int pair = 0; pair < step_pairs; pair++) {
            Sum a[edge / 8];
#pragma unroll
            for (int r = 0; r < edge / 8; r++) a[r] = value(in, pair, first_in() + 8 * r + lane() / 4);
#pragma unroll
            for (int c = 0; c < edge / 4; c++) {
                const Sum b = value(out, pair, first_out() + c / 2 * 8 + lane() % 4 * 2 + c % 2);
#pragma unroll
                for (int r = 0; r < edge / 8; r++) {
                    Sum &sum = sums[r / 2][c / 2 * 4 + r % 2 * 2 + c % 2];
                    sum = fma(a[r], b, sum);
                }
            }
        }
    }

    __device__ void multiply(uint32_t address) {
        const char *const stage = static_cast<const char *>(__cvta_shared_to_generic(address));
        if constexpr (TensorCores)
            multiply_on_tensor_cores(stage, stage + side_bytes);
        else
            multiply_by_fma(stage, stage + side_bytes);
    }
};

template <vxc_dtype Type, bool TensorCores> struct Family {
    template <int Tile> using Engine = Quarters<Type, TensorCores, Tile>;
};

template <vxc_dtype Type, bool TensorCores>
constexpr auto launch_any = launch_outer_at<Family<Type, TensorCores>::template Engine, 32, 64, 96, 128>;

} // namespace
} // namespace vxc

vxc_status vxc_outer_product_mma(vxc_context *ctx, const vxc_outer_product *p, vxc_outer_tiling tiling) {
    using namespace vxc;
    switch (p->weights.dtype) {
    case VXC_F16: return launch_any<VXC_F16, true>(ctx, *p, tiling.out);
    case VXC_BF16: return launch_any<VXC_BF16, true>(ctx, *p, tiling.out);
    case VXC_F64: return launch_outer<Quarters<VXC_F64, false, 32>>(ctx, *p);
    default:
        return (p->weights.tf32 ? launch_any<VXC_F32, true> : launch_any<VXC_F32, false>)(ctx, *p,
                                                                                          tiling.out);
    }
}
