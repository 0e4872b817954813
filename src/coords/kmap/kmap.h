/* Kernel maps. */
#ifndef VXC_COORDS_KMAP_KMAP_H
#define VXC_COORDS_KMAP_KMAP_H

#include "coords/kmap/window.h"
#include "coords/schedule/schedule.h"
#include "coords/sets/set.h"

/* A map holds references to its sets only while it has users. Otherwise it is the cache's alone, and goes
 * when either set does. */
struct vxc_kmap {
    int64_t users;
    bool cached;
    vxc_origin origin;
    vxc_coords *in, *out;
    vxc_recipe *recipe;    /* output u reads input u + offset */
    vxc_schedule schedule; /* no tiles if a set was known to be empty */
    vxc_pairs pairs;       /* this and the next are made on first use */
    int32_t *host_starts;
    vxc_block *memory, *pair_memory;
};

/* Whether the host knows that the map has no pair. If not, the schedule covers every output row. */
static inline bool vxc_kmap_is_empty(const vxc_kmap *map) { return !map->in->bound || !map->out->bound; }

/* Refuses NULL, a map of another context or capture, and one whose sets are known to have a fault. */
vxc_status vxc_check_kmap(vxc_context *ctx, const vxc_kmap *map);

/* The map from outputs back to inputs, with a user's reference. Offset j of `map` is offset j of it, or if
 * *mirrored is set offset K - 1 - j: a symmetric window on one set is its own reverse. */
vxc_status vxc_kmap_reverse(vxc_kmap *map, vxc_kmap **reverse, bool *mirrored);

/* Fills map->schedule. Neither set is known to be empty. */
vxc_status vxc_build_schedule(vxc_context *ctx, vxc_kmap *map);

/* The pair lists of a map that is not known to be empty. They last at least until the public call ends. */
vxc_status vxc_kmap_pairs(vxc_context *ctx, vxc_kmap *map, vxc_pairs *pairs);

/* Fills map->pairs and map->host_starts of such a map. Waits the first time. */
vxc_status vxc_kmap_fetch_starts(vxc_context *ctx, vxc_kmap *map);

#endif
