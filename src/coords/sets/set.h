/* Coordinate sets, and what ragged rows share with them. */
#ifndef VXC_COORDS_SETS_SET_H
#define VXC_COORDS_SETS_SET_H

#include "coords/hash/table.h"
#include "coords/rows.h"
#include "core/tensor.h"

struct vxc_coords {
    int64_t references;
    vxc_origin origin;
    vxc_manager *manager; /* NULL in ragged rows */
    vxc_coords_info info;
    int64_t bound;        /* the count once it is known, and until then the most that it can be */
    uint64_t fault;       /* once it is known */
    vxc_set_state *state; /* this and the next two are NULL in a set that was empty from the start */
    vxc_table table;      /* of a set with coordinates */
    int32_t *starts;      /* of ragged rows: [batch size + 1], and all 0 after a fault */
    vxc_block *memory;
};

static inline vxc_rows vxc_set_rows(const vxc_coords *set) {
    return (vxc_rows){set->info.count < 0 ? set->state : NULL, set->bound};
}

static inline bool vxc_is_ragged(const vxc_coords *set) { return !set->manager; }

/* An empty set with one reference, or with no manager empty ragged rows. `options` has been checked. */
vxc_status vxc_set_new(vxc_context *ctx, vxc_manager *manager, const vxc_coords_options *options,
                       vxc_coords **out);

/* Takes note of a copy of the set's state. */
void vxc_set_learn(vxc_coords *set, vxc_set_state state);

/* Waits for the count if the host lacks it, and returns the set's fault. */
vxc_status vxc_set_resolve(vxc_coords *set);

/* Ends the making of a set. On the CPU, outside a plan's frame, this learns the count and returns any fault.
 */
vxc_status vxc_set_finish(vxc_coords *set);

/* Refuses NULL, a set of another context or capture, and one that is known to have a fault. */
vxc_status vxc_check_set(vxc_context *ctx, const char *name, const vxc_coords *set);

/* As above, and refuses ragged rows. */
vxc_status vxc_check_coordinates(vxc_context *ctx, const char *name, const vxc_coords *set);

/* Checks that `tensor`, which is sound, has the rows of `set`. */
vxc_status vxc_check_set_rows(const char *name, const vxc_tensor *tensor, const vxc_coords *set);

/* For calls whose `set` may be NULL: checks it against `tensor`, which is sound, and gives the rows that
 * count. */
vxc_status vxc_rows_that_count(vxc_context *ctx, const vxc_coords *set, const char *name,
                               const vxc_tensor *tensor, vxc_rows *rows);

vxc_status vxc_check_capacity(const char *name, int64_t capacity);

#endif
