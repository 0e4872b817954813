// The neighbour search on a GPU.
#pragma once

#include "coords/schedule/build.h"
#include "core/gate/gate.cuh"
#include "core/warp.cuh"

namespace vxc {

constexpr int search_threads = 128;

// A map's first kernel does this for the later ones.
__device__ __forceinline__ void clear_counters(const vxc_schedule_job &job) {
    if (blockIdx.x) return;
    for (int i = threadIdx.x; i < VXC_STREAMK_FLAGS; i += search_threads) job.schedule.flags[i] = 0;
    if (threadIdx.x == 0) *job.blocks_done = 0;
}

// For any window. Adjacent threads take the parts of a row.
static __global__ void __launch_bounds__(search_threads)
    search_kernel(const __grid_constant__ vxc_schedule_job job) {
    await_previous_kernel();
    clear_counters(job);
    const int parts = 1 << job.search.split, part = threadIdx.x & (parts - 1);
    const int64_t row = (int64_t{blockIdx.x} * search_threads + threadIdx.x) >> job.search.split;
    const bool live = row < vxc_live(job.schedule.out);
    vxc_finds finds{0, nullptr, job.found + row * job.schedule.volume};
    if (job.words > 1) {
        finds.mask = job.masks + row * job.words;
        for (int word = part; live && word < job.words; word += parts) finds.mask[word] = 0;
        __syncwarp();
    }
    if (live) vxc_search_row(&job, row, part, &finds);
    for (int other = 1; other < parts; other *= 2)
        finds.groups |= __shfl_xor_sync(all_lanes, finds.groups, other);
    if (live && !part) job.finds[row] = {finds.groups, 0};
}

// The 2 x 2 x 2 bricks that a near window can touch. Bit a of `n` picks the second on axis a.
class NearBricks {
  public:
    __device__ NearBricks(const vxc_table &table, const vxc_reach *reach, const vxc_point &rest)
        : rest(rest) {
#pragma unroll
        for (int a = 0; a < VXC_BRICK_AXES; a++) {
            const int cell = reach[a].low & ~3;
            keys[a] = unsigned(cell) << table.shift[a];
            key_steps[a] = 4u << table.shift[a];
            cells[a] = 0xFFu << (reach[a].low - cell) & 0xFFu >> (7 - (reach[a].high - cell));
            first_corner += reach[a].origin + unsigned(cell) * reach[a].pitch;
            corner_steps[a] = 4 * reach[a].pitch;
        }
    }

    __device__ bool is_touched(int n) const { return along(0, n) && along(1, n) && along(2, n); }
    __device__ uint64_t window(int n) const { return vxc_brick_box(along(0, n), along(1, n), along(2, n)); }
    __device__ unsigned corner(int n) const {
        return first_corner + (n & 1) * corner_steps[0] + (n >> 1 & 1) * corner_steps[1] +
               (n >> 2) * corner_steps[2];
    }
    __device__ vxc_point key(int n) const {
        const auto on = [&](int a) { return int(keys[a] + (n >> a & 1) * key_steps[a]); };
        return {{rest.v[0], on(0), on(1), on(2), rest.v[4], rest.v[5], rest.v[6], rest.v[7]}};
    }

  private:
    vxc_point rest; // has the batch index and the further axes
    unsigned keys[VXC_BRICK_AXES], key_steps[VXC_BRICK_AXES], corner_steps[VXC_BRICK_AXES];
    unsigned cells[VXC_BRICK_AXES]; // of the window, 4 bits for each brick
    unsigned first_corner = 0;

