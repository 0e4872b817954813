// A schedule on a GPU: search each row's window, sort the rows, form tiles, and queue them.
#include "coords/schedule/search.cuh"
#include "coords/schedule/sort.cuh"

namespace vxc {
namespace {

constexpr int pool_words = VXC_POOL_ROWS / 32;

// Some of a pool's rows, as a bit for each.
struct alignas(16) RowSet {
    unsigned words[pool_words];
};

// The lowest `count` of the bits that the lanes' words have, in the order of the lanes.
__device__ __forceinline__ unsigned lowest_bits(unsigned word, int count) {
    const int through = sum_through_lane(__popc(word));
    const int cut = __ffs(int(__ballot_sync(all_lanes, through > count))) - 1;
    const int wanted = __shfl_sync(all_lanes, count - (through - __popc(word)), cut);
    const unsigned kept = __ballot_sync(all_lanes, lanes_below(__shfl_sync(all_lanes, word, cut)) < wanted);
    return cut < 0 || lane_index() < cut ? word : lane_index() == cut ? word & kept : 0;
}

// For one warp: picks the first tile from a pool's `count` rows, and returns word w of it in lane w. A tile
// pays for every offset that any of its rows uses, so the rarest group is ruled out, again and again, while
// enough rows are left without it. When they are not, they are all taken, and the same goes on among the
// rest.
__device__ __forceinline__ unsigned pick_tile(const RowSet *with_group, int count) {
    RowSet own = with_group[lane_index()]; // the candidates that have the lane's group
    unsigned candidates = __funnelshift_lc(~0u, 0, max(count - 32 * lane_index(), 0)), taken = 0;
    int needed = VXC_TILE_ROWS;
    while (count > needed) {
        int rows = 0;
#pragma unroll
        for (const unsigned word : own.words) rows += __popc(word);
        const unsigned rarest = warp_min(rows && rows < count ? 32 * rows + lane_index() : ~0u);
        if (rarest == ~0u) break;
        const RowSet having = with_group[rarest % 32];
        const unsigned having_word = with_group[rarest % 32].words[lane_index() % pool_words];
        const int lacking = count - int(rarest / 32);
        const unsigned rule_out = lacking >= needed ? ~0u : 0;
        if (!rule_out) taken |= candidates & ~having_word, needed -= lacking;
        count = rule_out ? lacking : count - lacking;
        candidates &= having_word ^ rule_out;
#pragma unroll
        for (int w = 0; w < pool_words; w++) own.words[w] &= having.words[w] ^ rule_out;
    }
    return taken | lowest_bits(candidates, needed);
}

// For the whole block, whose first `rows` threads have a row: the thread's slot among the block's. Those with
// no row keep their place.
__device__ int choose_slot(unsigned groups, int rows) {
    constexpr int pools = block_threads / VXC_POOL_ROWS;
    __shared__ RowSet with_group[pools][32], first_tiles[pools];
    const int pool = warp_index() / pool_words, word = warp_index() % pool_words;
    with_group[pool][lane_index()].words[word] = transposed_bits(groups);
    __syncthreads();
    if (const int own = warp_index(); own < pools) {
        const unsigned picked =
            pick_tile(with_group[own], min(max(rows - own * VXC_POOL_ROWS, 0), VXC_POOL_ROWS));
        if (lane_index() < pool_words) first_tiles[own].words[lane_index()] = picked;
    }
    __syncthreads();
    const unsigned *const picked = first_tiles[pool].words;
    const int before =
        warp_sum(lane_index() < word ? __popc(picked[lane_index()]) : 0) + lanes_below(picked[word]);
    if (int(threadIdx.x) >= rows) return threadIdx.x;
    return picked[word] >> lane_index() & 1 ? pool * VXC_POOL_ROWS + before
                                            : threadIdx.x + VXC_TILE_ROWS - before;
}

// An output row, or -1, and what the search found for it.
struct Slotted {
    int row;
    unsigned groups;
    int first;
};

// For the whole block, in which each thread has a slot. Returns the number of offsets of the thread's tile.
__device__ int fill_tiles(const vxc_schedule_job &job, int64_t tile, Slotted slotted) {
    constexpr int tile_warps = VXC_TILE_ROWS / 32, at_once = 8;
    __shared__ unsigned warp_masks[2][block_warps];
    const vxc_schedule &s = job.schedule;
    const int slot = threadIdx.x % VXC_TILE_ROWS;
    const int64_t row = slotted.row;
    const int32_t *const found =
        job.found + (job.near ? (row & -32) * s.volume + slotted.first : row * s.volume);
    int used = 0, seen = 0;
    for (int word = 0; word < job.words; word++) {
        const unsigned own = job.words == 1 || row < 0 ? slotted.groups : job.masks[row * job.words + word];
        const unsigned of_warp = warp_or(own);
        if (lane_index() == 0) warp_masks[word % 2][warp_index()] = of_warp;
        __syncthreads();
        unsigned bits = 0;
#pragma unroll
        for (int i = 0; i < tile_warps; i++)
            bits |= warp_masks[word % 2][warp_index() / tile_warps * tile_warps + i];
        if (slot < 32 && bits >> slot & 1)
            s.offsets[tile * s.volume + used + lanes_below(bits)] = 32 * word + slot;

        int32_t *to = vxc_tile_sources(&s, tile, used) + slot;
        used += __popc(bits);
        for (int left = __popc(bits); left > 0; left -= at_once, to += at_once * VXC_TILE_ROWS) {
            int sources[at_once];
#pragma unroll
            for (int &source : sources) {
                source =
                    own & bits & -bits ? found[job.near ? seen++ : 32 * word + __ffs(int(bits)) - 1] : -1;
                bits &= bits - 1;
            }
#pragma unroll
            for (int i = 0; i < at_once; i++)
                if (i < left) to[i * VXC_TILE_ROWS] = sources[i];
        }
    }
    return used;
}

// For one block, once every tile has been filled.
__device__ void queue_tiles(const vxc_schedule_job &job, int live_tiles) {
    constexpr int classes = 32;
    __shared__ DigitPlaces<classes> places;
    const vxc_schedule &s = job.schedule;
    const int tiles = int(s.tiles);
    const float scale = fminf(float(classes - 1) / float(s.volume), 1);
    const auto lightness = [&](int tile) { return classes - 1 - int(job.used[tile] * scale); };
    place_by_digit(
        places, 0, tiles, lightness,
        [](int count) {
            return DigitShare{count, 0};
        },
        [&](int tile, int position, unsigned) {
            s.queue[position] = {tile, job.used[tile]};
        });
    __syncthreads();

    const int length = (tiles + block_threads - 1) / block_threads;
    const int begin = min(int(threadIdx.x) * length, tiles), end = min(begin + length, tiles);
    const auto cost = [&](int position) {
        return position < live_tiles ? vxc_tile_cost(s.queue[position].used) : 0;
    };
    int start = 0, total = 0;
    for (int position = begin; position < end; position++) start += cost(position);
    BlockScan(places.scan).ExclusiveSum(start, start, total);
    for (int position = begin; position < end; start += cost(position++)) s.starts[position] = start;
    if (threadIdx.x == 0) s.starts[tiles] = total;
}

// The heaviest rows come last in the sort, and start first. The next kernel may read the schedule as soon as
// it starts.
__global__ void __launch_bounds__(block_threads, resident(3, block_threads))
    tile_kernel(const __grid_constant__ vxc_schedule_job job) {
    __shared__ Slotted slots[block_threads];
    await_previous_kernel_alone();
    const int live = int(vxc_live(job.schedule.out));
    const int first = (gridDim.x - 1 - blockIdx.x) * block_threads, position = first + threadIdx.x;
    const int rows = max(min(live - first, block_threads), 0);
    Slotted own{-1, 0, 0};
    if (int(threadIdx.x) < rows) {
        const int row = job.passes ? job.keyed[job.passes % 2][position].row : position;
        const vxc_row_finds finds = job.finds[row];
        own = {row, finds.groups, finds.first};
    }
    if (job.schedule.volume > VXC_DIGIT_BITS || !job.passes) { // or else the sort was exact
        slots[choose_slot(own.groups, rows)] = own;
        __syncthreads();
        own = slots[threadIdx.x];
    }

    const int tile = position / VXC_TILE_ROWS;
    const int used = fill_tiles(job, tile, own);
    if (tile < job.schedule.tiles) {
        job.schedule.rows[position] = own.row;
        if (position % VXC_TILE_ROWS == 0) job.used[tile] = used;
    }
    __syncthreads();
    bool last = false;
    if (threadIdx.x == 0) {
        __threadfence();
        last = atomicAdd(job.blocks_done, 1) == int(gridDim.x) - 1;
        __threadfence();
    }
    if (!__syncthreads_or(last)) return;
    queue_tiles(job, int(vxc_ceil_div(live, VXC_TILE_ROWS)));
    __syncthreads();
    if (threadIdx.x == 0) publish_to_next_kernel();
}

} // namespace
} // namespace vxc

vxc_status vxc_schedule_on_gpu(vxc_context *ctx, const vxc_schedule_job *job) {
    using namespace vxc;
    const int64_t rows = job->schedule.out.bound;
    VXC_TRY(launch_search(ctx, *job));
    const auto sort = [&](void (*kernel)(vxc_schedule_job)) {
        return launch(ctx, "sorting a map's rows", kernel, job->sort_blocks, block_threads, 0, *job);
    };
    if (job->passes > 0) VXC_TRY(sort(key_kernel));
    if (job->passes > 0) VXC_TRY(sort(sort_kernel<0>));
    if (job->passes > 1) VXC_TRY(sort(sort_kernel<1>));
    return launch(ctx, "forming a map's tiles", tile_kernel, vxc_ceil_div(rows, block_threads), block_threads,
                  0, *job);
}
