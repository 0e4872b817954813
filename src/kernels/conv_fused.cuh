// The fused convolution: gather, multiply, finish and store in one kernel.
//
// One block stays on each SM and owns whole tiles of output rows, in Engine::width of their channels, so it
// needs no atomics. A tile's inner dimension runs through its offsets and, within each, through the input
// channels in 16-byte pieces; 8 pieces are a step. The block's warps have four roles, joined by two rings:
//
//   map reader --chunks--> row gatherers and weight loader --stages--> multipliers
//
// so the loads of later steps and tiles are in flight while a step is multiplied or a tile is stored. An
// Engine multiplies one stage, and is all that differs between wgmma, mma.sync and FMA.
#pragma once

#include "kernels/conv_loads.cuh"
#include "kernels/lanes.h"

namespace vxc {

// What the engines share: a warp sums Fragments x 16 rows, in the layout of the tensor cores. In a fragment,
// sum 4 * n + 2 * h + e of lane l belongs to row 8 * h + l / 4 and column 8 * n + 2 * (l % 4) + e.
template <vxc_dtype Type, int Width, int Fragments> struct WarpTile {
    using Sum = std::conditional_t<Type == VXC_F64, double, float>;
    static constexpr vxc_dtype dtype = Type;
    static constexpr int width = Width, fragments = Fragments, warp_columns = Width / Fragments;
    static constexpr int stage_bytes = (VXC_TILE_ROWS + Width) * VXC_STEP_BYTES;
    // Wide tiles need the registers, and their long steps leave the gatherers time.
    static constexpr int gather_warps = Width > 128 ? 2 : 4;
    static constexpr int threads = 32 * (multiply_warps + gather_warps + 2);
    static constexpr bool asynchronous = false; // multiply() may return before it has read the stage
    static_assert(warp_columns % VXC_COLUMN_GROUP == 0);

    Sum sums[Fragments][warp_columns / 2] = {};

    static __device__ int first_row() { return threadIdx.x / 32 / Fragments * Fragments * 16; }
    static __device__ int first_column() { return threadIdx.x / 32 % Fragments * warp_columns; }
};

template <class Engine> struct alignas(16) ChannelTerms {
    typename Engine::Sum scale[Engine::width], bias[Engine::width], negative_slope;

    // For all the multipliers.
    __device__ void load(const vxc_finish &finish, int first_column) {
        const int i = threadIdx.x;
        if (i == 0) negative_slope = typename Engine::Sum(finish.negative_slope);
        if (i < Engine::width) {
            typename Engine::Sum own_scale = 1, own_bias = 0;
            const bool inside = first_column + i < finish.out.channels;
            if (inside && finish.scale.data) vxc_load_one(&finish.scale, 0, first_column + i, &own_scale);
            if (inside && finish.bias.data) vxc_load_one(&finish.bias, 0, first_column + i, &own_bias);
            scale[i] = own_scale;
            bias[i] = own_bias;
        }
        asm volatile("bar.sync 1, %0;" ::"n"(32 * multiply_warps) : "memory");
    }
};

// `sums` are those of one fragment, from the first that belongs to `row`.
template <class Engine>
__device__ __forceinline__ void finish_row(const vxc_finish &finish, const ChannelTerms<Engine> &terms,
                                           const typename Engine::Sum *sums, int64_t row, int first_column) {
    const int element = vxc_element_size(Engine::dtype);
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
        if (finish.relu) vxc_rectify(v, terms.negative_slope);
        vxc_store_at(start(finish.out) + c * element, Engine::dtype, remaining - c, v);
    }
}

template <class Engine>
__device__ __forceinline__ void multiply_tiles(const FusedArgs &args, const Share &share, Rings &rings,
                                               uint32_t stages) {
    __shared__ ChannelTerms<Engine> terms;
    terms.load(args.finish, share.first_column);
    Turn turn;
    for (int tile = 0; tile < share.tiles; tile++) {
        Engine engine;
        Stage *stage = nullptr;
        do {
            Stage *previous = stage;
            stage = &rings.stages[turn.index];
            turn.await_full(*stage);
            engine.multiply(stages + turn.index * Engine::stage_bytes);
            if constexpr (Engine::asynchronous) {
                engine.template await<1>();
                if (previous) previous->empty.warp_arrive();
            }
            turn.advance(args.stages);
            if (stage->ends_tile) break;
            if constexpr (!Engine::asynchronous) stage->empty.warp_arrive();
        } while (true);

        int rows[2 * Engine::fragments];
#pragma unroll
        for (int i = 0; i < 2 * Engine::fragments; i++)
            rows[i] = stage->rows.row[Engine::first_row() + 8 * i + threadIdx.x % 32 / 4];
        if constexpr (Engine::asynchronous) engine.template await<0>();
        stage->empty.warp_arrive();
#pragma unroll
        for (int i = 0; i < 2 * Engine::fragments; i++)
            if (rows[i] >= 0)
                finish_row(args.finish, terms, engine.sums[i / 2] + i % 2 * 2, rows[i], share.first_column);
    }
}

template <class Engine>
__global__ void __launch_bounds__(Engine::threads, 1) fused_kernel(const __grid_constant__ FusedArgs args) {
    extern __shared__ char dynamic[];
    __shared__ Rings rings;
    static_assert(sizeof(Rings) + sizeof(ChannelTerms<Engine>) + stage_alignment <= VXC_FUSED_OVERHEAD);
    const uint32_t stages = (shared_address(dynamic) + stage_alignment - 1) & ~uint32_t{stage_alignment - 1};
    const Share share(args, Engine::width);
    rings.init<Engine>();
    await_previous_kernel();

    const int loader = __shfl_sync(~0u, int(threadIdx.x / 32), 0) - multiply_warps;
    if (loader < 0)
        multiply_tiles<Engine>(args, share, rings, stages);
    else if (loader < Engine::gather_warps)
        gather_rows<Engine>(args, share, rings, stages);
    else if (loader == Engine::gather_warps)
        load_weights<Engine>(args, share, rings, stages);
    else
        read_map(args, share, rings);
    if (loader >= 0) await_all_copies();
}

template <class Engine> vxc_status launch_fused(vxc_context *ctx, const vxc_product &product) {
    const vxc_tensor &in = product.in;
    const int element = vxc_element_size(in.dtype);
    FusedArgs args{};
    args.schedule = product.schedule;
    args.finish = product.finish;
    args.in = static_cast<const char *>(in.data);
    args.weights = static_cast<const char *>(product.weights.packed.data);
    args.in_pitch = uint32_t(in.stride * element);
    args.pieces = int(in.channels * element / VXC_PIECE_BYTES);
    args.columns = int(vxc_round_up(product.weights.out_channels, VXC_COLUMN_GROUP));
    args.column_tiles = int(vxc_ceil_div(args.columns, Engine::width));
    args.stages = vxc_fused_stages(&ctx->gpu, Engine::width);
    const int64_t blocks_per_column =
        vxc_min(product.schedule.tiles, vxc_max(ctx->gpu.multiprocessors / args.column_tiles, 1));
    return launch(ctx, "the fused convolution", fused_kernel<Engine>, blocks_per_column * args.column_tiles,
                  Engine::threads, args.stages * Engine::stage_bytes + stage_alignment, args);
}

// Launches Engine<Type, width>, where `width` is one of the listed ones.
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
