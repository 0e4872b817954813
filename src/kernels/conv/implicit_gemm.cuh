// The fused convolution: a persistent, warp-specialised implicit GEMM. It gathers input rows, multiplies them
// by the weights, applies the epilogue and stores the result, all in one kernel.
//
// The GEMM's M is the output rows and its N the output channels. Its K runs through a tile's offsets and,
// within each, through the input channels. It is implicit because the gathered matrix exists only in shared
// memory. K is counted in vec16s, which are 16 bytes of one row; 8 of them are a step of the main loop.
//
// The kernel is persistent: one block stays on each SM and takes tile after tile (stream_k.cuh). A block owns
// a tile's rows in Engine::width channels, so it needs no atomics. Its warps have four roles, which two rings
// of buffers join:
//
//   map reader --chunks--> row gatherers and weight loader --pipeline stages--> multipliers
//
// The first three are the producers (producers.cuh), and the multipliers the consumers. So the loads of later
// steps and tiles are in flight while a step is multiplied or a tile is stored. An Engine multiplies one
// stage, and is all that differs between wgmma, mma.sync and FMA.
#pragma once

#include "kernels/conv/epilogue.cuh"
#include "kernels/conv/producers.cuh"

namespace vxc {

// What the engines share: a warp sums Fragments x 16 rows, in the layout of the tensor cores. In a fragment,
// sum 4 * n + 2 * h + e belongs to row 8 * h + row_lane() and column 8 * n + 2 * column_lane() + e. A weight
// is stored in Parts parts. An engine with Long steps leaves the gatherers time, and needs their registers.
template <vxc_dtype Type, int Width, int Fragments, int Parts = 1, bool Long = (Parts * Width > 128)>
struct WarpTile {
    using Sum = std::conditional_t<Type == VXC_F64, double, float>;
    static constexpr vxc_dtype dtype = Type;
    static constexpr int width = Width, fragments = Fragments, warp_columns = Width / Fragments;
    static constexpr int parts = Parts, packed_width = Parts * Width;
    static constexpr int stage_bytes = (VXC_TILE_ROWS + packed_width) * VXC_STEP_BYTES;
    static constexpr int gather_warps = Long ? 2 : 4;
    static constexpr int threads = 32 * (multiply_warps + gather_warps + 2);
    static constexpr bool asynchronous = false; // multiply() may return before it has read the stage
    static constexpr bool bulk_copies = false;  // it has sm_90's async proxy
    static constexpr bool skips = false;        // it wants to know which fragments have no input
    static_assert(warp_columns % VXC_COLUMN_GROUP == 0);

    Sum sums[Fragments][warp_columns / 2] = {};

    static __device__ void take_registers() {} // from the loaders
    static __device__ void give_registers() {}
    static __device__ uint32_t operands(uint32_t stages) { return stages; } // for multiply()
    static __device__ int first_row() { return threadIdx.x / 32 / Fragments * Fragments * 16; }
    static __device__ int first_column() { return threadIdx.x / 32 % Fragments * warp_columns; }
    static __device__ int column_lane() { return threadIdx.x % 4; }
    // The tile's slot that is the thread's r-th row.
    static __device__ int slot(int r) { return slot_of_row(first_row() + 8 * r + threadIdx.x % 32 / 4); }