    __device__ unsigned along(int a, int n) const { return cells[a] >> 4 * (n >> a & 1) & 15; }
};

// Each thread's bricks that have cells in its window.
struct BrickLists {
    struct alignas(16) Cells {
        uint64_t wanted, occupied;
    } cells[8][search_threads];
    struct alignas(8) Place {
        int base;
        unsigned corner;
    } places[8][search_threads];
};

// Probes all the bricks at once. Only one whose slot holds another brick takes a loop. Returns the list's
// length.
__device__ __forceinline__ int list_bricks(const vxc_table &table, const NearBricks &near,
                                           BrickLists &lists) {
    int count = 0;
    const auto append = [&](int n, const vxc_brick &brick) {
        const uint64_t wanted = brick.occupied & near.window(n);
        if (!wanted) return;
        lists.cells[count][threadIdx.x] = {wanted, brick.occupied};
        lists.places[count++][threadIdx.x] = {brick.base, near.corner(n)};
    };
    // The keys' hashes share most of their products. The asm keeps the compiler from moving each hash into
    // its branch, where it would repeat them.
    unsigned homes[8];
#pragma unroll
    for (int n = 0; n < 8; n++) {
        homes[n] = vxc_home_slot(&table, near.key(n));
        asm volatile("" : "+r"(homes[n]));
    }
    vxc_brick bricks[8] = {};
#pragma unroll
    for (int n = 0; n < 8; n++)
        if (near.is_touched(n)) bricks[n] = table.bricks[homes[n]];
    unsigned displaced = 0;
#pragma unroll
    for (int n = 0; n < 8; n++) {
        const bool own = vxc_owner_has_key(&table, max(bricks[n].owner, 1u), near.key(n));
        displaced |= (bricks[n].owner && !own) << n;
    }
#pragma unroll
    for (int n = 0; n < 8; n++)
        if (!(displaced >> n & 1)) append(n, bricks[n]);
    for (; displaced; displaced &= displaced - 1) {
        const int n = __ffs(int(displaced)) - 1;
        const vxc_point key = near.key(n);
        append(n, vxc_find_brick_from(&table, key, vxc_next_slot(&table, vxc_home_slot(&table, key))));
    }
    return count;
}

// Calls visit(offset, cell) for each input in the thread's list. With one loop for all the bricks, a warp
// takes as long as its fullest window, and not as long as the fullest of each brick.
template <class Visit>
__device__ __forceinline__ void for_each_input(const BrickLists &lists, int count, const vxc_reach *reach,
                                               Visit visit) {
    BrickLists::Cells cells{};
    BrickLists::Place place{};
    for (; cells.wanted || count; cells.wanted &= cells.wanted - 1) {
        if (!cells.wanted)
            cells = lists.cells[--count][threadIdx.x], place = lists.places[count][threadIdx.x];
        const int bit = vxc_lowest_bit(cells.wanted);
        visit(vxc_offset_of_cell(reach, place.corner, bit),
              vxc_cell_index({cells.occupied, 0, place.base}, bit));
    }
}

// For a near window, whose mask has at most `Words`. What the bricks share is computed once, and no load
// waits in a loop.
template <int Words>
__global__ void __launch_bounds__(search_threads, 7)
    near_search_kernel(const __grid_constant__ vxc_schedule_job job) {
    constexpr int buffer_words = 416; // so that 7 blocks fit in an SM's shared memory
    __shared__ BrickLists lists;
    __shared__ int buffers[search_threads / 32][buffer_words];
    await_previous_kernel();
    clear_counters(job);
    const int64_t row = int64_t{blockIdx.x} * search_threads + threadIdx.x;
    const bool live = row < vxc_live(job.schedule.out);
    vxc_table table = job.search.in;
    table.points.wide = 0; // as a constant
    const vxc_point point = live ? vxc_get_point({job.out_points.quads, 0}, row) : vxc_point{};
    vxc_reach reach[VXC_BRICK_AXES];
    int count = 0;
    if (vxc_find_reach(&job.search, point, reach) && live && vxc_live(job.in))
        count = list_bricks(table, NearBricks(table, reach, point), lists);

    unsigned groups = 0, mask[Words] = {};
    int inputs = 0;
    for_each_input(lists, count, reach, [&](unsigned offset, int) {
        inputs++;
        groups |= 1u << (offset >> job.search.group_shift);
#pragma unroll
        for (int word = 0; word < Words; word++) mask[word] |= __funnelshift_lc(0, 1, offset - 32 * word);
    });
    const int through = sum_through_lane(inputs), first = through - inputs,
              total = __shfl_sync(all_lanes, through, 31);
    if (live) job.finds[row] = {groups, first};
#pragma unroll
    for (int word = 0; word < Words; word++)
        if (Words > 1 && live && word < job.words) job.masks[row * job.words + word] = mask[word];

    int *const found = job.found + (row - lane_index()) * job.schedule.volume;
    int *const cells = total <= buffer_words ? buffers[warp_index()] : found;
    for_each_input(lists, count, reach, [&](unsigned offset, int cell) {
        int place = first;
#pragma unroll
        for (int word = 0; word < Words; word++)
            place += __popc(mask[word] & __funnelshift_lc(~0u, 0, max(int(offset) - 32 * word, 0)));
        cells[place] = cell;
    });
    __syncwarp();
    constexpr int at_once = 4;
    for (int i = lane_index(); i < total; i += 32 * at_once) {
        int sources[at_once];
#pragma unroll
        for (int n = 0; n < at_once; n++)
            if (i + 32 * n < total) sources[n] = int(~table.cells[cells[i + 32 * n]]);
#pragma unroll
        for (int n = 0; n < at_once; n++)
            if (i + 32 * n < total) found[i + 32 * n] = sources[n];
    }
}

// For more than three axes, and a window that on the first three is near and has at most 32 offsets. That
// part is searched at each offset along the others. A row's inputs are packed at the start of its own part.
static __global__ void __launch_bounds__(search_threads, 4)
    wide_search_kernel(const __grid_constant__ vxc_schedule_job job) {
    __shared__ BrickLists lists;
    await_previous_kernel();
    clear_counters(job);
    const int64_t row = int64_t{blockIdx.x} * search_threads + threadIdx.x;
    if (row >= vxc_live(job.schedule.out)) return;
    vxc_table table = job.search.in;
    table.points.wide = 1; // as a constant
    const vxc_window &window = job.search.window;
    const vxc_point point = vxc_get_point({job.out_points.quads, 1}, row);
    vxc_reach reach[VXC_BRICK_AXES];
    const bool reaches = vxc_find_reach(&job.search, point, reach) && vxc_live(job.in);
    const int inner = window.size[0] * window.size[1] * window.size[2];
    int *found = job.found + row * window.volume;
    unsigned groups = 0;
    uint64_t pending = 0; // the mask, from the word that `first` is in
    for (int further = 0, first = 0; first < window.volume; further++, first += inner) {
        vxc_point rest = point;
        int count = 0;
        if (vxc_add_further_offset(&window, further, &rest) && reaches)
            count = list_bricks(table, NearBricks(table, reach, rest), lists);
        unsigned mask = 0;
        for_each_input(lists, count, reach, [&](unsigned offset, int) {
            mask |= 1u << offset;
            groups |= 1u << ((first + offset) >> job.search.group_shift);
        });
        for_each_input(lists, count, reach, [&](unsigned offset, int cell) {
            found[__popc(mask & ((1u << offset) - 1))] = int(~table.cells[cell]);
        });
        found += __popc(mask);
        pending |= uint64_t{mask} << first % 32;
        if (job.words > 1 && first % 32 + inner >= 32) {
            job.masks[row * job.words + first / 32] = unsigned(pending);
            pending >>= 32;
        }
    }
    if (job.words > 1 && window.volume % 32) job.masks[(row + 1) * job.words - 1] = unsigned(pending);
    job.finds[row] = {groups, lane_index() * window.volume};
}

inline vxc_status launch_search(vxc_context *ctx, const vxc_schedule_job &job) {
    const auto near = job.search.in.points.wide ? wide_search_kernel
                      : job.words == 1          ? near_search_kernel<1>
                                                : near_search_kernel<VXC_NEAR_VOLUME / 32>;
    const int64_t threads = job.schedule.out.bound << job.search.split;
    return launch(ctx, "the neighbour search", job.near ? near : search_kernel,
                  vxc_ceil_div(threads, search_threads), search_threads, 0, job);
}

} // namespace vxc
