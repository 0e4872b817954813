#include "coords/sets/manager.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "coords/sets/set.h"

struct vxc_cache_entry {
    uint64_t sources[2];
    vxc_recipe *recipe;
    void *object;
    void (*drop)(void *object);
    vxc_cache_entry *next;
};

static vxc_status create(vxc_context *ctx, int32_t dims, vxc_manager **out) {
    VXC_REQUIRE_ARG(out);
    VXC_REQUIRE(dims >= 1 && dims <= VXC_MAX_DIMS, "dims is %d, not 1 to %d", dims, VXC_MAX_DIMS);
    vxc_hash_seed seed;
    VXC_ENSURE(getentropy(&seed, sizeof seed) == 0, VXC_ERR_UNSUPPORTED,
               "the system gives no random bytes to seed the hash: getentropy() failed with errno %d", errno);
    *out = malloc(sizeof **out);
    VXC_REQUIRE_HOST_MEMORY(*out);
    **out = (vxc_manager){.references = 1, .ctx = vxc_context_retain(ctx), .dims = dims, .seed = seed};
    return VXC_OK;
}

vxc_status vxc_manager_create(vxc_context *ctx, int32_t dims, vxc_manager **out) {
    if (out) *out = NULL;
    VXC_RETURN_CALL(ctx, ctx, create(ctx, dims, out));
}

void vxc_manager_release(vxc_manager *manager) {
    if (!manager || --manager->references) return;
    vxc_context_release(manager->ctx);
    free(manager);
}

static bool matches(const vxc_cache_entry *entry, vxc_cache_key key) {
    if (entry->sources[0] != key.sources[0]->info.id || entry->sources[1] != key.sources[1]->info.id)
        return false;
    size_t size = vxc_recipe_size(key.recipe);
    return vxc_recipe_size(entry->recipe) == size && !memcmp(entry->recipe, key.recipe, size);
}

void *vxc_manager_find(vxc_cache_key key) {
    vxc_manager *manager = key.sources[0]->manager;
    for (vxc_cache_entry **link = &manager->entries; *link; link = &(*link)->next) {
        vxc_cache_entry *entry = *link;
        if (!matches(entry, key)) continue;
        *link = entry->next;
        entry->next = manager->entries;
        manager->entries = entry;
        return entry->object;
    }
    return NULL;
}

bool vxc_manager_may_cache(vxc_cache_key key) {
    if (key.sources[0]->origin.ctx->in_frame) return false;
    uint64_t capture = key.sources[0]->origin.ctx->capture;
    return key.sources[0]->origin.capture == capture || key.sources[1]->origin.capture == capture;
}

vxc_status vxc_manager_insert(vxc_cache_key key, void *object, void (*drop)(void *object)) {
    vxc_manager *manager = key.sources[0]->manager;
    vxc_cache_entry *entry = malloc(sizeof *entry);
    VXC_REQUIRE_HOST_MEMORY(entry);
    *entry = (vxc_cache_entry){
        {key.sources[0]->info.id, key.sources[1]->info.id}, NULL, object, drop, manager->entries};
    vxc_status status = vxc_recipe_copy(key.recipe, &entry->recipe);
    if (status == VXC_OK)
        manager->entries = entry;
    else
        free(entry);
    return status;
}

void vxc_manager_forget(vxc_manager *manager, uint64_t set_id) {
    /* Unlink first: dropping a derived set comes back here. */
    vxc_cache_entry *dropped = NULL;
    for (vxc_cache_entry **link = &manager->entries; *link;) {
        vxc_cache_entry *entry = *link;
        if (entry->sources[0] == set_id || entry->sources[1] == set_id) {
            *link = entry->next;
            entry->next = dropped;
            dropped = entry;
        } else {
            link = &entry->next;
        }
    }
    while (dropped) {
        vxc_cache_entry *entry = dropped;
        dropped = entry->next;
        entry->drop(entry->object);
        free(entry->recipe);
        free(entry);
    }
}