    // Two vec16s of each of the rows of fragment f, as the tensor cores take them.
    static __device__ void load_fragment(uint32_t (&a)[4], uint32_t stage, int f, int vec16) {
        const int lane = threadIdx.x % 32;
        load_matrices(a, stage + row_offset(first_row() + lane % 16, vec16 + lane / 16) +
                             16 * f * VXC_STEP_BYTES);
    }
};

template <class Engine>
__device__ __forceinline__ void multiply_tiles(const FusedArgs &args, const TileScheduler &scheduler,
                                               Rings &rings, uint32_t stages) {
    __shared__ ChannelTerms<Engine> terms;
    terms.load(args.epilogue, scheduler.first_column);
    const uint32_t operands = Engine::operands(stages);
    PipelineState state;
    for (int tile = 0, tiles = uniform(scheduler.tiles); tile < tiles; tile++) {
        Engine engine;
        PipelineStage *stage = &rings.stages[state.index];
        state.await_full(*stage);
        engine.multiply(operands, state.index, *stage);
        for (int steps = uniform(stage->steps); state.advance(args.pipeline_stages), --steps;) {
            PipelineStage *const previous = stage;
            stage = &rings.stages[state.index];
            if constexpr (!Engine::asynchronous) previous->empty.arrive();
            state.await_full(*stage);
            engine.multiply(operands, state.index, *stage);
            if constexpr (Engine::asynchronous) {
                engine.template await<1>();
                previous->empty.arrive();
            }
        }

        int rows[2 * Engine::fragments];
#pragma unroll
        for (int i = 0; i < 2 * Engine::fragments; i++) rows[i] = stage->rows.row[Engine::slot(i)];
        if constexpr (Engine::asynchronous) engine.template await<0>();
        stage->empty.arrive();
        if (tile == 0 && scheduler.first_offset) {
            StreamKFixup<Engine>(args, blockIdx.x).give(engine);
            continue;
        }
        if (tile == scheduler.tiles - 1 && scheduler.end_offset != INT_MAX)
            scheduler.for_each_peer(args, [&](int block) { StreamKFixup<Engine>(args, block).take(engine); });
        Epilogue<Engine>(args, engine, rows, scheduler.first_column).run(terms);
    }
}

template <class Engine>
__global__ void __launch_bounds__(Engine::threads, 1) fused_kernel(const __grid_constant__ FusedArgs args) {
    extern __shared__ char dynamic[];
    __shared__ Rings shared_rings;
    Rings &rings = kept(shared_rings);
    static_assert(sizeof(Rings) + sizeof(ChannelTerms<Engine>) + stage_alignment <=
                  VXC_FUSED_OVERHEAD(VXC_CODE_ARCH));
    const uint32_t stages =
        uniform((shared_address(dynamic) + stage_alignment - 1) & ~uint32_t{stage_alignment - 1});
    // A schedule is complete before any later kernel starts, so it is read while the previous kernel drains.
    if (!args.schedule.queue) await_previous_kernel();
    if (threadIdx.x == 32) see_published();
    rings.init<Engine>();
    const TileScheduler scheduler(args, Engine::width);

    const int loader = uniform(int(threadIdx.x / 32)) - multiply_warps;
    if (loader < 0) {
        Engine::take_registers();
        await_previous_kernel();
        multiply_tiles<Engine>(args, scheduler, rings, stages);
        return;
    }
    Engine::give_registers();
    if (loader <= Engine::gather_warps) await_previous_kernel();
    if (loader < Engine::gather_warps)
        gather_rows<Engine>(args, scheduler, rings, stages);
    else if (loader == Engine::gather_warps)
        load_weights<Engine>(args, scheduler, rings, stages);
    else
        read_map(args, scheduler, rings);
    await_all_copies();
}

template <class Engine>
vxc_status launch_fused(vxc_context *ctx, const vxc_conv_problem &problem, const vxc_tiling &tiling) {
    const vxc_tensor &in = problem.in;
    const int element = vxc_element_size(in.dtype);
    FusedArgs args{};
    args.schedule = problem.schedule;
    args.epilogue = problem.epilogue;
    args.in = static_cast<const char *>(in.data);
    args.weights = static_cast<const char *>(problem.weights.packed.data);
    args.in_pitch = int(in.stride * element);
    args.vec16s = int(in.channels * element / VXC_VEC16_BYTES);
    args.columns = int(vxc_round_up(problem.weights.out_channels, VXC_COLUMN_GROUP)) * Engine::parts;
    args.column_tiles = tiling.column_tiles;
    args.pipeline_stages = tiling.pipeline_stages;
    args.streamk = tiling.streamk;
    const auto misfit = [&](const vxc_tensor &t) {
        return reinterpret_cast<uintptr_t>(t.data) | t.stride * element;
    };
    args.aligned = (misfit(problem.epilogue.out) | misfit(problem.epilogue.residual)) % VXC_VEC16_BYTES == 0;
    return launch(ctx, "the fused convolution", fused_kernel<Engine>, tiling.blocks, Engine::threads,
                  args.pipeline_stages * Engine::stage_bytes + stage_alignment, args);
}

// Launches Engine<Type, tiling.width>, where that is one of the listed widths.
template <template <vxc_dtype, int> class Engine, vxc_dtype Type, int Width, int... Wider>
vxc_status launch_at_width(vxc_context *ctx, const vxc_conv_problem &problem, const vxc_tiling &tiling) {
    if constexpr (sizeof...(Wider) > 0)
        if (tiling.width > Width) return launch_at_width<Engine, Type, Wider...>(ctx, problem, tiling);
    return launch_fused<Engine<Type, Width>>(ctx, problem, tiling);
}

// The same for the types of the tensor cores.
template <template <vxc_dtype, int> class Engine, int... Widths>
vxc_status launch_on_tensor_cores(vxc_context *ctx, const vxc_conv_problem &problem,
                                  const vxc_tiling &tiling) {
    switch (problem.in.dtype) {
    case VXC_F16: return launch_at_width<Engine, VXC_F16, Widths...>(ctx, problem, tiling);
    case VXC_BF16: return launch_at_width<Engine, VXC_BF16, Widths...>(ctx, problem, tiling);
    default: return launch_at_width<Engine, VXC_F32, Widths...>(ctx, problem, tiling);
    }
}

} // namespace vxc
