// The fused convolution's shared memory, and the three producers that fill it. See implicit_gemm.cuh.
#pragma once

#include <type_traits>

#include "kernels/conv/stream_k.cuh"
#include "kernels/ptx/pipeline.cuh"

namespace vxc {

constexpr int step_vec16s = VXC_STEP_BYTES / VXC_VEC16_BYTES;
constexpr int stage_alignment = 8 * VXC_STEP_BYTES; // the period of the swizzle
constexpr int chunk_offsets = step_vec16s;          // so that no step spans two chunks
constexpr int chunk_count = VXC_CODE_ARCH < 80 ? 2 : 3;
constexpr int most_stages = VXC_MAX_PIPELINE_STAGES(VXC_CODE_ARCH);

// A stage starts with the input rows. The swizzle spreads one vec16 of 8 adjacent rows over all banks, and is
// the one that wgmma expects.
__device__ __forceinline__ uint32_t row_offset(int row, int vec16) {
    return row * VXC_STEP_BYTES + (vec16 ^ row % 8) * VXC_VEC16_BYTES;
}

// Its rows are the tile's slots, transposed in squares of 8. So a thread that gathers 8 adjacent slots writes
// them with one swizzle. An engine that skips needs like slots to stay adjacent, and gets them in order.
__device__ __forceinline__ int slot_of_row(int row) { return row / 64 * 64 + row % 8 * 8 + row / 8 % 8; }

// The weights follow as they are packed: vec16 by vec16, with the columns adjacent.
__device__ __forceinline__ uint32_t weight_offset(int width, int column, int vec16) {
    return VXC_TILE_ROWS * VXC_STEP_BYTES + (vec16 * width + column) * VXC_VEC16_BYTES;
}

union RowList {
    int row[VXC_TILE_ROWS];
    int4 quad[VXC_TILE_ROWS / 4];
};

// Some of one tile's offsets.
struct Chunk : Slot {
    RowList sources[chunk_offsets];
    RowList rows; // of the output, if the chunk ends the tile
    int offsets[chunk_offsets];
    int count;
    int left; // of the tile's offsets, with these
};

// What goes with a stage's data.
struct PipelineStage : Slot {
    RowList rows; // in a tile's last step
    int steps;    // that the tile has left, with this one
    unsigned
        fragments; // for an engine that skips: bit f is set if one of the 16 slots from 16 * f has an input
};

struct Rings {
    Chunk chunks[chunk_count];
    PipelineStage stages[most_stages];

