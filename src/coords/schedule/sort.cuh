// The order of a schedule's rows on a GPU.
//
// Rows are ranked by their mask of offsets as a Gray code, in which neighbouring masks differ least, with the
// rarest offsets as the top bits. Arithmetic coding squeezes that rank into 16 bits and keeps its order, so
// two radix passes sort as well as four would. They are written out because on one scan the launches and
// look-backs of CUB's device sort take several times as long as the work.
#pragma once

#include <cub/block/block_scan.cuh>

#include "coords/schedule/build.h"
#include "core/gate/gate.cuh"
#include "core/warp.cuh"

namespace vxc {

constexpr int block_threads = 512;
constexpr int block_warps = block_threads / 32;
constexpr int digits = 1 << VXC_DIGIT_BITS;

using BlockScan = cub::BlockScan<int, block_threads, cub::BLOCK_SCAN_WARP_SCANS>;

template <int Digits> struct DigitPlaces {
    int before_warp[block_warps][Digits];
    int first[Digits];
    BlockScan::TempStorage scan;
};

// How many items have the digit threadIdx.x: in all, and before this block's.
struct DigitShare {
    int total, before;
};

// For the whole block: calls place(i, position) for each item of [begin, end), with its position in a stable
// sort by digit_of(i). In the first `Digits` threads, share_of() turns the block's own count into a
// DigitShare.
template <int Digits, class DigitOf, class ShareOf, class Place>
__device__ void place_by_digit(DigitPlaces<Digits> &places, int begin, int end, DigitOf digit_of,
                               ShareOf share_of, Place place) {
    const int length = (end - begin + block_threads - 1) / block_threads * 32;
    const int first = begin + warp_index() * length, last = min(first + length, end);
    int *const next = places.before_warp[warp_index()];
    for (int d = lane_index(); d < Digits; d += 32) next[d] = 0;
    __syncwarp();
#pragma unroll 4
    for (int i = first + lane_index(); i < last; i += 32) atomicAdd(next + digit_of(i), 1);
    __syncthreads();

    DigitShare share{};
    if (threadIdx.x < Digits) {
        int count = 0;
#pragma unroll
        for (auto &of_warp : places.before_warp) {
            const int more = of_warp[threadIdx.x];
            of_warp[threadIdx.x] = count;
            count += more;
        }
        share = share_of(count);
    }
    BlockScan(places.scan).ExclusiveSum(share.total, share.total);
    if (threadIdx.x < Digits) places.first[threadIdx.x] = share.total + share.before;
    __syncthreads();

    for (int i = first + lane_index(); i - lane_index() < last; i += 32) {
        const unsigned active = __ballot_sync(all_lanes, i < last);
        if (i >= last) break;
        const int digit = digit_of(i);
        const unsigned peers = __match_any_sync(active, digit);
        const int rank = next[digit] + lanes_below(peers);
        __syncwarp(active);
        if (peers >> lane_index() == 1) next[digit] = rank + 1;
        __syncwarp(active);
        place(i, places.first[digit] + rank, active);
    }
}

// The live rows are cut evenly among the blocks.
struct SortBlock {
    int length, begin, end;

    __device__ explicit SortBlock(int live)
        : length((live + gridDim.x - 1) / gridDim.x), begin(min(int(blockIdx.x) * length, live)),
          end(min(begin + length, live)) {}
};

// The groups of offsets, rarest first, and how likely a row is to have each.
struct Rarity {
    struct alignas(8) Group {
        unsigned bit;
        float chance;
    } groups[32];
    int votes[32];

    // From a sample of the rows. Far from 1/2, a chance would leave the masks that defy it too few keys.
    __device__ void estimate(const vxc_schedule_job &job, int live, int count) {
        constexpr float least = 0.15f;
        const unsigned sample = job.finds[uint64_t{threadIdx.x} * unsigned(live) / block_threads].groups;
        if (threadIdx.x < 32) votes[threadIdx.x] = 0;
        __syncthreads();
        atomicAdd(votes + lane_index(), __popc(transposed_bits(sample)));
        __syncthreads();
        if (const int own = threadIdx.x; own < count) {
            int rarer = 0;
            for (int other = 0; other < count; other++) rarer += votes[other] < votes[own] + (other < own);
            const float chance = fminf(fmaxf(votes[own] * (1.0f / block_threads), least), 1 - least);
            groups[rarer] = {1u << own, count <= job.passes * VXC_DIGIT_BITS ? 0.5f : chance};
        }
        __syncthreads();
    }

