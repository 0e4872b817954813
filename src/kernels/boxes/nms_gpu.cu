// NMS on a GPU, in memory that is linear in the boxes.
//
// The slots are settled in chunks. One kernel compares each box of a chunk with the survivors of the earlier
// chunks, and with the earlier boxes of its own. For the latter it leaves a bit mask, which one block then
// sweeps. A box that has been suppressed is never looked at again.
#include "core/warp.cuh"
#include "kernels/boxes/nms.h"

namespace vxc {
namespace {

constexpr int chunk_words = VXC_NMS_CHUNK / 32;
constexpr int most_survivor_words = 96; // that are compared at once

struct Chunk {
    vxc_suppression s;
    int first, survivor_words;
};

// Bit n says whether the slot rival(n) suppresses `slot`. The exact tests come after all the cheap ones, so
// that a warp runs them only as often as its busiest lane needs.
template <class Rival>
__device__ unsigned suppressors(const vxc_suppression &s, int slot, int count, bool one_will_do,
                                Rival rival) {
    const vxc_reach reach = s.reaches[slot];
    unsigned near = 0, found = 0;
#pragma unroll 8
    for (int n = 0; n < 32; n++)
        near |= unsigned{vxc_reaches_meet(s.reaches[rival(min(n, count - 1))], reach) && n < count} << n;
    for (; near && !(found && one_will_do); near &= near - 1)
        if (vxc_suppresses(&s, rival(__ffs(near) - 1), slot)) found |= near & -near;
    return found;
}

// An item is one box of the chunk and 32 rivals, which are the same for a whole warp.
__device__ void compare_at(const Chunk *chunk, int64_t item) {
    const vxc_suppression &s = chunk->s;
    const int own = int(item % VXC_NMS_CHUNK), word = int(item / VXC_NMS_CHUNK), slot = chunk->first + own;
    if (slot >= s.layout.slots || s.candidates[slot].row < 0) return;
    if (word < chunk_words) {
        const int from = chunk->first + 32 * word;
        if (from < slot)
            s.masks[item] =
                suppressors(s, slot, min(slot - from, 32), false, [&](int n) { return from + n; });
        return;
    }
    const int group = s.candidates[slot].first;
    if (group >= chunk->first) return;
    const int end = s.ranks[chunk->first];
    for (int from = s.ranks[group] + 32 * (word - chunk_words); from < end;
         from += 32 * chunk->survivor_words)
        if (suppressors(s, slot, min(end - from, 32), true, [&](int n) { return s.kept[from + n]; })) {
            s.candidates[slot].row = -1;
            return;
        }
}

// Publishes each thread's flag, and then counts the flags before any thread.
class Tally {
  public:
    __device__ Tally(unsigned (&words)[chunk_words], bool flag) {
        const unsigned own = __ballot_sync(all_lanes, flag);
        __syncthreads();
        if (lane_index() == 0) words[warp_index()] = own;
        __syncthreads();
        word = words[lane_index()];
        earlier = sum_through_lane(__popc(word)) - __popc(word);
    }

    // For a whole warp.
    __device__ int before(int thread) const {
        return __shfl_sync(all_lanes, earlier, thread / 32) +
               vxc_bits_below(__shfl_sync(all_lanes, word, thread / 32), thread % 32);
    }