    template <class Engine> __device__ void init() {
        if (threadIdx.x < chunk_count) {
            chunks[threadIdx.x].full.init(2 * 32);
            chunks[threadIdx.x].empty.init(32 * (Engine::gather_warps + 1));
        }
        if (threadIdx.x < most_stages) {
            stages[threadIdx.x].full.init(32 * (Engine::gather_warps + 1));
            stages[threadIdx.x].empty.init(32 * multiply_warps);
        }
        if constexpr (Engine::bulk_copies) Engine::publish();
        __syncthreads();
    }
};

// Takes the tile's offsets from `first` to before `tile.used`. A tile with no offsets gets one that no row
// has, so that every tile has a last step.
__device__ __forceinline__ void fill_chunk(const vxc_schedule *s, vxc_tile tile, int first, Chunk &chunk) {
    const int lane = threadIdx.x % 32;
    const int count = min(tile.used - first, chunk_offsets);
    const bool ends_tile = first + count == tile.used;
    if (s->rows) {
        if (ends_tile)
            copy_vec16(shared_address(chunk.rows.quad + lane),
                       s->rows + int64_t{tile.index} * VXC_TILE_ROWS + 4 * lane);
        for (int n = 0; n < count; n++)
            copy_vec16(shared_address(chunk.sources[n].quad + lane),
                       vxc_tile_sources(s, tile.index, first + n) + 4 * lane);
        if (lane < count)
            copy_word(shared_address(chunk.offsets + lane),
                      s->offsets + int64_t{tile.index} * s->volume + first + lane);
    } else {
        const auto row = [&](int i) { return vxc_tile_row(s, tile.index, 4 * lane + i); };
        chunk.sources[0].quad[lane] = chunk.rows.quad[lane] = make_int4(row(0), row(1), row(2), row(3));
    }
    if (!count) chunk.sources[0].quad[lane] = make_int4(-1, -1, -1, -1);
    if (lane == 0) {
        if (!count || !s->rows) chunk.offsets[0] = 0;
        chunk.count = max(count, 1);
        chunk.left = max(tile.used - first, 1);
    }
}

__device__ __forceinline__ void read_map(const FusedArgs &args, const TileScheduler &scheduler,
                                         Rings &rings) {
    PipelineState state;
    vxc_tile ahead{}; // lane l holds the tile of every round that is l modulo 32
    for (int round = 0; round < scheduler.tiles; round++) {
        const int own_round = round + threadIdx.x % 32;
        if (round % 32 == 0 && own_round < scheduler.tiles)
            ahead = vxc_queued_tile(&args.schedule, scheduler.position(own_round));
        vxc_tile tile{__shfl_sync(~0u, ahead.index, round % 32), __shfl_sync(~0u, ahead.used, round % 32)};
        if (round == scheduler.tiles - 1) tile.used = min(tile.used, scheduler.end_offset);
        for (int first = round ? 0 : scheduler.first_offset; first == 0 || first < tile.used;
             first += chunk_offsets, state.advance(chunk_count)) {
            Chunk &chunk = rings.chunks[state.index];
            state.await_empty(chunk);
            fill_chunk(&args.schedule, tile, first, chunk);
            chunk.full.arrive_after_copies();
            chunk.full.arrive();
        }
    }
}

// What a loading thread has to do in a step. It serves vec16 threadIdx.x % 8 of the stage.
struct Step {
    const Chunk &chunk;
    PipelineStage &stage;
    uint32_t data; // the stage's
    int n, vec16;  // the chunk's offset, and the vec16 of an input row
    bool present;  // false past the chunk's last offset
    int left;      // of the tile's vec16s, with this step's
};

template <class Engine, class Load>
__device__ __forceinline__ void for_each_step(const FusedArgs &args, const TileScheduler &scheduler,
                                              Rings &rings, uint32_t stages, Load load) {
    const int lane = threadIdx.x % step_vec16s;
    const int first_n = lane / args.vec16s, first_vec16 = lane % args.vec16s;
    const int more_n = step_vec16s / args.vec16s, more_vec16s = step_vec16s % args.vec16s;
    PipelineState reading, writing;
    for (int tile = 0; tile < scheduler.tiles; reading.advance(chunk_count)) {
        Chunk &chunk = rings.chunks[reading.index];
        reading.await_full(chunk);
        const int count = uniform(chunk.count), later = (uniform(chunk.left) - count) * args.vec16s;
        int n = first_n, vec16 = first_vec16;
        for (int left = count * args.vec16s; left > 0;
             left -= step_vec16s, writing.advance(args.pipeline_stages)) {
            load(writing,
                 Step{chunk, rings.stages[writing.index], stages + writing.index * Engine::stage_bytes, n,
                      vec16, n < count, left + later});
            n += more_n;
            vec16 += more_vec16s;
            if (vec16 >= args.vec16s) vec16 -= args.vec16s, n++;
        }
        chunk.empty.arrive();
        tile += !later;
    }
}

// A warp issues its bulk copies one by one, at about 100 cycles each. They pay where they are few or large.
// Otherwise the gatherers copy the weights.
template <class Engine> __device__ __forceinline__ bool loads_in_bulk(const FusedArgs &args) {
    return Engine::bulk_copies && (Engine::packed_width > 128 ||
                                   (args.columns == Engine::packed_width && args.vec16s >= step_vec16s / 2));
}

// The weights of the thread's vec16. Past the last offset the rows are zero, and any finite weights will do.
template <class Engine>
__device__ __forceinline__ const char *weights_of(const FusedArgs &args, const TileScheduler &scheduler,
                                                  const Step &step) {
    const int64_t vec16 = int64_t{step.chunk.offsets[step.present ? step.n : 0]} * args.vec16s + step.vec16;
    return args.weights + (vec16 * args.columns + scheduler.first_column * Engine::parts) * VXC_VEC16_BYTES;
}

// For a gathering warp, in which lane j < 8 names the source of the stage's vec16 j.
template <class Engine>
__device__ __forceinline__ void copy_weights(uint32_t stage, const char *source, int columns) {
    constexpr int own_vec16s = step_vec16s / Engine::gather_warps;
    const int lane = threadIdx.x % 32, first = (threadIdx.x / 32 - multiply_warps) * own_vec16s;
#pragma unroll
    for (int vec16 = 0; vec16 < own_vec16s; vec16++) {
        const auto *from = reinterpret_cast<const uint4 *>(
            __shfl_sync(~0u, reinterpret_cast<uintptr_t>(source), first + vec16));
#pragma unroll
        for (int c = 0; c < Engine::packed_width; c += 32)
            if (c < columns)
                copy_vec16(stage + weight_offset(Engine::packed_width, c + lane, first + vec16),
                           from + c + lane);
    }
}

template <class Engine>
__device__ __forceinline__ void gather_rows(const FusedArgs &args, const TileScheduler &scheduler,
                                            Rings &rings, uint32_t stages) {
    constexpr int squares = 4 / Engine::gather_warps; // of 64 rows, for each thread
    const int first_slot = (threadIdx.x - 32 * multiply_warps) / step_vec16s * 8;
    const uint32_t first_byte =
        row_offset(Engine::skips ? first_slot : slot_of_row(first_slot), threadIdx.x % step_vec16s);
    const auto byte_of = [&](int i) {
        if (!Engine::skips) return first_byte + 8 * i * VXC_STEP_BYTES;
        return (first_byte ^ i % 8 * VXC_VEC16_BYTES) + (i / 8 * 64 + i % 8) * VXC_STEP_BYTES;
    };
    const int columns = min(Engine::packed_width, args.columns - scheduler.first_column * Engine::parts);
    const bool bulk = loads_in_bulk<Engine>(args);
    for_each_step<Engine>(args, scheduler, rings, stages, [&](const PipelineState &state, const Step &step) {
        int sources[squares][8];
#pragma unroll
        for (int i = 0; i < 8 * squares; i += 4) {
            int4 quad = make_int4(-1, -1, -1, -1);
            if (step.present) quad = step.chunk.sources[step.n].quad[(first_slot + i / 8 * 64 + i % 8) / 4];
            int *const to = sources[i / 8] + i % 8;
            to[0] = quad.x, to[1] = quad.y, to[2] = quad.z, to[3] = quad.w;
        }
        const char *const in = args.in + step.vec16 * VXC_VEC16_BYTES;
        state.await_empty(step.stage);
#pragma unroll
        for (int i = 0; i < 8 * squares; i++)
            gather_vec16(step.data + byte_of(i), in, sources[i / 8][i % 8], args.in_pitch);
        if (!bulk) copy_weights<Engine>(step.data, weights_of<Engine>(args, scheduler, step), columns);
        step.stage.full.arrive_after_copies();
    });
}

// For a whole warp: PipelineStage::fragments. A lane looks at two fragments, at the offset of its vec16.
__device__ __forceinline__ unsigned find_fragments(const Step &step) {
    unsigned found = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const int quad = threadIdx.x % 32 / step_vec16s * 8 + i;
        const int4 rows = step.chunk.sources[step.present ? step.n : 0].quad[quad];
        found |= (step.present && (rows.x & rows.y & rows.z & rows.w) >= 0) << quad / 4;
    }
    return warp_or(found);
}

