// The fused convolution: gather, multiply, finish and store in one kernel.
//
// A block owns one tile of output rows and Engine::width of their channels, so it needs no atomics. The
// product's inner dimension runs through the tile's offsets and, within each, through the input channels in
// 16-byte pieces. A step is 8 pieces: a stage of shared memory then holds 128 bytes for each row and for each
// weight column. An Engine multiplies stages, and is all that differs between wgmma, mma.sync and FMA.
#pragma once

#include <type_traits>

#include "kernels/conv.h"
#include "kernels/lanes.h"
#include "kernels/ptx.cuh"

namespace vxc {

constexpr int fused_threads = 256;
constexpr int step_pieces = 8;
constexpr int step_bytes = step_pieces * VXC_PIECE_BYTES;
constexpr int stage_alignment = 8 * step_bytes; // the period of the swizzle

// Where a stage holds a piece. Its first VXC_TILE_ROWS lines are input rows, and the rest weight columns.
// The swizzle spreads a piece of 8 adjacent lines over all banks, and is the one that wgmma expects.
__device__ __forceinline__ uint32_t piece_offset(int line, int piece) {
    return line * step_bytes + (piece ^ line % 8) * VXC_PIECE_BYTES;
}

// What the engines share: a warp sums Fragments x 16 rows, in the layout of the tensor cores. In a fragment,
// sum 4 * n + 2 * h + e of lane l belongs to row 8 * h + l / 4 and column 8 * n + 2 * (l % 4) + e.
template <vxc_dtype Type, int Width, int Fragments> struct WarpTile {
    using Sum = std::conditional_t<Type == VXC_F64, double, float>;
    static constexpr vxc_dtype dtype = Type;
    static constexpr int width = Width, fragments = Fragments, warp_columns = Width / Fragments;
    static constexpr int lookahead = 2; // steps whose loads are in flight
    static constexpr int stages = lookahead + 1;
    static_assert(warp_columns % VXC_COLUMN_GROUP == 0);

    Sum sums[Fragments][warp_columns / 2] = {};

    static __device__ int first_row() { return threadIdx.x / 32 / Fragments * Fragments * 16; }
    static __device__ int first_column() { return threadIdx.x / 32 % Fragments * warp_columns; }

    __device__ void before_barrier() {}
    __device__ void after_loads() {}
    __device__ void drain() {}
};

struct FusedArgs {
    vxc_schedule schedule;
    vxc_finish finish;
    const char *in, *weights;
    int64_t in_pitch;
    int pieces;                            // of an input row
    int offsets_per_step, pieces_per_step; // step_pieces, divided by `pieces`
    int columns;                           // of the packed weights
    int column_tiles;
};

// A thread copies one piece of every step: for 4 adjacent rows, and for every 32nd weight column.
template <int Width> class Gatherer {
  public:
    struct Step {
        int4 sources;
        int offset; // negative past the tile's last
        int piece;
    };

    __device__ Gatherer(const FusedArgs &args, vxc_tile tile, int first_column)
        : args_(args), tile_(tile), column_(first_column + line()), n_(lane() / args.pieces),
          piece_(lane() % args.pieces) {}

    // Reads the map for the next step. This runs a step ahead of the copies that need it.
    __device__ Step look_up() {
        const vxc_schedule *s = &args_.schedule;
        Step step{{-1, -1, -1, -1}, -1, piece_};
        if (n_ < tile_.used) {
            const auto own_row = [&](int i) { return vxc_tile_row(s, tile_.index, 4 * line() + i); };
            step.offset = vxc_tile_offset(s, tile_.index, n_);
            step.sources = s->sources
                               ? reinterpret_cast<const int4 *>(vxc_tile_sources(s, tile_.index, n_))[line()]
                               : make_int4(own_row(0), own_row(1), own_row(2), own_row(3));
        }
        n_ += args_.offsets_per_step;
        piece_ += args_.pieces_per_step;
        if (piece_ >= args_.pieces) piece_ -= args_.pieces, n_++;
        return step;
    }

    __device__ void copy(const Step &step, uint32_t stage) const {
        const int sources[4] = {step.sources.x, step.sources.y, step.sources.z, step.sources.w};
        const char *in = args_.in + int64_t{step.piece} * VXC_PIECE_BYTES;
#pragma unroll
        for (int i = 0; i < 4; i++)
            copy_piece(stage + piece_offset(4 * line() + i, lane()), in + max(sources[i], 0) * args_.in_pitch,
                       sources[i] >= 0);

        const int64_t pitch = int64_t{args_.pieces} * VXC_PIECE_BYTES;
        const char *weights = args_.weights + (int64_t{step.offset} * args_.columns + column_) * pitch +
                              int64_t{step.piece} * VXC_PIECE_BYTES;
#pragma unroll
        for (int i = 0; i < Width; i += lines) {
            const bool present = step.offset >= 0 && column_ + i < args_.columns;
            copy_piece(stage + piece_offset(VXC_TILE_ROWS + line(), lane()) + i * step_bytes,
                       present ? weights + i * pitch : args_.weights, present);
        }
    }

  private:
    static constexpr int lines = fused_threads / step_pieces;
    static_assert(4 * lines == VXC_TILE_ROWS && Width % lines == 0);
    static __device__ int lane() { return threadIdx.x % step_pieces; }
    static __device__ int line() { return threadIdx.x / step_pieces; }

    const FusedArgs &args_;
    const vxc_tile tile_;
    const int column_;
    int n_, piece_;
};

template <class Engine> struct alignas(16) ChannelTerms {
    typename Engine::Sum scale[Engine::width], bias[Engine::width];

    __device__ void load(const vxc_finish &finish, int first_column) {
        const int i = threadIdx.x;
        if (i >= Engine::width) return;
        scale[i] = 1;
        bias[i] = 0;
        if (first_column + i >= finish.out.channels) return;
        if (finish.scale.data) vxc_load_one(&finish.scale, 0, first_column + i, &scale[i]);
        if (finish.bias.data) vxc_load_one(&finish.bias, 0, first_column + i, &bias[i]);
    }
};

// `sums` are those of one fragment, from the first that belongs to `row`.
template <class Engine>
__device__ __forceinline__ void finish_row(const vxc_finish &finish, const ChannelTerms<Engine> &terms,
                                           const typename Engine::Sum *sums, int64_t row, int first_column) {
    constexpr int element = Engine::dtype == VXC_F64 ? 8 : Engine::dtype == VXC_F32 ? 4 : 2;
    const int own = Engine::first_column() + threadIdx.x % 4 * VXC_LANES;
    const int remaining = int(finish.out.channels) - first_column - own;
    const auto start = [&](const vxc_tensor &t) {
        return static_cast<char *>(t.data) + (row * t.stride + first_column + own) * element;
    };
#pragma unroll
    for (int c = 0; c < Engine::warp_columns; c += VXC_COLUMN_GROUP) {
        if (c >= remaining) break;
        typename Engine::Sum v[VXC_LANES], residual[VXC_LANES];
        VXC_EACH_LANE(l) v[l] = sums[c / 2 + l / 2 * 4 + l % 2];
        if (finish.scale.data || finish.bias.data) {
            VXC_EACH_LANE(l) v[l] = v[l] * terms.scale[own + c + l] + terms.bias[own + c + l];
        }
        if (finish.residual.data) {
            vxc_load_at(start(finish.residual) + c * element, Engine::dtype, remaining - c, residual);
            VXC_EACH_LANE(l) v[l] += residual[l];
        }
        if (finish.relu) {
            VXC_EACH_LANE(l) v[l] = v[l] < 0 ? 0 : v[l];
        }
        vxc_store_at(start(finish.out) + c * element, Engine::dtype, remaining - c, v);
    }
}

template <class Engine> constexpr int stage_bytes = (VXC_TILE_ROWS + Engine::width) * step_bytes;

template <class Engine>
__global__ void __launch_bounds__(fused_threads, Engine::blocks_per_sm)
    fused_kernel(const __grid_constant__ FusedArgs args) {
    extern __shared__ char dynamic[];
    __shared__ ChannelTerms<Engine> terms;
    const uint32_t stages = (shared_address(dynamic) + stage_alignment - 1) & ~uint32_t{stage_alignment - 1};
    const auto next = [](uint32_t stage) { return stage + 1 == Engine::stages ? 0 : stage + 1; };
    const vxc_schedule *schedule = &args.schedule;
    const int first_column = blockIdx.x % args.column_tiles * Engine::width;

    await_previous_kernel();
    const vxc_tile tile = vxc_queued_tile(schedule, blockIdx.x / args.column_tiles);
    const int steps = int(vxc_ceil_div(int64_t{tile.used} * args.pieces, step_pieces));
    Gatherer<Engine::width> gatherer(args, tile, first_column);
    typename Gatherer<Engine::width>::Step first[Engine::lookahead];
#pragma unroll
    for (auto &step : first) step = gatherer.look_up();
    auto ahead = gatherer.look_up();
    if (schedule->sources && threadIdx.x < tile.used * (VXC_TILE_ROWS / 32))
        prefetch(vxc_tile_sources(schedule, tile.index, 0) + threadIdx.x * 32);
    int rows[2 * Engine::fragments];
#pragma unroll
    for (int i = 0; i < 2 * Engine::fragments; i++)
        rows[i] = vxc_tile_row(schedule, tile.index, Engine::first_row() + 8 * i + threadIdx.x % 32 / 4);
#pragma unroll
    for (int i = 0; i < Engine::lookahead; i++) {
        if (i < steps) gatherer.copy(first[i], stages + i * stage_bytes<Engine>);
        commit_copies();
    }
    terms.load(args.finish, first_column);

    Engine engine;
    uint32_t reading = 0, writing = Engine::lookahead;
    for (int i = 0; i < steps; i++, reading = next(reading), writing = next(writing)) {
        await_copies<Engine::lookahead - 1>();
        engine.before_barrier();
        __syncthreads();
        if constexpr (Engine::asynchronous) engine.multiply(stages + reading * stage_bytes<Engine>);
        if (i + Engine::lookahead < steps) {
            gatherer.copy(ahead, stages + writing * stage_bytes<Engine>);
            ahead = gatherer.look_up();
        }
        commit_copies();
        if constexpr (!Engine::asynchronous) engine.multiply(stages + reading * stage_bytes<Engine>);
        engine.after_loads();
    }
    engine.drain();
    if (!steps) __syncthreads(); // for the terms

#pragma unroll
    for (int i = 0; i < 2 * Engine::fragments; i++)
        if (rows[i] >= 0)
            finish_row(args.finish, terms, engine.sums[i / 2] + i % 2 * 2, rows[i], first_column);
}

template <class Engine> vxc_status launch_fused(vxc_context *ctx, const vxc_product &product) {
    const vxc_tensor &in = product.in;
    const int element = vxc_element_size(in.dtype);
    const int pieces = int(in.channels * element / VXC_PIECE_BYTES);
    const int columns = int(vxc_round_up(product.weights.out_channels, VXC_COLUMN_GROUP));
    const FusedArgs args{product.schedule,
                         product.finish,
                         static_cast<const char *>(in.data),
                         static_cast<const char *>(product.weights.packed.data),
                         in.stride * element,
                         pieces,
                         step_pieces / pieces,
                         step_pieces % pieces,
                         columns,
                         int(vxc_ceil_div(columns, Engine::width))};
    return launch(ctx, "the fused convolution", fused_kernel<Engine>,
                  product.schedule.tiles * args.column_tiles, fused_threads,
                  Engine::stages * stage_bytes<Engine> + stage_alignment, args);
}

// Launches Engine<Type, width>, where `width` is one of Widths.
template <template <vxc_dtype, int> class Engine, vxc_dtype Type, int Width, int... Wider>
vxc_status launch_at_width(vxc_context *ctx, const vxc_product &product, int width) {
    if constexpr (sizeof...(Wider) > 0)
        if (width > Width) return launch_at_width<Engine, Type, Wider...>(ctx, product, width);
    return launch_fused<Engine<Type, Width>>(ctx, product);
}

// The same for the types of the tensor cores.
template <template <vxc_dtype, int> class Engine, int... Widths>
vxc_status launch_on_tensor_cores(vxc_context *ctx, const vxc_product &product, int width) {
    switch (product.in.dtype) {
    case VXC_F16: return launch_at_width<Engine, VXC_F16, Widths...>(ctx, product, width);
    case VXC_BF16: return launch_at_width<Engine, VXC_BF16, Widths...>(ctx, product, width);
    default: return launch_at_width<Engine, VXC_F32, Widths...>(ctx, product, width);
    }
}

} // namespace vxc
