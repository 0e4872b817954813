/* Coordinate sets. */
#ifndef VXC_COORDS_SET_H
#define VXC_COORDS_SET_H

#include "coords/rows.h"
#include "coords/table.h"
#include "core/tensor.h"

struct vxc_coords {
    int64_t references;
    vxc_origin origin;
    vxc_manager *manager;
    vxc_coords_info info;
    int64_t bound;        /* the count once it is known, and until then the most that it can be */
    uint64_t fault;       /* once it is known */
    vxc_set_state *state; /* this and the table are NULL in a set that was known to be empty from the start */
    vxc_table table;
    vxc_block *memory;
};

static inline vxc_rows vxc_set_rows(const vxc_coords *set) {
    return (vxc_rows){set->info.count < 0 ? set->state : NULL, set->bound};
}

/* An empty set with one reference, for vxc_set_build() to fill. `options` has been checked. */
vxc_status vxc_set_new(vxc_manager *manager, const vxc_coords_options *options, vxc_coords **out);

/* Waits for the count if the host lacks it, and returns the set's fault. */
vxc_status vxc_set_resolve(vxc_coords *set);

/* Refuses NULL, a set of another context or capture, and one that is known to have a fault. */
vxc_status vxc_check_set(vxc_context *ctx, const char *name, const vxc_coords *set);

/* Checks that `tensor`, which is sound, has the rows of `set`. */
vxc_status vxc_check_set_rows(const char *name, const vxc_tensor *tensor, const vxc_coords *set);

/* For calls whose `set` may be NULL: checks it against `tensor`, which is sound, and gives the rows that
 * count. */
vxc_status vxc_rows_that_count(vxc_context *ctx, const vxc_coords *set, const char *name,
                               const vxc_tensor *tensor, vxc_rows *rows);

vxc_status vxc_check_capacity(const char *name, int64_t capacity);

#endif
