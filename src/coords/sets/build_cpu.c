/* These loops spend their time waiting for the table, and an atomic keeps the processor from running ahead to
 * the next cache miss. So each asks early for what a later candidate will need. */
#include "coords/sets/build_cpu.h"

#include "coords/hash/prefetch.h"

enum { AHEAD = VXC_PREFETCH_AHEAD };

static void insert(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    const vxc_build_args a = *(const vxc_build_args *)shared;
    uint32_t homes[2 * AHEAD];
    (void)thread;
    for (int64_t i = begin - 2 * AHEAD; i < end; i++) {
        int64_t near = i + AHEAD, far = near + AHEAD;
        if (i >= begin) vxc_insert_at(&a, i);
        if (near >= begin && near < end) vxc_prefetch_owners(&a.draft, homes[(uint64_t)near % (2 * AHEAD)]);
        if (far >= end) continue;
        uint32_t home = vxc_home_slot(&a.draft, vxc_brick_key(&a.draft, vxc_get_point(a.draft.points, far)));
        vxc_prefetch_slots(&a.draft, home);
        homes[(uint64_t)far % (2 * AHEAD)] = home;
    }
}

VXC_INLINE void prefetch_later_brick(const vxc_build_args *a, int64_t i, int64_t end) {
    __builtin_prefetch(&a->draft.bricks[vxc_max(a->slots[vxc_min(i + 2 * AHEAD, end - 1)], 0)], 1);
}

/* All threads share the set's count, so each adds to it once for a run of candidates. */
static void reserve_cells(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    const vxc_build_args a = *(const vxc_build_args *)shared;
    int32_t owned[VXC_LOOP_GRAIN] = {0};
    (void)thread;
    for (int64_t first = begin; first < end; first += VXC_LOOP_GRAIN) {
        int32_t count = 0;
        for (int64_t i = first; i < vxc_min(first + VXC_LOOP_GRAIN, end); i++) {
            prefetch_later_brick(&a, i, end);
            owned[count] = a.slots[i];
            count += a.slots[i] != VXC_NO_SLOT && a.draft.bricks[a.slots[i]].owner == i + 1;
        }
        int32_t cells = 0;
        for (int32_t n = 0; n < count; n++) cells += vxc_popcount(a.draft.bricks[owned[n]].occupied);
        int32_t base = vxc_atomic_add(&a.state->count, cells);
        for (int32_t n = 0; n < count; n++) {
            vxc_brick *brick = &a.draft.bricks[owned[n]];
            brick->base = base;
            base += vxc_popcount(brick->occupied);
        }
    }
}

VXC_INLINE void visit_bricks(const void *shared, int64_t begin, int64_t end,
                             void (*visit)(const vxc_build_args *, int64_t)) {
    const vxc_build_args a = *(const vxc_build_args *)shared;
    for (int64_t i = begin; i < end; i++) {
        prefetch_later_brick(&a, i, end);
        visit(&a, i);
    }
}

static void elect(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    (void)thread;
    visit_bricks(shared, begin, end, vxc_elect_at);
}

static void emit(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    (void)thread;
    visit_bricks(shared, begin, end, vxc_emit_at);
}

vxc_status vxc_make_bricks_on_cpu(vxc_context *ctx, const vxc_build_args *args, int64_t count) {
    VXC_TRY(vxc_parallel(ctx, insert, args, count, VXC_LOOP_GRAIN));
    VXC_TRY(vxc_parallel(ctx, reserve_cells, args, count, VXC_LOOP_GRAIN));
    return vxc_parallel(ctx, elect, args, count, VXC_LOOP_GRAIN);
}

vxc_status vxc_emit_on_cpu(vxc_context *ctx, const vxc_build_args *args, int64_t count) {
    return vxc_parallel(ctx, emit, args, count, VXC_LOOP_GRAIN);
}
