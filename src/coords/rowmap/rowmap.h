/* Row maps: each item goes to one row or to none. */
#ifndef VXC_COORDS_ROWMAP_ROWMAP_H
#define VXC_COORDS_ROWMAP_ROWMAP_H

#include "coords/rowmap/segments.h"
#include "coords/sets/set.h"
#include "voxconv/rowmap.h"

/* One side of a map: the rows of a set, or if there is none a plain number of rows. */
typedef struct vxc_extent {
    vxc_coords *set;
    int64_t rows;
} vxc_extent;

struct vxc_rowmap {
    vxc_origin origin;
    vxc_extent from, to;   /* the map holds a reference to each set */
    int32_t *targets;      /* for each live item, its row or -1 */
    double *weights;       /* like `targets`; NULL unless the map is weighted and has items */
    int32_t corner_bits;   /* 0, or D in a weighted map, whose items have 2^D targets each */
    vxc_segments segments; /* made on first use, or with a map of ragged rows */
    vxc_block *memory, *segment_memory;
};

static inline vxc_rows vxc_extent_rows(vxc_extent extent) {
    return extent.set ? vxc_set_rows(extent.set) : vxc_exactly(extent.rows);
}

/* The live elements of `targets`. The items of a weighted map are never a set, so their count is exact. */
static inline vxc_rows vxc_rowmap_entries(const vxc_rowmap *map) {
    vxc_rows entries = vxc_extent_rows(map->from);
    entries.bound <<= map->corner_bits;
    return entries;
}

/* Checks that `tensor`, which is sound, has the rows of `extent`. */
vxc_status vxc_check_extent_rows(const char *name, const vxc_tensor *tensor, vxc_extent extent);

/* The caller fills `targets`, `to` and any `weights`, of which only those with a target are read. */
vxc_status vxc_rowmap_new(vxc_context *ctx, vxc_extent from, int32_t corner_bits, vxc_rowmap **out);

/* Refuses NULL, a map of another context or capture, and one whose sets are known to have a fault. */
vxc_status vxc_check_rowmap(vxc_context *ctx, const vxc_rowmap *map);

/* The entries of each row, valid at least until the public call ends. */
vxc_status vxc_rowmap_segments(vxc_context *ctx, vxc_rowmap *map, vxc_segments *segments);

#endif
