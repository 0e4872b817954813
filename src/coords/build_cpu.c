#include "coords/build_cpu.h"

/* An atomic keeps the processor from running ahead to the next cache miss, so slots are asked for early. */
static void insert(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    enum { AHEAD = 16 };
    const vxc_build_args a = *(const vxc_build_args *)shared;
    (void)thread;
    for (int64_t i = begin; i < end; i++) {
        vxc_point later = vxc_get_point(a.draft.points, vxc_min(i + AHEAD, end - 1));
        __builtin_prefetch(&a.draft.bricks[vxc_home_slot(&a.draft, vxc_brick_key(&a.draft, later))], 1);
        vxc_insert_at(&a, i);
    }
}

/* All threads share the set's count, so each adds to it once for a run of candidates. */
static void reserve_cells(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    const vxc_build_args a = *(const vxc_build_args *)shared;
    int32_t owned[VXC_LOOP_GRAIN] = {0};
    (void)thread;
    for (int64_t first = begin; first < end; first += VXC_LOOP_GRAIN) {
        int32_t count = 0;
        for (int64_t i = first; i < vxc_min(first + VXC_LOOP_GRAIN, end); i++) {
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

vxc_status vxc_make_bricks_on_cpu(vxc_context *ctx, const vxc_build_args *args, int64_t count) {
    VXC_TRY(vxc_parallel(ctx, insert, args, count, VXC_LOOP_GRAIN));
    return vxc_parallel(ctx, reserve_cells, args, count, VXC_LOOP_GRAIN);
}
