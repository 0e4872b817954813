/* A CPU's search of windows by brick. One probe of the table is a chain of cache misses, so the probes of
 * many rows are queued, and the memory of later ones is on its way while one is resolved. */
#ifndef VXC_COORDS_HASH_PROBE_QUEUE_H
#define VXC_COORDS_HASH_PROBE_QUEUE_H

#include "coords/hash/bloom.h"
#include "coords/hash/prefetch.h"
#include "coords/kmap/neighbours.h"

enum { VXC_QUEUED_PROBES = 512, VXC_BRICK_CELLS = 64 };

typedef struct vxc_probe {
    vxc_quad key;
    uint64_t box; /* the brick's cells that are in the window */
    uint32_t hash;
    uint32_t corner; /* modulo 2^32, the place in `found` for the brick's cell 0 */
} vxc_probe;

typedef struct vxc_probe_queue {
    vxc_bloom bloom;
    int32_t *found;
    uint32_t from_corner[VXC_BRICK_CELLS]; /* what each cell adds to that place */
    int32_t count;
    vxc_probe probes[VXC_QUEUED_PROBES];
} vxc_probe_queue;

/* The search must be by brick, and its input set must have rows and no fault. */
VXC_INLINE void vxc_open_queue(vxc_probe_queue *queue, const vxc_search *s, vxc_bloom bloom, int32_t *found) {
    vxc_reach reach[VXC_BRICK_AXES];
    (void)vxc_find_reach(s, (vxc_point){{0}}, reach); /* Every row has the same pitches. */
    for (uint32_t bit = 0; bit < VXC_BRICK_CELLS; bit++)
        queue->from_corner[bit] = vxc_offset_of_cell(reach, 0, bit);
    queue->bloom = bloom;
    queue->found = found;
    queue->count = 0;
}

VXC_INLINE vxc_point vxc_probe_key(const vxc_probe *probe) {
    return (vxc_point){{probe->key.v[0], probe->key.v[1], probe->key.v[2], probe->key.v[3]}};
}

VXC_INLINE void vxc_resolve_probes(vxc_probe_queue *queue, const vxc_search *s) {
    const vxc_bloom bloom = queue->bloom;
    const vxc_probe *passed[VXC_QUEUED_PROBES];
    int32_t count = 0;
    for (const vxc_probe *probe = queue->probes; probe < queue->probes + queue->count; probe++) {
        passed[count] = probe;
        count += !bloom.size || vxc_bloom_passes(bloom, probe->hash);
    }
    vxc_table table = s->in;
    table.points.wide = 0; /* as a constant */
    for (int32_t far = 0; far < count + 2 * VXC_PREFETCH_AHEAD; far++) {
        int32_t near = far - VXC_PREFETCH_AHEAD, now = near - VXC_PREFETCH_AHEAD;
        if (far < count) vxc_prefetch_slots(&table, vxc_pick(passed[far]->hash, table.slots));
        if (near >= 0 && near < count) vxc_prefetch_owners(&table, vxc_pick(passed[near]->hash, table.slots));
        if (now < 0) continue;
        const vxc_probe probe = *passed[now];
        vxc_brick brick =
            vxc_find_brick_from(&table, vxc_probe_key(&probe), vxc_pick(probe.hash, table.slots));
        for (uint64_t hits = brick.occupied & probe.box; hits; hits &= hits - 1) {
            int32_t bit = vxc_lowest_bit(hits);
            queue->found[probe.corner + queue->from_corner[bit]] = vxc_cell_row(&table, brick, bit);
        }
    }
    queue->count = 0;
}

/* Narrows `probe` to brick `b` of an axis. */
VXC_INLINE vxc_probe vxc_probe_along(vxc_probe probe, const vxc_search *s, const vxc_reach *reach, int axis,
                                     int32_t b) {
    uint32_t cells = vxc_cells_in_brick(reach[axis].low, reach[axis].high, b);
    probe.key.v[1 + axis] = vxc_key_along(&s->in, axis, b);
    probe.box &= vxc_brick_box(axis == 0 ? cells : 15, axis == 1 ? cells : 15, axis == 2 ? cells : 15);
    probe.corner += vxc_corner_along(reach, axis, b);
    return probe;
}

/* Once the queue is resolved, found[first + j] is the input at offset j of `p`, where there is one. */
VXC_INLINE void vxc_queue_window(vxc_probe_queue *queue, const vxc_search *s, vxc_point p, uint32_t first) {
    const vxc_table narrow = {.points.wide = 0, .seed = s->in.seed};
    const vxc_probe window = {.key = {{p.v[0]}}, .box = UINT64_MAX, .corner = first};
    vxc_reach reach[VXC_BRICK_AXES];
    if (!vxc_find_reach(s, p, reach)) return;
    for (int32_t z = reach[2].low >> 2; z <= reach[2].high >> 2; z++) {
        vxc_probe plane = vxc_probe_along(window, s, reach, 2, z);
        for (int32_t y = reach[1].low >> 2; y <= reach[1].high >> 2; y++) {
            vxc_probe line = vxc_probe_along(plane, s, reach, 1, y);
            for (int32_t x = reach[0].low >> 2; x <= reach[0].high >> 2; x++) {
                vxc_probe probe = vxc_probe_along(line, s, reach, 0, x);
                probe.hash = vxc_hash_key(&narrow, vxc_probe_key(&probe));
                if (queue->bloom.size) __builtin_prefetch(vxc_bloom_word(queue->bloom, probe.hash));
                queue->probes[queue->count++] = probe;
                if (queue->count == VXC_QUEUED_PROBES) vxc_resolve_probes(queue, s);
            }
        }
    }
}

#endif