// Also tells the multipliers of each tile.
template <class Engine>
__device__ __forceinline__ void load_weights(const FusedArgs &args, const TileScheduler &scheduler,
                                             Rings &rings, uint32_t stages) {
    const int lane = threadIdx.x % 32;
    const int columns = min(Engine::packed_width, args.columns - scheduler.first_column * Engine::parts);
    const bool contiguous = args.columns == Engine::packed_width, bulk = loads_in_bulk<Engine>(args);
    for_each_step<Engine>(args, scheduler, rings, stages, [&](const PipelineState &state, const Step &step) {
        const char *const source = weights_of<Engine>(args, scheduler, step);
        state.await_empty(step.stage);
        if (step.left <= step_vec16s) step.stage.rows.quad[lane] = step.chunk.rows.quad[lane];
        if (lane == 0) step.stage.steps = unsigned(step.left + step_vec16s - 1) / step_vec16s;
        if constexpr (Engine::skips)
            if (const unsigned found = find_fragments(step); lane == 0) step.stage.fragments = found;
        if (!bulk) {
            step.stage.full.arrive();
        } else if constexpr (Engine::bulk_copies) {
            const int run = contiguous ? min(step_vec16s - lane, args.vec16s - step.vec16) : 1;
            const bool starts_run = lane < step_vec16s && (!contiguous || lane == 0 || step.vec16 == 0);
            Engine::copy_weights_in_bulk(step.data, source, columns, starts_run ? run : 0, step.stage.full);
        }
    });
}

} // namespace vxc
