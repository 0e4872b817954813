#include "table/item_maps.h"

vxc_coords *shifted_set(trial *t) {
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(1, 1);
    shape.region = VXC_REGION_LIST;
    shape.offset_count = 1;
    shape.offsets = (const int32_t[]){-1, 0, 0};
    vxc_coords *set = NULL;
    BUILD(set, vxc_coords_expand, t->set, &shape, 0, &set);
    return set;
}

/* For the calls that make a set together with the map. */
static item_map map_with_new_set(trial *t, int geometry) {
    const scene *s = t->scene;
    vxc_coords *set = NULL;
    vxc_rowmap *map = NULL;
    bool prunes = geometry == PRUNE || geometry == PRUNE_ALL;
    if (prunes) {
        matrix mask = zeros(t->voxels.room, 1);
        for (int64_t r = 0; r < mask.rows; r++) mask.values[r] = geometry == PRUNE && r % 3 != 1;
        const vxc_tensor *kept = input(mask, VXC_U8);
        BUILD(set, vxc_coords_prune, t->set, kept, 0, &set, &map);
    } else if (geometry == UNIQUE) {
        BUILD(set, vxc_coords_unique, t->manager, s->rows, &s->options, &set, &map);
    } else if (geometry == SPLAT) {
        BUILD(set, vxc_coords_splat, t->manager, s->points, s->batch, &s->grid, &s->options, &set, &map);
    } else {
        BUILD(set, vxc_voxelize, t->manager, s->points, s->batch, &s->grid, &s->options, &set, &map);
    }
    OWN(map);
    if (prunes) return (item_map){map, rows_of(t, set), t->voxels};
    return (item_map){map, geometry == UNIQUE ? all_of(s->rows->rows) : t->points, rows_of(t, set)};
}

item_map item_map_for(trial *t, int geometry) {
    const scene *s = t->scene;
    vxc_coords *other = geometry == FIND || geometry == MATCH ? shifted_set(t) : NULL;
    vxc_rowmap *map = NULL;
    switch (geometry) {
    case BATCH: BUILD(map, vxc_rowmap_batch, t->set, &map); return (item_map){map, t->voxels, t->items};
    case FIND:
        BUILD(map, vxc_rowmap_find, s->rows, other, &map);
        return (item_map){map, all_of(s->rows->rows), rows_of(t, other)};
    case MATCH:
        BUILD(map, vxc_rowmap_match, t->set, other, &map);
        return (item_map){map, t->voxels, rows_of(t, other)};
    case INTERPOLATE:
        BUILD(map, vxc_rowmap_interpolate, s->points, s->batch, &s->grid, t->set, &map);
        return (item_map){map, t->points, t->voxels};
    case LOCATE:
    case INDEX: BUILD(map, vxc_rowmap_locate, s->points, s->batch, &s->grid, t->set, &map); break;
    default: return map_with_new_set(t, geometry);
    }
    const vxc_tensor *index = side_result(t, "the row map", t->points, 1, VXC_I32);
    FORWARD(vxc_rowmap_read, map, index);
    if (geometry == LOCATE) return (item_map){map, t->points, t->voxels};
    BUILD(map, vxc_rowmap_create, fx.ctx, index, t->voxels.live, &map);
    return (item_map){map, t->points, all_of(t->voxels.live)};
}
