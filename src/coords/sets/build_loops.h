/* The loops that merge candidates into a set and its table, in the order in which they run.
 *
 * Threads race for slots and cells, but only to decide where things are stored. Rows are numbered by first
 * occurrence, so the result is the same on every run and backend. */
#ifndef VXC_COORDS_SETS_BUILD_LOOPS_H
#define VXC_COORDS_SETS_BUILD_LOOPS_H

#include "coords/sets/candidates.h"
#include "core/loop.h"

enum { VXC_NO_SLOT = -1, VXC_RESERVE_RUN = 4 };

typedef struct vxc_build_args {
    vxc_table draft; /* its rows are candidates */
    vxc_table table; /* the same bricks, once their rows are the set's */
    vxc_set_state *state;
    vxc_fault_sink faults;
    int64_t candidates, capacity;
    bool distinct;    /* a repeated candidate is a fault */
    int32_t *slots;   /* each candidate's brick */
    int32_t *cells;   /* each candidate's cell, complemented if the candidate owns its brick */
    int32_t *rows;    /* 1 for a first occurrence; after the scan, its row */
    int32_t *targets; /* receives each candidate's row; may be NULL */
} vxc_build_args;

VXC_INLINE void vxc_insert_at(const vxc_build_args *a, int64_t i) {
    const vxc_table *draft = &a->draft;
    vxc_point p = vxc_get_point(draft->points, i);
    draft->cells[i] = 0;
    a->slots[i] = VXC_NO_SLOT;
    if (p.v[0] < 0) {
        vxc_report_dropped(p, a->state, a->faults);
        return;
    }
    vxc_point key = vxc_brick_key(draft, p);
    uint32_t slot = vxc_home_slot(draft, key);
    for (;; slot = vxc_next_slot(draft, slot)) {
        uint32_t owner = vxc_atomic_claim(&draft->bricks[slot].owner, (uint32_t)i + 1);
        if (!owner || vxc_owner_has_key(draft, owner, key)) break;
    }
    vxc_atomic_or(&draft->bricks[slot].occupied, UINT64_C(1) << vxc_brick_bit(draft, p));
    a->slots[i] = (int32_t)slot;
}
VXC_LOOP(vxc_insert, vxc_build_args)

/* Each brick's owner reserves its cells, whose total is the set's count. An item is several candidates, since
 * all share one counter. */
VXC_INLINE void vxc_reserve_cells_at(const vxc_build_args *a, int64_t item) {
    int32_t slots[VXC_RESERVE_RUN];
    int32_t cells[VXC_RESERVE_RUN];
    int32_t total = 0;
    VXC_UNROLL
    for (int n = 0; n < VXC_RESERVE_RUN; n++) {
        int64_t i = item * VXC_RESERVE_RUN + n;
        slots[n] = i < a->candidates ? a->slots[i] : VXC_NO_SLOT;
        const vxc_brick *brick = &a->draft.bricks[slots[n] == VXC_NO_SLOT ? 0 : slots[n]];
        cells[n] = vxc_popcount(brick->occupied) * (slots[n] != VXC_NO_SLOT && brick->owner == i + 1);
        total += cells[n];
    }
    int32_t base = vxc_atomic_reserve(&a->state->count, total);
    VXC_UNROLL
    for (int n = 0; n < VXC_RESERVE_RUN; n++) {
        if (cells[n]) a->draft.bricks[slots[n]].base = base;
        base += cells[n];
    }
}
VXC_LOOP(vxc_reserve_cells, vxc_build_args)

/* Each cell elects its first candidate. */
VXC_INLINE void vxc_elect_at(const vxc_build_args *a, int64_t i) {
    if (i == 0 && a->state->count > a->capacity) vxc_raise(a->faults, VXC_FAULT_OVERFLOW, a->state->count);
    if (a->slots[i] == VXC_NO_SLOT) return;
    vxc_brick brick = a->draft.bricks[a->slots[i]];
    int32_t cell = vxc_cell_index(brick, vxc_brick_bit(&a->draft, vxc_get_point(a->draft.points, i)));
    uint32_t rival = vxc_atomic_max32(&a->draft.cells[cell], ~(uint32_t)i);
    if (rival && a->distinct) vxc_raise(a->faults, VXC_FAULT_DUPLICATE, vxc_max(i, ~rival));
    if (a->cells) a->cells[i] = brick.owner == i + 1 ? ~cell : cell;
}
VXC_LOOP(vxc_elect, vxc_build_args)

VXC_INLINE int32_t vxc_candidate_cell(const vxc_build_args *a, int64_t i) {
    return a->cells[i] < 0 ? ~a->cells[i] : a->cells[i];
}

VXC_INLINE void vxc_flag_first_at(const vxc_build_args *a, int64_t i) {
    a->rows[i] = a->slots[i] != VXC_NO_SLOT && ~a->draft.cells[vxc_candidate_cell(a, i)] == i;
}
VXC_LOOP(vxc_flag_first, vxc_build_args)

/* Writes the set's rows, and turns the table's candidates into rows. */
VXC_INLINE void vxc_emit_at(const vxc_build_args *a, int64_t i) {
    int32_t row = -1;
    if (!a->state->fault && a->slots[i] != VXC_NO_SLOT) {
        int32_t cell = vxc_candidate_cell(a, i);
        uint32_t first = ~a->draft.cells[cell];
        row = a->rows[first];
        if (first == i) {
            vxc_set_point(a->table.points, row, vxc_get_point(a->draft.points, i));
            a->table.cells[cell] = ~(uint32_t)row;
        }
        if (a->cells[i] < 0) a->table.bricks[a->slots[i]].owner = (uint32_t)row + 1;
    }
    if (a->targets) a->targets[i] = row;
}
VXC_LOOP(vxc_emit, vxc_build_args)

#endif
