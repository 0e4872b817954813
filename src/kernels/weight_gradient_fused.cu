// The fused weight gradient. A block takes one span of pairs and one square tile of the weights. It gathers
// both sides' rows into shared memory, with the pairs as the inner dimension, and its four warps sum a
// quarter each.
#include <type_traits>

#include "kernels/ptx.cuh"
#include "kernels/weight_gradient_loops.h"

namespace vxc {
namespace {

constexpr int threads = 128;
constexpr int stages = 4;
constexpr int batch_pairs = 1024; // whose rows are looked up at once

template <vxc_dtype Type, bool TensorCores, int Tile> struct OuterTile {
    using Sum = std::conditional_t<Type == VXC_F64, double, float>;
    static constexpr int element = Type == VXC_F64 ? 8 : Type == VXC_F32 ? 4 : 2;
    static constexpr int edge = Tile / 2; // of a warp's quarter
    static constexpr int step_pairs = (Tile == 32 ? 128 : 64) / element;
    static constexpr int pieces = Tile * element / VXC_PIECE_BYTES;
    static constexpr int pitch = (Tile + 8) * element; // the padding spreads a column over the banks
    static constexpr int side_bytes = step_pairs * pitch;

    // Sum 4 * n + 2 * h + e of fragment f is at input channel 16 * f + 8 * h + lane / 4, and output channel
    // 8 * n + 2 * (lane % 4) + e.
    Sum sums[edge / 16][edge / 2] = {};

    static __device__ int lane() { return threadIdx.x % 32; }
    static __device__ int first_in() { return threadIdx.x / 64 * edge; }
    static __device__ int first_out() { return threadIdx.x / 32 % 2 * edge; }

    // Copies one side of a step. `rows` lists its pairs' rows, of which `count` exist.
    static __device__ void gather(char *to, const vxc_tensor &from, int first_channel, const int *rows,
                                  int count) {
#pragma unroll
        for (int i = 0; i < step_pairs * pieces; i += threads) {
            const int pair = (i + threadIdx.x) / pieces, piece = (i + threadIdx.x) % pieces;
            const int channel = first_channel + piece * (VXC_PIECE_BYTES / element);
            const bool present = pair < count && channel < from.channels;
            const int64_t at = present ? rows[pair] * from.stride + channel : 0;
            copy_piece(shared_address(to + pair * pitch + piece * VXC_PIECE_BYTES),
                       static_cast<const char *>(from.data) + at * element, present);
        }
    }
    static_assert(step_pairs * pieces % threads == 0);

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

    __device__ void multiply(const char *stage) {
        if constexpr (TensorCores)
            multiply_on_tensor_cores(stage, stage + side_bytes);
        else
            multiply_by_fma(stage, stage + side_bytes);
    }

    // `part` is a whole [Cin, Cout] matrix, and the tile starts at (in, out) in it.
    __device__ void store(Sum *part, const vxc_packed_weights &w, int in, int out) const {
        struct alignas(2 * sizeof(Sum)) Two {
            Sum first, second;
        };
#pragma unroll
        for (int r = 0; r < edge / 8; r++) {
            const int row = in + first_in() + 8 * r + lane() / 4;
#pragma unroll
            for (int n = 0; n < edge / 8; n++) {
                const int column = out + first_out() + 8 * n + lane() % 4 * 2;
                const Two two{sums[r / 2][4 * n + r % 2 * 2], sums[r / 2][4 * n + r % 2 * 2 + 1]};
                if (row >= w.in_channels || column >= w.out_channels) continue;
                Sum *to = part + row * w.out_channels + column;
                if (w.out_channels % 2 == 0) {
                    *reinterpret_cast<Two *>(to) = two;
                } else {
                    to[0] = two.first;
                    if (column + 1 < w.out_channels) to[1] = two.second;
                }
            }
        }
    }
};

// Adds `count` pairs, from pair `first`, to the tile that starts at channels (in, out).
template <class Outer>
__device__ __forceinline__ void add_batch(Outer &outer, const vxc_outer_product &p, int in, int out,
                                          int first, int count) {
    extern __shared__ __align__(16) char ring[];
    __shared__ int in_rows[batch_pairs], out_rows[batch_pairs];
    __syncthreads(); // the last batch is done with all three
#pragma unroll
    for (int n = 0; n < batch_pairs; n += threads) {
        const int i = n + threadIdx.x, pair = first + min(i, count - 1);
        in_rows[i] = p.pairs.in_rows ? p.pairs.in_rows[pair] : pair;
        out_rows[i] = p.pairs.out_rows ? p.pairs.out_rows[pair] : pair;
    }
    __syncthreads();

    const auto stage = [&](int step) { return ring + unsigned(step) % stages * 2 * Outer::side_bytes; };
    const int steps = (count + Outer::step_pairs - 1) / Outer::step_pairs;
    for (int step = 1 - stages; step < steps; step++) {
        if (step >= 0) {
            await_copies<stages - 2>();
            __syncthreads();
        }
        const int ahead = step + stages - 1, done = ahead * Outer::step_pairs;
        if (ahead < steps) {
            Outer::gather(stage(ahead), p.in, in, in_rows + done, count - done);
            Outer::gather(stage(ahead) + Outer::side_bytes, p.grad_out, out, out_rows + done, count - done);
        }
        commit_copies();
        if (step >= 0) outer.multiply(stage(step));
    }
}

template <vxc_dtype Type, bool TensorCores, int Tile>
__global__ void __launch_bounds__(threads, Tile <= 64 ? 4 : 2)
    outer_kernel(const __grid_constant__ vxc_outer_product p) {
    using Outer = OuterTile<Type, TensorCores, Tile>;
    const vxc_packed_weights &w = p.weights;
    const int out_tiles = (int(w.out_channels) + Tile - 1) / Tile, tiles = gridDim.x / int(p.spans);
    const int span = blockIdx.x / tiles, in = blockIdx.x % tiles / out_tiles * Tile,
              out = blockIdx.x % out_tiles * Tile;
    await_previous_kernel();
    for (vxc_part part = vxc_next_part(&p, span, -1); part.begin < part.end;
         part = vxc_next_part(&p, span, part.end)) {
        Outer outer;
        for (int64_t first = part.begin; first < part.end; first += batch_pairs)
            add_batch(outer, p, in, out, int(first), int(vxc_min(part.end - first, batch_pairs)));
        auto *parts = static_cast<typename Outer::Sum *>(p.parts.data);
        outer.store(parts + (span + part.offset) * w.in_channels * w.out_channels, w, in, out);
    }
}

// Launches the kernel for `tile`, which is one of the listed ones.
template <vxc_dtype Type, bool TensorCores, int Tile, int... Larger>
vxc_status launch_tile(vxc_context *ctx, const vxc_outer_product &p, int tile) {
    if constexpr (sizeof...(Larger) > 0)
        if (tile > Tile) return launch_tile<Type, TensorCores, Larger...>(ctx, p, tile);
    const int64_t tiles =
        vxc_ceil_div(p.weights.in_channels, Tile) * vxc_ceil_div(p.weights.out_channels, Tile);
    return launch(ctx, "the fused weight gradient", outer_kernel<Type, TensorCores, Tile>, p.spans * tiles,
                  threads, stages * 2 * OuterTile<Type, TensorCores, Tile>::side_bytes, p);
}

template <vxc_dtype Type, bool TensorCores>
constexpr auto launch_any_tile = launch_tile<Type, TensorCores, 32, 64, 96, 128>;

} // namespace
} // namespace vxc

vxc_status vxc_outer_product_fused(vxc_context *ctx, const vxc_outer_product *p, int32_t tile) {
    using namespace vxc;
    switch (p->weights.dtype) {
    case VXC_F16: return launch_any_tile<VXC_F16, true>(ctx, *p, tile);
    case VXC_BF16: return launch_any_tile<VXC_BF16, true>(ctx, *p, tile);
    case VXC_F64: return launch_tile<VXC_F64, false, 32>(ctx, *p, tile);
    default:
        return (p->weights.tf32 ? launch_any_tile<VXC_F32, true> : launch_any_tile<VXC_F32, false>)(ctx, *p,
                                                                                                    tile);
    }
}
