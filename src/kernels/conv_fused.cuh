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

#include "kernels/conv_finish.cuh"
#include "kernels/conv_loads.cuh"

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

    static __device__ void take_registers() {} // from the loaders
    static __device__ void give_registers() {}
    static __device__ uint32_t operands(uint32_t stages) { return stages; } // for multiply()
    static __device__ int first_row() { return threadIdx.x / 32 / Fragments * Fragments * 16; }
    static __device__ int first_column() { return threadIdx.x / 32 % Fragments * warp_columns; }
};

template <class Engine>
__device__ __forceinline__ void multiply_tiles(const FusedArgs &args, const Share &share, Rings &rings,
                                               uint32_t stages) {
    __shared__ ChannelTerms<Engine> terms;
    terms.load(args.finish, share.first_column);
    const uint32_t operands = Engine::operands(stages);
    Turn turn;
    for (int tile = 0, tiles = uniform(share.tiles); tile < tiles; tile++) {
        Engine engine;
        Stage *stage = &rings.stages[turn.index];
        turn.await_full(*stage);
        engine.multiply(operands, turn.index);
        for (int steps = uniform(stage->steps); turn.advance(args.stages), --steps;) {
            Stage *const previous = stage;
            stage = &rings.stages[turn.index];
            if constexpr (!Engine::asynchronous) previous->empty.arrive();
            turn.await_full(*stage);
            engine.multiply(operands, turn.index);
            if constexpr (Engine::asynchronous) {
                engine.template await<1>();
                previous->empty.arrive();
            }
        }

        int rows[2 * Engine::fragments];
#pragma unroll
        for (int i = 0; i < 2 * Engine::fragments; i++)
            rows[i] = stage->rows.row[slot_of_row(Engine::first_row() + 8 * i + threadIdx.x % 32 / 4)];
        if constexpr (Engine::asynchronous) engine.template await<0>();
        stage->empty.arrive();
        if (tile == 0 && share.first_offset) {
            Handover<Engine>(args, blockIdx.x).give(engine);
            continue;
        }
        if (tile == share.tiles - 1 && share.end_offset != INT_MAX)
            share.for_each_giver(args, [&](int block) { Handover<Engine>(args, block).take(engine); });
        Finisher<Engine>(args, engine, rows, share.first_column).run(terms);
    }
}

template <class Engine>
__global__ void __launch_bounds__(Engine::threads, 1) fused_kernel(const __grid_constant__ FusedArgs args) {
    extern __shared__ char dynamic[];
    __shared__ Rings shared_rings;
    Rings &rings = kept(shared_rings);
    static_assert(sizeof(Rings) + sizeof(ChannelTerms<Engine>) + stage_alignment <= VXC_FUSED_OVERHEAD);
    const uint32_t stages =
        uniform((shared_address(dynamic) + stage_alignment - 1) & ~uint32_t{stage_alignment - 1});
    // A schedule is complete before any later kernel starts, so it is read while the previous kernel drains.
    if (!args.schedule.queue) await_previous_kernel();
    if (threadIdx.x == 32) see_published();
    rings.init<Engine>();
    const Share share(args, Engine::width);

    const int loader = uniform(int(threadIdx.x / 32)) - multiply_warps;
    if (loader < 0) {
        Engine::take_registers();
        await_previous_kernel();
        multiply_tiles<Engine>(args, share, rings, stages);
        return;
    }
    Engine::give_registers();
    if (loader <= Engine::gather_warps) await_previous_kernel();
    if (loader < Engine::gather_warps)
        gather_rows<Engine>(args, share, rings, stages);
    else if (loader == Engine::gather_warps)
        load_weights<Engine>(args, share, rings, stages);
    else
        read_map(args, share, rings);
    await_all_copies();
}

template <class Engine>
vxc_status launch_fused(vxc_context *ctx, const vxc_product &product, const vxc_tiling &tiling) {
    const vxc_tensor &in = product.in;
    const int element = vxc_element_size(in.dtype);
    FusedArgs args{};
    args.schedule = product.schedule;
    args.finish = product.finish;
    args.in = static_cast<const char *>(in.data);
    args.weights = static_cast<const char *>(product.weights.packed.data);
    args.in_pitch = int(in.stride * element);
    args.pieces = int(in.channels * element / VXC_PIECE_BYTES);
    args.columns = int(vxc_round_up(product.weights.out_channels, VXC_COLUMN_GROUP));
    args.column_tiles = tiling.column_tiles;
    args.stages = tiling.stages;
    args.handover = tiling.handover;
    const auto misfit = [&](const vxc_tensor &t) {
        return reinterpret_cast<uintptr_t>(t.data) | t.stride * element;
    };
    args.aligned = (misfit(product.finish.out) | misfit(product.finish.residual)) % VXC_PIECE_BYTES == 0;
    return launch(ctx, "the fused convolution", fused_kernel<Engine>, tiling.blocks, Engine::threads,
                  args.stages * Engine::stage_bytes + stage_alignment, args);
}

// Launches Engine<Type, tiling.width>, where that is one of the listed widths.
template <template <vxc_dtype, int> class Engine, vxc_dtype Type, int Width, int... Wider>
vxc_status launch_at_width(vxc_context *ctx, const vxc_product &product, const vxc_tiling &tiling) {
    if constexpr (sizeof...(Wider) > 0)
        if (tiling.width > Width) return launch_at_width<Engine, Type, Wider...>(ctx, product, tiling);
    return launch_fused<Engine<Type, Width>>(ctx, product, tiling);
}

// The same for the types of the tensor cores.
template <template <vxc_dtype, int> class Engine, int... Widths>
vxc_status launch_on_tensor_cores(vxc_context *ctx, const vxc_product &product, const vxc_tiling &tiling) {
    switch (product.in.dtype) {
    case VXC_F16: return launch_at_width<Engine, VXC_F16, Widths...>(ctx, product, tiling);
    case VXC_BF16: return launch_at_width<Engine, VXC_BF16, Widths...>(ctx, product, tiling);
    default: return launch_at_width<Engine, VXC_F32, Widths...>(ctx, product, tiling);
    }
}

} // namespace vxc
