// The fused weight gradient by mma.sync or by FMA. Tiles are square, and each of four warps sums a quarter.
#include "kernels/common/emulation.h"
#include "kernels/wgrad/implicit_gemm.cuh"

namespace vxc {
namespace {

enum Multiplier { by_fma, by_mma, by_emulation };

template <vxc_dtype Type, Multiplier How, int Tile>
struct Quarters : OuterTile<Type, Tile, Tile, Tile / 32, Tile / 2> {
    using Base = OuterTile<Type, Tile, Tile, Tile / 32, Tile / 2>;
    using Base::element, Base::first_in, Base::first_out, Base::lane, Base::sums;
    using Sum = typename Base::Sum;
    static constexpr bool asynchronous = false;
    static constexpr int edge = Tile / 2; // of a warp's quarter
    static constexpr int step_pairs = (Tile == 32 ? 128 : 64) / element;
    static constexpr int pitch = (Tile + 8) * element; // the padding spreads a column over the banks
    static constexpr int side_bytes = step_pairs * pitch, stage_bytes = 2 * side_bytes,
                         alignment = VXC_VEC16_BYTES;
    // Turing's copies are not asynchronous, so more stages would only take its shared memory.
    static constexpr __host__ __device__ int stages_on(int arch) { return arch < 80 ? 2 : 4; }
    static constexpr int stages = stages_on(VXC_CODE_ARCH), steps_ahead = stages - 1,
                         blocks_per_sm = VXC_MMA_OUTER_BLOCKS(Tile);

    static __device__ int offset(Side side, int pair, int vec16) {
        return side * side_bytes + pair * pitch + vec16 * VXC_VEC16_BYTES;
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
            for (int q = 0; q < 4; q++) {
                const float x = value(side, pair + lane() % 4 + q / 2 * 4, channel + lane() / 4 + q % 2 * 8);
                m[q] = How == by_emulation ? __float_as_uint(x) : round_to_tf32(x);
            }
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

    // As common/emulation.h says. Two slices of 8 pairs are one short sum.
    __device__ void multiply_by_emulation(const char *in, const char *out) {
        constexpr int fragments = edge / 16;
#pragma unroll
        for (int pair = 0; pair < step_pairs; pair += 16) {
            uint32_t values[2 * fragments][4], others[2][4];
#pragma unroll
            for (int i = 0; i < 2 * fragments; i++)
                load_fragment(values[i], in, pair + i % 2 * 8, first_in() + i / 2 * 16);
            const SplitFragments<2 * fragments> a(values, VXC_SIDE_A);
#pragma unroll
            for (int c = 0; c < edge; c += 16) {
#pragma unroll
                for (int s = 0; s < 2; s++) load_fragment(others[s], out, pair + 8 * s, first_out() + c);
                const SplitFragments<2> b(others, VXC_SIDE_B);
#pragma unroll
                for (int i = 0; i < 2 * fragments; i++) {
                    const int f = i / 2, h = i % 2;
                    float part[4] = {};
#pragma unroll
                    for (int s = 0; s < 2; s++)
                        mma<VXC_F32>(part, a.high[2 * f + s], b.high[s][h], b.high[s][h + 2]);
#pragma unroll
                    for (int s = 0; s < 2; s++)
                        mma<VXC_BF16>(part, a.bracket[2 * f + s], b.bracket[s][h], b.bracket[s][h + 2]);
#pragma unroll
                    for (int e = 0; e < 4; e++) sums[f][c / 2 + 4 * h + e] += part[e];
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
        if constexpr (How == by_mma) multiply_on_tensor_cores(stage, stage + side_bytes);
        if constexpr (How == by_emulation) multiply_by_emulation(stage, stage + side_bytes);
        if constexpr (How == by_fma) multiply_by_fma(stage, stage + side_bytes);
    }
};

template <vxc_dtype Type, Multiplier How> struct Family {
    template <int Tile> using Engine = Quarters<Type, How, Tile>;
};

template <vxc_dtype Type, Multiplier How>
constexpr auto launch_any = launch_outer_at<Family<Type, How>::template Engine, 32, 64, 96, 128>;

} // namespace
} // namespace vxc

vxc_status vxc_wgrad_mma(vxc_context *ctx, const vxc_wgrad_problem *p, vxc_outer_tiling tiling) {
    using namespace vxc;
    switch (p->weights.dtype) {
    case VXC_F16: return launch_any<VXC_F16, by_mma>(ctx, *p, tiling.out);
    case VXC_BF16: return launch_any<VXC_BF16, by_mma>(ctx, *p, tiling.out);
    case VXC_F64: return launch_outer<Quarters<VXC_F64, by_fma, 32>>(ctx, *p);
    default:
        if (p->weights.emulated) return launch_any<VXC_F32, by_emulation>(ctx, *p, tiling.out);
        return (p->weights.tf32 ? launch_any<VXC_F32, by_mma> : launch_any<VXC_F32, by_fma>)(ctx, *p,
                                                                                             tiling.out);
    }
}
