#include "sequences/pool.h"

#include <stdio.h>
#include <voxconv/runtime.h>

enum { MOST_OF_A_KIND = 16 };

static const struct {
    const char *name;
    int most;
} kinds[LIVE_KINDS] = {{"manager", 3}, {"set", 10},   {"kmap", 6},  {"rowmap", 6},
                       {"filter", 3},  {"tensor", 3}, {"model", 2}, {"plan", 2}};

static _Thread_local struct {
    live *objects[LIVE_KINDS][MOST_OF_A_KIND]; /* oldest first */
    int counts[LIVE_KINDS];
    int made;
    bool keep_scratch;
} pool;

void clear_pool(void) { pool.made = 0; }
void keep_scratch(void) { pool.keep_scratch = true; }

bool take_keep_scratch(void) {
    bool keep = pool.keep_scratch;
    pool.keep_scratch = false;
    return keep;
}

void add_live(void *record, live_kind kind, void *handle) {
    live *object = record;
    CHECK(pool.counts[kind] < MOST_OF_A_KIND);
    object->kind = kind;
    object->number = ++pool.made;
    object->handle = handle;
    object->context = call_context();
    object->made_by = text("%s made %s%d", report_line(), kinds[kind].name, object->number);
    if (settings.trace) printf("     made %s%d\n", kinds[kind].name, object->number);
    pool.objects[kind][pool.counts[kind]++] = object;
    keep_scratch();
}

void *pick_live(live_kind kind) {
    int count = pool.counts[kind];
    return count ? pool.objects[kind][one_in(3) ? count - 1 : random_int(0, count - 1)] : NULL;
}

void *pick_usable(live_kind kind) {
    live *object = pick_live(kind);
    return object && object->context->handle ? object : NULL;
}

bool is_count_known(const live_set *set) {
    vxc_coords_info info = VXC_COORDS_INFO_INIT;
    QUIETLY(vxc_coords_get_info(set->base.handle, &info));
    return info.count >= 0;
}

int64_t draw_tensor_rows(extent rows) {
    return rows.set && (one_in(3) || !is_count_known(rows.set)) ? rows.set->capacity : rows.rows;
}

static void *mention(const live *object) {
    say("%s%d", kinds[object->kind].name, object->number);
    report_background(object->made_by);
    for (int i = 0; i < 2; i++)
        if (object->sources[i]) report_background(object->sources[i]->made_by);
    return object->handle;
}

void *live_argument(const void *record) { return required(mention(record)); }

static void use_set(const live_set *set) {
    if (!set) return;
    bool known = is_count_known(set);
    say("(%" PRId64 " of %" PRId64 " rows%s%s)", set->expected.rows.rows, set->capacity,
        known ? "" : ", not fetched", set->faults ? ", at fault" : "");
    if (known) refuse(set->faults);
}

vxc_coords *optional_set_argument(const live_set *set) {
    vxc_coords *handle = set ? mention(&set->base) : NULL;
    use_set(set);
    return handle;
}

vxc_coords *set_argument(const live_set *set) { return required(optional_set_argument(set)); }

vxc_kmap *kmap_argument(const live_kmap *map) {
    vxc_kmap *handle = live_argument(map);
    say("K=%" PRId64, map->sources.cols);
    use_set(map->in);
    use_set(map->out);
    return handle;
}

vxc_rowmap *optional_rowmap_argument(const live_rowmap *map) {
    if (!map) return NULL;
    vxc_rowmap *handle = mention(&map->base);
    use_set(map->items.set);
    use_set(map->rows.set);
    return handle;
}

vxc_rowmap *rowmap_argument(const live_rowmap *map) { return required(optional_rowmap_argument(map)); }

static live *take_out(live_kind kind, int index) {
    live **objects = pool.objects[kind], *object = objects[index];
    for (pool.counts[kind]--; index < pool.counts[kind]; index++) objects[index] = objects[index + 1];
    return object;
}

static void release(live_kind kind, void *handle, vxc_context *ctx, bool fuzzed) {
#define RELEASE(function, ...) (fuzzed ? (void)CALL_VOID(function, __VA_ARGS__) : function(__VA_ARGS__))
    switch (kind) {
    case MANAGER: RELEASE(vxc_manager_release, handle); break;
    case SET: RELEASE(vxc_coords_release, handle); break;
    case KMAP: RELEASE(vxc_kmap_release, handle); break;
    case ROWMAP: RELEASE(vxc_rowmap_release, handle); break;
    case FILTER: RELEASE(vxc_filter_release, handle); break;
    case TENSOR: RELEASE(vxc_tensor_free, ctx, handle); break;
    case MODEL: RELEASE(vxc_model_release, handle); break;
    default: RELEASE(vxc_plan_release, handle);
    }
}

/* A released context frees its own tensors. */
static void release_at(live_kind kind, int index, bool fuzzed) {
    if (fuzzed) begin_call(pool.objects[kind][index]->context);
    live *object = take_out(kind, index);
    if (fuzzed) mention(object);
    release(kind, object->handle, object->context ? object->context->handle : NULL, fuzzed);
    if (object->memory) return_device_memory(object->memory, object->memory_size);
}

static bool release_one_of(live_kind kind) {
    if (!pool.counts[kind]) return false;
    release_at(kind, random_int(0, pool.counts[kind] - 1), true);
    return true;
}

void release_any(void) {
    live_kind kind = random_int(0, LIVE_KINDS - 1);
    if (!one_in(10)) {
        release_one_of(kind);
        return;
    }
    begin_call(NULL);
    release(kind, NULL, NULL, true);
}

void release_surplus(void) {
    for (live_kind kind = 0; kind < LIVE_KINDS; kind++)
        while (pool.counts[kind] > kinds[kind].most) release_one_of(kind);
}

void release_all(void) {
    int left = 0;
    for (live_kind kind = 0; kind < LIVE_KINDS; kind++) left += pool.counts[kind];
    while (left) left -= release_one_of(random_int(0, LIVE_KINDS - 1));
}

void abandon_pool(void) {
    for (live_kind kind = 0; kind < LIVE_KINDS; kind++)
        while (pool.counts[kind]) release_at(kind, 0, false);
}
