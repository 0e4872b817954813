/* Visits the inputs of a bundle of output rows in a schedule, offset by offset. The rows are in adjacent
 * slots of a tile, so on a GPU they have nearly the same offsets. */
#ifndef VXC_KERNELS_COMMON_WINDOW_WALK_H
#define VXC_KERNELS_COMMON_WINDOW_WALK_H

#include "coords/schedule/schedule.h"
#include "kernels/common/bundle.h"

/* A work item: some channels of those rows. */
typedef struct vxc_walk {
    vxc_tile tile;
    int32_t slot;
    int64_t channel;
    int32_t rows[VXC_BUNDLE]; /* -1 for none */
    int32_t first;            /* of the tile's offsets that `present` stands for */
    uint32_t present;         /* a bit for each that is still to come, and at which a row has an input */

    int32_t offset;
    int64_t sources[VXC_BUNDLE]; /* each row's input at that offset, or -1 */
} vxc_walk;

/* Runs the statement for each row n that has an input at the walk's offset. */
#define VXC_EACH_SOURCE(n, walk) VXC_EACH_OF_BUNDLE(n) if ((walk).sources[n] >= 0)

typedef struct __attribute__((aligned(16))) vxc_slots {
    int32_t rows[VXC_BUNDLE];
} vxc_slots;

VXC_INLINE int64_t vxc_walk_count(const vxc_schedule *s, int64_t channels) {
    return vxc_item_count(s->tiles * (VXC_TILE_ROWS / VXC_BUNDLE), channels);
}

VXC_INLINE vxc_walk vxc_begin_walk(const vxc_schedule *s, int64_t item, int64_t channels) {
    vxc_place at = vxc_place_of(item, channels);
    vxc_walk walk = {vxc_queued_tile(s, at.row * VXC_BUNDLE / VXC_TILE_ROWS),
                     (int32_t)(at.row * VXC_BUNDLE % VXC_TILE_ROWS),
                     at.channel,
                     {0},
                     -32,
                     0,
                     0,
                     {0}};
    VXC_EACH_OF_BUNDLE(n) walk.rows[n] = vxc_tile_row(s, walk.tile.index, walk.slot + n);
    return walk;
}

VXC_INLINE const vxc_slots *vxc_slots_at(const vxc_schedule *s, const vxc_walk *walk, int32_t used) {
    return (const vxc_slots *)(vxc_tile_sources(s, walk->tile.index, used) + walk->slot);
}

/* The rows may have few of their tile's offsets. So several are looked at together, with no load waiting for
 * another. */
VXC_INLINE uint32_t vxc_find_present(const vxc_schedule *s, const vxc_walk *walk) {
    enum { AT_ONCE = 4 };
    if (!s->sources) return 1;
    const vxc_slots *slots = vxc_slots_at(s, walk, walk->first);
    int32_t count = (int32_t)vxc_min(walk->tile.used - walk->first, 32);
    uint32_t present = 0;
    for (int32_t first = 0; first < count; first += AT_ONCE) {
        VXC_UNROLL
        for (int32_t i = first; i < first + AT_ONCE; i++) {
            int32_t used = i < count ? i : first;
            vxc_slots at = slots[(int64_t)used * (VXC_TILE_ROWS / VXC_BUNDLE)];
            present |= (uint32_t)((at.rows[0] & at.rows[1] & at.rows[2] & at.rows[3]) >= 0) << used;
        }
    }
    return present;
}

/* Moves to the next offset, if there is one. With `mirrored`, offset j counts as volume - 1 - j. */
VXC_INLINE bool vxc_next_offset(const vxc_schedule *s, bool mirrored, vxc_walk *walk) {
    while (!walk->present) {
        walk->first += 32;
        if (walk->first >= walk->tile.used) return false;
        walk->present = vxc_find_present(s, walk);
    }
    int32_t used = walk->first + vxc_lowest_bit(walk->present);
    walk->present &= walk->present - 1;
    vxc_slots at = {{walk->rows[0], walk->rows[1], walk->rows[2], walk->rows[3]}};
    if (s->sources) at = *vxc_slots_at(s, walk, used);
    VXC_EACH_OF_BUNDLE(n) walk->sources[n] = at.rows[n];
    walk->offset = vxc_tile_offset(s, walk->tile.index, used);
    if (mirrored) walk->offset = s->volume - 1 - walk->offset;
    return true;
}

VXC_GENERIC void vxc_store_walked(const vxc_tensor *to, const vxc_walk *walk, real (*v)[VXC_VECTOR_WIDTH]) {
    VXC_EACH_OF_BUNDLE(n) if (walk->rows[n] >= 0) vxc_store(to, walk->rows[n], walk->channel, v[n]);
}

#endif