  private:
    unsigned word;
    int earlier;
};

// A thread has one box. The warps take turns, and within one the lanes vote until nothing changes: the n-th
// vote settles at least the first n lanes.
__global__ void __launch_bounds__(VXC_NMS_CHUNK) sweep_kernel(const __grid_constant__ Chunk chunk) {
    __shared__ unsigned words[chunk_words];
    await_previous_kernel();
    const vxc_suppression &s = chunk.s;
    const int own = threadIdx.x, slot = chunk.first + own;
    const vxc_candidate candidate =
        slot < s.layout.slots ? s.candidates[slot] : vxc_candidate{-1, slot, 0, 0};
    const int so_far = chunk.first ? s.ranks[chunk.first] : 0;
    const int earlier_in_group = candidate.first < chunk.first ? so_far - s.ranks[candidate.first] : 0;
    bool alive = candidate.row >= 0;
    unsigned masks[chunk_words];
#pragma unroll
    for (int w = 0; w < chunk_words; w++)
        masks[w] = alive && 32 * w < own ? s.masks[w * VXC_NMS_CHUNK + own] : 0;
#pragma unroll
    for (int w = 0; w < chunk_words; w++) {
        if (warp_index() == w) {
            unsigned votes = __ballot_sync(all_lanes, alive), last = 0;
            while (votes != last) last = votes, votes = __ballot_sync(all_lanes, alive && !(masks[w] & last));
            if (lane_index() == 0) words[w] = votes;
        }
        __syncthreads();
        alive &= !(masks[w] & words[w]);
    }

    const Tally uncapped(words, alive);
    alive &=
        earlier_in_group + uncapped.before(own) - uncapped.before(max(candidate.first - chunk.first, 0)) <
        s.max_kept;
    const int rank = so_far + Tally(words, alive).before(own);
    if (alive) s.kept[rank] = slot;
    if (slot < s.layout.slots) s.ranks[slot + 1] = rank + alive;
    if (slot == 0) s.ranks[0] = 0;
}

constexpr int soften_threads = 512;

__device__ vxc_contender best_of_warp(vxc_contender own) {
    for (int step = 16; step; step /= 2)
        own = vxc_better(own, {__shfl_xor_sync(all_lanes, own.score, step),
                               __shfl_xor_sync(all_lanes, own.row, step),
                               __shfl_xor_sync(all_lanes, own.slot, step)});
    return own;
}

// Each pick depends on the one before, so a block has a whole segment.
__global__ void __launch_bounds__(soften_threads) soften_kernel(const __grid_constant__ vxc_suppression s) {
    constexpr int warps = soften_threads / 32;
    __shared__ vxc_contender of_warp[2][warps];
    await_previous_kernel();
    const int first = int(vxc_first_slot(&s.layout, blockIdx.x)),
              last = int(vxc_first_slot(&s.layout, blockIdx.x + 1));
    for (int count = 0, picked = -1; count < s.max_kept; count++) {
        vxc_contender best{0, -1, 0};
        for (int slot = first + threadIdx.x; slot < last; slot += soften_threads)
            best = vxc_better(best, vxc_decay_slot(&s, picked, slot));
        best = best_of_warp(best);
        if (lane_index() == 0) of_warp[count % 2][warp_index()] = best;
        __syncthreads();
        best = best_of_warp(of_warp[count % 2][lane_index() % warps]);
        if (best.row < 0) return;
        if (threadIdx.x == 0) vxc_record_pick(&s, first + count, best);
        picked = best.slot;
    }
}

} // namespace
} // namespace vxc

vxc_status vxc_suppress_cuda(vxc_context *ctx, const vxc_suppression *s) {
    using namespace vxc;
    for (int first = 0; first < s->layout.slots; first += VXC_NMS_CHUNK) {
        const Chunk chunk{*s, first, int(vxc_min(first / 32, most_survivor_words))};
        const int64_t items = int64_t{chunk_words + chunk.survivor_words} * VXC_NMS_CHUNK;
        VXC_TRY((launch_loop<Chunk, compare_at>(ctx, "comparing boxes", chunk, items)));
        VXC_TRY(launch(ctx, "suppressing", sweep_kernel, 1, VXC_NMS_CHUNK, 0, chunk));
    }
    return VXC_OK;
}

vxc_status vxc_soften_cuda(vxc_context *ctx, const vxc_suppression *s) {
    return vxc::launch(ctx, "soft NMS", vxc::soften_kernel, s->layout.segments.count, vxc::soften_threads, 0,
                       *s);
}
