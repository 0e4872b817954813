// The tile scheduler of the persistent kernel, and its Stream-K decomposition.
//
// With many tiles for each block, whole tiles are dealt out. With few, as on a network's coarse levels, one
// heavy tile would keep its block busy while most blocks idle. Stream-K then cuts the queue of tiles into
// runs of equal cost, also between the offsets of a tile.
//
// The block that has a tile's first offsets owns it. Its peers do their part of the tile first, and write
// their partial sums to global memory. In the fix-up the owner adds those in a fixed order, and then runs the
// epilogue. Peers have lower block indices than the owner, so they have started whenever it waits for them.
#pragma once

#include "core/gate/gate.cuh"
#include "kernels/conv/conv.h"

namespace vxc {

constexpr int multiply_warps = VXC_MULTIPLY_WARPS;

struct FusedArgs {
    vxc_schedule schedule;
    vxc_epilogue_args epilogue;
    const char *in, *weights;
    int in_pitch;
    int vec16s;  // of an input row
    int columns; // of the packed weights
    int column_tiles;
    int pipeline_stages;
    vxc_streamk streamk;
    bool aligned; // the rows of the output and the residual start on whole vec16s
};

class TileScheduler {
  public:
    int first_column;
    int tiles;
    int first_offset = 0;     // of the first tile; if it is not 0, this block is a peer for it
    int end_offset = INT_MAX; // of the last tile; if this is set, later blocks have the rest

    // For whole warps.
    __device__ TileScheduler(const FusedArgs &args, int width)
        : first_column(blockIdx.x % args.column_tiles * width), seats(gridDim.x / args.column_tiles),
          seat(seats - 1 - blockIdx.x / args.column_tiles) {
        const vxc_schedule &s = args.schedule;
        const int live_tiles = int(vxc_ceil_div(vxc_live(s.out), VXC_TILE_ROWS));
        tiles = (live_tiles + seat) / seats;
        if (live_tiles < seats) tiles = seat < live_tiles;
        if (!args.streamk.sums) return;
        const int total = s.starts[s.tiles];
        if (int64_t{s.starts[1] - args.streamk.cost} * seats <= total) return;
        const Cut begin = cut(args, live_tiles, seat), end = cut(args, live_tiles, seat + 1);
        first = begin.position;
        first_offset = begin.offset;
        tiles = begin.position == end.position && begin.offset == end.offset
                    ? 0
                    : end.position - first + (end.offset > 0);
        if (end.offset) end_offset = end.offset;
    }

    // Dealt tiles come in rounds. The first are by far the heaviest, so all later rounds are dealt backwards.
    __device__ int position(int round) const {
        if (first >= 0) return first + round;
        return round ? (round + 1) * seats - 1 - seat : seat;
    }

    // Calls visit(block), in order, for each block that has more of this one's last tile.
    template <class Visit> __device__ void for_each_peer(const FusedArgs &args, Visit visit) const {
        const int *const bounds = args.schedule.starts + first + tiles - 1;
        const int used = bounds[1] - bounds[0] - vxc_tile_cost(0);
        for (int peer = seat + 1, begin = end_offset; begin < used; peer++) {
            const int end = snapped(args, boundary(args, peer + 1) - bounds[0], used);
            if (end > begin) visit(blockIdx.x - (peer - seat) * args.column_tiles);
            begin = end;
        }
    }

  private:
    int seats, seat;
    int first = -1;

    struct Cut {
        int position, offset;
    };

    __device__ int boundary(const FusedArgs &args, int before_seat) const {
        const int total = args.schedule.starts[args.schedule.tiles];
        return total / seats * before_seat + total % seats * before_seat / seats;
    }

    // Where to cut a tile near offset n: into whole steps, and not so finely that the fix-up costs more
    // than it saves.
    __device__ int snapped(const FusedArgs &args, int n, int used) const {
        const int share = boundary(args, 1);
        const int grain = max(args.streamk.grain, share < 3 ? 3 : 1);
        if (n >= used) return used;
        n = (n + grain / 2) / grain * grain;
        const int slack = share / 16;
        return n <= slack ? 0 : n >= used - slack ? used : n;
    }

    __device__ Cut cut(const FusedArgs &args, int live_tiles, int before_seat) const {
        if (before_seat == seats) return {live_tiles, 0};
        const int *const starts = args.schedule.starts;
        const int wanted = boundary(args, before_seat);
        int position = 0;
        for (int span = live_tiles; span > 1;) {
            span = (span + 31) / 32;
            const int probe = position + int(threadIdx.x % 32) * span;
            position +=
                (__popc(__ballot_sync(~0u, probe < live_tiles && starts[probe] <= wanted)) - 1) * span;
        }
        const int used = starts[position + 1] - starts[position] - vxc_tile_cost(0);
        const int offset = snapped(args, wanted - starts[position], used);
        return offset == used && wanted > starts[position] ? Cut{position + 1, 0} : Cut{position, offset};
    }
};

// One multiplying warp's partial sums in global memory, and the flag that says that they are there.
template <class Engine> class StreamKFixup {
  public:
    __device__ StreamKFixup(const FusedArgs &args, int block) {
        const int warp = block * multiply_warps + threadIdx.x / 32;
        words = static_cast<uint4 *>(args.streamk.sums) + warp * count * 32 + threadIdx.x % 32;
        flag = args.streamk.flags + warp;
    }

    __device__ void give(const Engine &engine) const {
#pragma unroll
        for (int i = 0; i < count; i++) {
            Word word;
#pragma unroll
            for (int e = 0; e < per_word; e++)
                word.sums[e] = engine.sums[i / per_fragment][i % per_fragment * per_word + e];
            __stcg(words + 32 * i, word.bits);
        }
        __syncwarp();
        if (threadIdx.x % 32 == 0) asm volatile("st.release.gpu.global.s32 [%0], 1;" ::"l"(flag) : "memory");
    }

    // Leaves the flag clear for the next kernel.
    __device__ void take(Engine &engine) const {
        if (threadIdx.x % 32 == 0) {
            for (int given = 0; !given;)
                asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(given) : "l"(flag) : "memory");
            *flag = 0;
        }
        __syncwarp();
#pragma unroll
        for (int i = 0; i < count; i++) {
            Word word;
            word.bits = __ldcg(words + 32 * i);
#pragma unroll
            for (int e = 0; e < per_word; e++)
                engine.sums[i / per_fragment][i % per_fragment * per_word + e] += word.sums[e];
        }
    }

  private:
    using Sum = typename Engine::Sum;
    static constexpr int per_word = sizeof(uint4) / sizeof(Sum);
    static constexpr int per_fragment = Engine::warp_columns / 2 / per_word,
                         count = Engine::fragments * per_fragment;
    union Word {
        uint4 bits;
        Sum sums[per_word];
    };

    uint4 *words;
    int *flag;
};

} // namespace vxc