    // Each mask's place in [0, 1). A place is one long chain of dependent steps, so several are found
    // together.
    template <int N> __device__ void place(const unsigned (&masks)[N], int count, float (&low)[N]) const {
        float width[N];
        bool odd[N];
#pragma unroll
        for (int n = 0; n < N; n++) low[n] = 0, width[n] = 1, odd[n] = false;
#pragma unroll 9
        for (int i = 0; i < count; i++) {
            const Group group = groups[i];
#pragma unroll
            for (int n = 0; n < N; n++) {
                const bool has = masks[n] & group.bit;
                const float part = width[n] * (has ? group.chance : 1 - group.chance);
                odd[n] ^= has;
                if (odd[n]) low[n] += width[n] - part;
                width[n] = part;
            }
        }
    }
};

// Also counts the first pass's digits, and clears the second's.
static __global__ void __launch_bounds__(block_threads, 1)
    key_kernel(const __grid_constant__ vxc_schedule_job job) {
    __shared__ Rarity rarity;
    __shared__ int counts[digits];
    await_previous_kernel();
    const int live = int(vxc_live(job.schedule.out));
    if (!live) return;
    const SortBlock block(live);
    const int count = ((job.schedule.volume - 1) >> job.search.group_shift) + 1;
    const int keys = 1 << job.passes * VXC_DIGIT_BITS;
    if (threadIdx.x < digits) counts[threadIdx.x] = 0;
    constexpr int at_once = 2;
    unsigned ahead[at_once];
    const auto read_ahead = [&](int first) {
#pragma unroll
        for (int n = 0; n < at_once; n++)
            ahead[n] = job.finds[min(first + n * block_threads, live - 1)].groups;
    };
    read_ahead(block.begin + threadIdx.x);
    rarity.estimate(job, live, count);
    for (int first = block.begin + threadIdx.x; first < block.end; first += at_once * block_threads) {
        unsigned masks[at_once];
        float places[at_once];
#pragma unroll
        for (int n = 0; n < at_once; n++) masks[n] = ahead[n];
        read_ahead(first + at_once * block_threads);
        rarity.place(masks, count, places);
#pragma unroll
        for (int n = 0; n < at_once; n++) {
            const int row = first + n * block_threads, key = min(int(places[n] * keys), keys - 1);
            if (row >= block.end) break;
            job.keyed[0][row] = {key, row};
            atomicAdd(counts + key % digits, 1);
        }
    }
    __syncthreads();
    if (const int pass = threadIdx.x / digits, digit = threadIdx.x % digits; pass < job.passes)
        job.digit_counts[(pass * gridDim.x + blockIdx.x) * digits + digit] = pass ? 0 : counts[digit];
}

// Sorts keyed[Pass] into the other array, and counts the next pass's digits where they land.
template <int Pass>
__global__ void __launch_bounds__(block_threads, 1)
    sort_kernel(const __grid_constant__ vxc_schedule_job job) {
    constexpr int quads = digits / 4, readers = block_threads / quads;
    __shared__ DigitPlaces<digits> places;
    __shared__ __align__(16) int totals[readers][digits], befores[readers][digits];
    await_previous_kernel();
    const int live = int(vxc_live(job.schedule.out));
    if (!live) return;
    const SortBlock block(live);
    const vxc_keyed_row *const from = job.keyed[Pass];
    int *const counts = job.digit_counts + Pass * gridDim.x * digits;

    const unsigned reader = threadIdx.x / quads, quad = threadIdx.x % quads;
    int4 seen[VXC_MAX_SORT_BLOCKS / readers], total{}, before{};
#pragma unroll
    for (int n = 0; n < VXC_MAX_SORT_BLOCKS / readers; n++) {
        const unsigned other = n * readers + reader;
        seen[n] = other < gridDim.x ? reinterpret_cast<const int4 *>(counts)[other * quads + quad] : int4{};
    }
#pragma unroll
    for (int n = 0; n < VXC_MAX_SORT_BLOCKS / readers; n++) {
        total.x += seen[n].x, total.y += seen[n].y, total.z += seen[n].z, total.w += seen[n].w;
        if (n * readers + reader < blockIdx.x) before = total;
    }
    reinterpret_cast<int4 *>(totals[reader])[quad] = total;
    reinterpret_cast<int4 *>(befores[reader])[quad] = before;

    const auto digit_of = [&](int i) { return from[i].key >> Pass * VXC_DIGIT_BITS & (digits - 1); };
    const auto share_of = [&](int) {
        DigitShare sum{};
#pragma unroll
        for (int r = 0; r < readers; r++)
            sum.total += totals[r][threadIdx.x], sum.before += befores[r][threadIdx.x];
        return sum;
    };
    place_by_digit(
        places, block.begin, block.end, digit_of, share_of, [&](int i, int position, unsigned active) {
            const vxc_keyed_row item = from[i];
            job.keyed[1 - Pass][position] = item;
            if (Pass + 1 == job.passes) return;
            const int counter = (gridDim.x + position / block.length) * digits + (item.key >> VXC_DIGIT_BITS);
            const unsigned peers = __match_any_sync(active, counter);
            if (!lanes_below(peers)) atomicAdd(counts + counter, __popc(peers));
        });
}

} // namespace vxc
