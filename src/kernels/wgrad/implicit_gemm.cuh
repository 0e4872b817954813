// The fused weight gradient, an implicit GEMM. A block takes one span of pairs and one tile of the weights.
// It gathers both sides' rows into a ring of stages in shared memory, with the pairs as the inner dimension,
// and the rows' numbers into a second ring that runs further ahead. An Engine lays out a stage and multiplies
// it.
#pragma once

#include <type_traits>

#include "core/gate/gate.cuh"
#include "kernels/ptx/pipeline.cuh"
#include "kernels/wgrad/wgrad.h"

namespace vxc {

enum Side { in_side, out_side };

// What the engines share: a warp sums Fragments x 16 input channels by Columns output channels. Sum 4 * n + 2
// * h + e of fragment f is at input channel 16 * f + 8 * h + lane / 4, and output channel 8 * n + 2 * (lane %
// 4) + e.
template <vxc_dtype Type, int In, int Out, int Fragments, int Columns> struct OuterTile {
    using Sum = std::conditional_t<Type == VXC_F64, double, float>;
    static constexpr int element = Type == VXC_F64 ? 8 : Type == VXC_F32 ? 4 : 2;
    static constexpr int tile_in = In, tile_out = Out, warp_columns = Out / Columns;
    static constexpr int threads = 32 * In / (16 * Fragments) * warp_columns;

    Sum sums[Fragments][Columns / 2] = {};

    static __device__ int lane() { return threadIdx.x % 32; }
    static __device__ int first_in() { return threadIdx.x / 32 / warp_columns * 16 * Fragments; }
    static __device__ int first_out() { return threadIdx.x / 32 % warp_columns * Columns; }

    // `part` is a whole [Cin, Cout] matrix, and the tile starts at (in, out) in it.
    __device__ void store(Sum *part, const vxc_packed_weights &w, int in, int out) const {
        struct alignas(2 * sizeof(Sum)) Two {
            Sum first, second;
        };
        const int first_column = out + first_out() + lane() % 4 * 2,
                  columns = int(w.out_channels) - first_column;
#pragma unroll
        for (int r = 0; r < 2 * Fragments; r++) {
            const int row = in + first_in() + 8 * r + lane() / 4;
            if (row >= w.in_channels) continue;
            Sum *const to = part + row * w.out_channels + first_column;
#pragma unroll
            for (int c = 0; c < Columns; c += 8) {
                const Two two{sums[r / 2][c / 2 + r % 2 * 2], sums[r / 2][c / 2 + r % 2 * 2 + 1]};
                if (c >= columns) break;
                if (w.out_channels % 2 == 0) {
                    *reinterpret_cast<Two *>(to + c) = two;
                } else {
                    to[c] = two.first;
                    if (c + 1 < columns) to[c + 1] = two.second;
                }
            }
        }
    }
};

// Copies one side of a step, whose `rows` are -1 past the last pair.
template <class Engine, Side side>
__device__ __forceinline__ void gather_side(uint32_t stage, const vxc_tensor &from, int first_channel,
                                            const int *rows) {
    constexpr int vec16_channels = VXC_VEC16_BYTES / Engine::element;
    constexpr int vec16s = (side == in_side ? Engine::tile_in : Engine::tile_out) / vec16_channels;
    constexpr int count = Engine::step_pairs * vec16s;
    const int pitch = int(from.stride) * Engine::element;
#pragma unroll
    for (int i = 0; i < count; i += Engine::threads) {
        if (count % Engine::threads && i + threadIdx.x >= count) break;
        const int pair = (i + threadIdx.x) / vec16s, vec16 = (i + threadIdx.x) % vec16s;
        const int channel = first_channel + vec16 * vec16_channels, row = rows[pair];
        gather_vec16(stage + Engine::offset(side, pair, vec16),
                     static_cast<const char *>(from.data) + channel * Engine::element,
                     channel < int(from.channels) ? row : -1, pitch);
    }
}

// Adds the pairs [begin, end) to the tile that starts at channels (in, out).
template <class Engine>
__device__ __forceinline__ void add_pairs(Engine &engine, const vxc_wgrad_problem &p, int in, int out,
                                          int begin, int end) {
    constexpr int ahead = Engine::steps_ahead, step_pairs = Engine::step_pairs;
    extern __shared__ char dynamic[];
    __shared__ int shared_rows[ahead + 1][2][step_pairs];
    auto &rows = kept(shared_rows);
    static_assert(2 * step_pairs <= Engine::threads);
    const uint32_t ring =
        uniform((shared_address(dynamic) + Engine::alignment - 1) & ~uint32_t{Engine::alignment - 1});
    const auto stage = [&](unsigned step) { return ring + step % Engine::stages * Engine::stage_bytes; };
    const int steps = (end - begin + step_pairs - 1) / step_pairs;
    const int side = threadIdx.x / step_pairs, slot = threadIdx.x % step_pairs;
    const int32_t *const list = side == in_side ? p.pairs.in_rows : p.pairs.out_rows;

    for (int step = -2 * ahead; step < steps; step++) {
        await_copies<ahead - 1>();
        Engine::publish();
        __syncthreads();
        if (Engine::asynchronous && step >= 0) engine.multiply(stage(step));
        if (const unsigned listed = step + 2 * ahead; listed < steps && side <= out_side) {
            int *const row = &rows[listed % (ahead + 1)][side][slot];
            const int place = listed * step_pairs + slot;
            if (list && place < end - begin)
                copy_word(shared_address(row), list + begin + place);
            else
                *row = place < end - begin ? begin + place : -1;
        }
        if (const unsigned gathered = step + ahead; gathered < steps) {
            gather_side<Engine, in_side>(stage(gathered), p.in, in, rows[gathered % (ahead + 1)][in_side]);
            gather_side<Engine, out_side>(stage(gathered), p.grad_out, out,
                                          rows[gathered % (ahead + 1)][out_side]);
        }
        commit_copies();
        if (!Engine::asynchronous && step >= 0) engine.multiply(stage(step));
        engine.template await<1>();
    }
    engine.template await<0>();
}

template <class Engine>
__global__ void __launch_bounds__(Engine::threads, Engine::blocks_per_sm)
    outer_kernel(const __grid_constant__ vxc_wgrad_problem p) {
    const vxc_packed_weights &w = p.weights;
    const int out_tiles = (int(w.out_channels) + Engine::tile_out - 1) / Engine::tile_out;
    const int tiles = gridDim.x / int(p.spans), span = blockIdx.x / tiles;
    const int in = blockIdx.x % tiles / out_tiles * Engine::tile_in,
              out = blockIdx.x % out_tiles * Engine::tile_out;
    await_previous_kernel();
    for (vxc_part part = vxc_next_part(&p, span, -1); part.begin < part.end;
         part = vxc_next_part(&p, span, part.end)) {
        Engine engine;
        add_pairs(engine, p, in, out, int(part.begin), int(part.end));
        auto *parts = static_cast<typename Engine::Sum *>(p.parts.data);
        engine.store(parts + (span + part.offset) * w.in_channels * w.out_channels, w, in, out);
    }
}

template <class Engine> vxc_status launch_outer(vxc_context *ctx, const vxc_wgrad_problem &p) {
    const int64_t tiles = vxc_ceil_div(p.weights.in_channels, Engine::tile_in) *
                          vxc_ceil_div(p.weights.out_channels, Engine::tile_out);
    return launch(ctx, "the fused weight gradient", outer_kernel<Engine>, p.spans * tiles, Engine::threads,
                  Engine::stages_on(ctx->gpu.code_arch) * Engine::stage_bytes + Engine::alignment, p);
}

// Launches Engine<width>, where `width` is one of the listed ones.
template <template <int> class Engine, int Width, int... Wider>
vxc_status launch_outer_at(vxc_context *ctx, const vxc_wgrad_problem &p, int width) {
    if constexpr (sizeof...(Wider) > 0)
        if (width > Width) return launch_outer_at<Engine, Wider...>(ctx, p, width);
    return launch_outer<Engine<Width>>(ctx, p);
}

} // namespace vxc
