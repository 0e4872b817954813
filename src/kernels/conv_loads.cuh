// The fused convolution's shared memory, and the three roles that fill it. See conv_fused.cuh.
#pragma once

#include <type_traits>

#include "kernels/conv_share.cuh"
#include "kernels/pipeline.cuh"

namespace vxc {

constexpr int step_pieces = VXC_STEP_BYTES / VXC_PIECE_BYTES;
constexpr int stage_alignment = 8 * VXC_STEP_BYTES; // the period of the swizzle
constexpr int chunk_offsets = step_pieces;          // so that no step spans two chunks
constexpr int chunk_count = 3;

// A stage starts with the input rows. The swizzle spreads one piece of 8 adjacent rows over all banks, and is
// the one that wgmma expects.
__device__ __forceinline__ uint32_t row_offset(int row, int piece) {
    return row * VXC_STEP_BYTES + (piece ^ row % 8) * VXC_PIECE_BYTES;
}

// Its rows are the tile's slots, transposed in squares of 8. So a thread that gathers 8 adjacent slots writes
// them with one swizzle.
__device__ __forceinline__ int slot_of_row(int row) { return row / 64 * 64 + row % 8 * 8 + row / 8 % 8; }

// The weights follow as they are packed: piece by piece, with the columns adjacent.
__device__ __forceinline__ uint32_t weight_offset(int width, int column, int piece) {
    return VXC_TILE_ROWS * VXC_STEP_BYTES + (piece * width + column) * VXC_PIECE_BYTES;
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
struct Stage : Slot {
    RowList rows; // in a tile's last step
    int steps;    // of the tile, in its first
};

struct Rings {
    Chunk chunks[chunk_count];
    Stage stages[VXC_MAX_STAGES];

    template <class Engine> __device__ void init() {
        if (threadIdx.x < chunk_count) {
            chunks[threadIdx.x].full.init(2 * 32);
            chunks[threadIdx.x].empty.init(32 * (Engine::gather_warps + 1));
        }
        if (threadIdx.x < VXC_MAX_STAGES) {
            stages[threadIdx.x].full.init(32 * (Engine::gather_warps + 1));
            stages[threadIdx.x].empty.init(32 * multiply_warps);
        }
        if constexpr (Engine::asynchronous) Engine::publish();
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
            copy_piece(shared_address(chunk.rows.quad + lane),
                       s->rows + int64_t{tile.index} * VXC_TILE_ROWS + 4 * lane);
        for (int n = 0; n < count; n++)
            copy_piece(shared_address(chunk.sources[n].quad + lane),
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

__device__ __forceinline__ void read_map(const FusedArgs &args, const Share &share, Rings &rings) {
    Turn turn;
    vxc_tile ahead{}; // lane l holds the tile of every round that is l modulo 32
    for (int round = 0; round < share.tiles; round++) {
        const int own_round = round + threadIdx.x % 32;
        if (round % 32 == 0 && own_round < share.tiles)
            ahead = vxc_queued_tile(&args.schedule, share.position(own_round));
        vxc_tile tile{__shfl_sync(~0u, ahead.index, round % 32), __shfl_sync(~0u, ahead.used, round % 32)};
        if (round == share.tiles - 1) tile.used = min(tile.used, share.end_offset);
        for (int first = round ? 0 : share.first_offset; first == 0 || first < tile.used;
             first += chunk_offsets, turn.advance(chunk_count)) {
            Chunk &chunk = rings.chunks[turn.index];
            turn.await_empty(chunk);
            fill_chunk(&args.schedule, tile, first, chunk);
            chunk.full.arrive_after_copies();
            chunk.full.arrive();
        }
    }
}

// What a loading thread has to do in a step. It serves piece threadIdx.x % 8 of the stage.
struct Step {
    const Chunk &chunk;
    Stage &stage;
    uint32_t data; // the stage's
    int n, piece;  // the chunk's offset, and the piece of an input row
    bool present;  // false past the chunk's last offset
    int left;      // of the tile's pieces, with this step's
};

template <class Engine, class Load>
__device__ __forceinline__ void for_each_step(const FusedArgs &args, const Share &share, Rings &rings,
                                              uint32_t stages, Load load) {
    const int lane = threadIdx.x % step_pieces;
    const int first_n = lane / args.pieces, first_piece = lane % args.pieces;
    const int more_n = step_pieces / args.pieces, more_pieces = step_pieces % args.pieces;
    Turn reading, writing;
    for (int tile = 0; tile < share.tiles; reading.advance(chunk_count)) {
        Chunk &chunk = rings.chunks[reading.index];
        reading.await_full(chunk);
        const int count = uniform(chunk.count), later = (uniform(chunk.left) - count) * args.pieces;
        int n = first_n, piece = first_piece;
        for (int left = count * args.pieces; left > 0; left -= step_pieces, writing.advance(args.stages)) {
            load(writing,
                 Step{chunk, rings.stages[writing.index], stages + writing.index * Engine::stage_bytes, n,
                      piece, n < count, left + later});
            n += more_n;
            piece += more_pieces;
            if (piece >= args.pieces) piece -= args.pieces, n++;
        }
        chunk.empty.arrive();
        tile += !later;
    }
}

// A warp issues its bulk copies one by one, at about 100 cycles each. They pay where they are few or large.
// Otherwise the gatherers copy the weights.
template <class Engine> __device__ __forceinline__ bool loads_in_bulk(const FusedArgs &args) {
    return Engine::asynchronous &&
           (Engine::width > 128 || (args.columns == Engine::width && args.pieces >= step_pieces / 2));
}

// The weights of the thread's piece. Past the last offset the rows are zero, and any finite weights will do.
__device__ __forceinline__ const char *weights_of(const FusedArgs &args, const Share &share,
                                                  const Step &step) {
    const int64_t piece = int64_t{step.chunk.offsets[step.present ? step.n : 0]} * args.pieces + step.piece;
    return args.weights + (piece * args.columns + share.first_column) * VXC_PIECE_BYTES;
}

// For a gathering warp, in which lane j < 8 names the source of the stage's piece j.
template <class Engine>
__device__ __forceinline__ void copy_weights(uint32_t stage, const char *source, int columns) {
    constexpr int own_pieces = step_pieces / Engine::gather_warps;
    const int lane = threadIdx.x % 32, first = (threadIdx.x / 32 - multiply_warps) * own_pieces;
#pragma unroll
    for (int piece = 0; piece < own_pieces; piece++) {
        const auto *from = reinterpret_cast<const uint4 *>(
            __shfl_sync(~0u, reinterpret_cast<uintptr_t>(source), first + piece));
#pragma unroll
        for (int c = 0; c < Engine::width; c += 32)
            if (c < columns)
                copy_piece(stage + weight_offset(Engine::width, c + lane, first + piece), from + c + lane);
    }
}

template <class Engine>
__device__ __forceinline__ void gather_rows(const FusedArgs &args, const Share &share, Rings &rings,
                                            uint32_t stages) {
    constexpr int squares = 4 / Engine::gather_warps; // of 64 rows, for each thread
    const int first_slot = (threadIdx.x - 32 * multiply_warps) / step_pieces * 8;
    const uint32_t first_byte = row_offset(slot_of_row(first_slot), threadIdx.x % step_pieces);
    const int columns = min(Engine::width, args.columns - share.first_column);
    const bool bulk = loads_in_bulk<Engine>(args);
    for_each_step<Engine>(args, share, rings, stages, [&](const Turn &turn, const Step &step) {
        int sources[squares][8];
#pragma unroll
        for (int i = 0; i < 8 * squares; i += 4) {
            int4 quad = make_int4(-1, -1, -1, -1);
            if (step.present) quad = step.chunk.sources[step.n].quad[(first_slot + i / 8 * 64 + i % 8) / 4];
            int *const to = sources[i / 8] + i % 8;
            to[0] = quad.x, to[1] = quad.y, to[2] = quad.z, to[3] = quad.w;
        }
        const char *const in = args.in + step.piece * VXC_PIECE_BYTES;
        turn.await_empty(step.stage);
#pragma unroll
        for (int i = 0; i < 8 * squares; i++)
            gather_piece(step.data + first_byte + 8 * i * VXC_STEP_BYTES, in, sources[i / 8][i % 8],
                         args.in_pitch);
        if (!bulk) copy_weights<Engine>(step.data, weights_of(args, share, step), columns);
        step.stage.full.arrive_after_copies();
    });
}

// Also tells the multipliers of each tile.
template <class Engine>
__device__ __forceinline__ void load_weights(const FusedArgs &args, const Share &share, Rings &rings,
                                             uint32_t stages) {
    const int lane = threadIdx.x % 32;
    const int columns = min(Engine::width, args.columns - share.first_column);
    const bool contiguous = args.columns == Engine::width, bulk = loads_in_bulk<Engine>(args);
    for_each_step<Engine>(args, share, rings, stages, [&](const Turn &turn, const Step &step) {
        const char *const source = weights_of(args, share, step);
        turn.await_empty(step.stage);
        if (step.left <= step_pieces) step.stage.rows.quad[lane] = step.chunk.rows.quad[lane];
        if (lane == 0) step.stage.steps = unsigned(step.left + step_pieces - 1) / step_pieces;
        if (!bulk) {
            step.stage.full.arrive();
        } else if constexpr (Engine::asynchronous) {
            const int run = contiguous ? min(step_pieces - lane, args.pieces - step.piece) : 1;
            const bool starts_run = lane < step_pieces && (!contiguous || lane == 0 || step.piece == 0);
            Engine::copy_weights_in_bulk(step.data, source, columns, starts_run ? run : 0, step.stage.full);
        }
    });
}

} // namespace vxc
