/* Asking a CPU's cache for what a probe of the table will read: first its slots, and once those have arrived,
 * the rows that they name. */
#ifndef VXC_COORDS_HASH_PREFETCH_H
#define VXC_COORDS_HASH_PREFETCH_H

#include "coords/hash/table.h"

enum {
    VXC_PREFETCHED_SLOTS = 3, /* few probes read more */
    VXC_PREFETCH_AHEAD = 16   /* probes between one step and the next */
};

VXC_INLINE const vxc_brick *vxc_slot_after(const vxc_table *table, uint32_t home, uint32_t distance) {
    return &table->bricks[vxc_min(home + distance, table->slots - 1)];
}

VXC_INLINE void vxc_prefetch_slots(const vxc_table *table, uint32_t home) {
    __builtin_prefetch(vxc_slot_after(table, home, 0));
    __builtin_prefetch(vxc_slot_after(table, home, VXC_PREFETCHED_SLOTS - 1));
}

/* Other threads may be inserting. A probe ends at a free slot, so from there on this asks for row 0. */
VXC_INLINE void vxc_prefetch_owners(const vxc_table *table, uint32_t home) {
    uint32_t reached = UINT32_MAX;
    for (uint32_t distance = 0; distance < VXC_PREFETCHED_SLOTS; distance++) {
        uint32_t owner = __atomic_load_n(&vxc_slot_after(table, home, distance)->owner, __ATOMIC_RELAXED);
        reached &= 0U - (owner != 0);
        __builtin_prefetch(table->points.quads + ((int64_t)((owner - 1) & reached) << table->points.wide));
    }
}

#endif
