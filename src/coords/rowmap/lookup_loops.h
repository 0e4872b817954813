/* The loops that fill a row map onto rows that exist already. */
#ifndef VXC_COORDS_ROWMAP_LOOKUP_LOOPS_H
#define VXC_COORDS_ROWMAP_LOOKUP_LOOPS_H

#include "coords/rows.h"
#include "coords/sets/inputs.h"
#include "core/loop.h"

typedef enum vxc_lookup_kind {
    VXC_LOOKUP_INDEX,  /* `given` holds the rows themselves */
    VXC_LOOKUP_BATCH,  /* the batch indices of `members` */
    VXC_LOOKUP_MEMBER, /* `members` in the table */
    VXC_LOOKUP_ROW,    /* the rows of `given` in the table */
    VXC_LOOKUP_CORNER  /* the entries of `cloud` in the table */
} vxc_lookup_kind;

typedef struct vxc_lookup_args {
    vxc_lookup_kind kind;
    vxc_tensor given;
    vxc_points members;
    vxc_cloud cloud;
    vxc_table table;
    int32_t tensor_stride[VXC_MAX_DIMS];
    vxc_rows entries, rows;
    int32_t *targets;
    double *weights;
} vxc_lookup_args;

/* There is at least one row, so any table is sound. */
VXC_INLINE int32_t vxc_target_of(const vxc_lookup_args *a, int64_t i) {
    if (a->kind == VXC_LOOKUP_INDEX) {
        int32_t row = *vxc_int_row(&a->given, i);
        return row >= 0 && row < a->rows.bound ? row : -1;
    }
    vxc_point p;
    if (a->kind == VXC_LOOKUP_CORNER) {
        vxc_corner corner = vxc_corner_of(&a->cloud, a->tensor_stride, i);
        if (!corner.finite || !corner.inside || !corner.fits) return -1;
        if (a->weights) a->weights[i] = corner.weight;
        p = corner.at;
    } else {
        p = a->kind == VXC_LOOKUP_ROW ? vxc_point_of_row(&a->given, i) : vxc_get_point(a->members, i);
    }
    return a->kind == VXC_LOOKUP_BATCH ? p.v[0] : vxc_find_row(&a->table, p);
}

VXC_INLINE void vxc_look_up_at(const vxc_lookup_args *a, int64_t i) {
    a->targets[i] = i < vxc_live(a->entries) && vxc_live(a->rows) ? vxc_target_of(a, i) : -1;
}
VXC_LOOP(vxc_look_up, vxc_lookup_args)

#endif
