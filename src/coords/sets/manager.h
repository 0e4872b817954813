/* The cache of derived sets and kernel maps.
 *
 * An entry names its sources by id and does not keep them alive, so there is no cycle: the last release of a
 * set drops every entry that names it. */
#ifndef VXC_COORDS_SETS_MANAGER_H
#define VXC_COORDS_SETS_MANAGER_H

#include "coords/hash/table.h"
#include "coords/kmap/window.h"

typedef struct vxc_cache_entry vxc_cache_entry;

struct vxc_manager {
    int64_t references; /* the caller's, and one for each set */
    vxc_context *ctx;
    int32_t dims;
    vxc_hash_seed seed;       /* for the tables of its sets */
    vxc_cache_entry *entries; /* the latest used first */
};

typedef struct vxc_cache_key {
    const vxc_coords *sources[2]; /* the same set twice where there is only one */
    const vxc_recipe *recipe;
} vxc_cache_key;

/* The cached object, or NULL. */
void *vxc_manager_find(vxc_cache_key key);

/* False for an object made in a graph capture from sets made before it: it must not outlive the capture.
 * False too in a plan, which knows when each is last used. */
bool vxc_manager_may_cache(vxc_cache_key key);

/* On success the cache calls `drop` when a source goes. */
vxc_status vxc_manager_insert(vxc_cache_key key, void *object, void (*drop)(void *object));

void vxc_manager_forget(vxc_manager *manager, uint64_t set_id);

#endif
