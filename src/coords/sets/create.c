/* Sets from the caller's rows or points. */
#include "coords/rowmap/rowmap.h"
#include "coords/sets/build.h"
#include "coords/sets/manager.h"
#include "coords/sets/source_loops.h"

static vxc_status read_options(const vxc_manager *manager, const vxc_coords_options *given,
                               vxc_coords_options *options) {
    *options = (vxc_coords_options)VXC_COORDS_OPTIONS_INIT;
    VXC_TRY(vxc_read_struct("options", given, options));
    VXC_REQUIRE(options->batch_size >= 0, "options->batch_size is negative: %d", options->batch_size);
    for (int a = 0; a < manager->dims; a++)
        VXC_REQUIRE(options->tensor_stride[a] > 0, "options->tensor_stride[%d] is %d, not positive", a,
                    options->tensor_stride[a]);
    return vxc_check_capacity("options->capacity", options->capacity);
}

/* `weights`, if not NULL, receives the map's before the source runs. */
static vxc_status build(vxc_manager *manager, const vxc_coords_options *given, vxc_source *source,
                        int32_t corner_bits, double **weights, vxc_coords **out, vxc_rowmap **out_map) {
    vxc_coords_options options;
    VXC_REQUIRE_ARG(out);
    VXC_TRY(read_options(manager, given, &options));
    if (!out_map) return vxc_set_build(manager, &options, source, out);

    vxc_rowmap *map = NULL;
    VXC_TRY(
        vxc_rowmap_new(manager->ctx, (vxc_extent){.rows = source->count >> corner_bits}, corner_bits, &map));
    if (weights) *weights = map->weights;
    source->targets = map->targets;
    vxc_status status = vxc_set_build(manager, &options, source, out);
    if (status != VXC_OK) {
        vxc_rowmap_release(map);
        return status;
    }
    map->to.set = vxc_coords_retain(*out);
    *out_map = map;
    return VXC_OK;
}

static vxc_status propose_rows(vxc_context *ctx, const vxc_candidates *to, void *rows, int64_t count) {
    vxc_from_rows_args args = {*to, *(const vxc_tensor *)rows};
    return vxc_from_rows(ctx, &args, count);
}

static vxc_status from_rows(vxc_manager *manager, const vxc_tensor *rows, const vxc_coords_options *options,
                            bool distinct, vxc_coords **out, vxc_rowmap **map) {
    VXC_TRY(vxc_check_index_table(manager->ctx, "rows", rows, VXC_ANY, 1 + manager->dims));
    vxc_tensor view = *rows;
    vxc_source source = {.count = rows->rows, .propose = propose_rows, .args = &view, .distinct = distinct};
    return build(manager, options, &source, 0, NULL, out, map);
}

vxc_status vxc_coords_create(vxc_manager *manager, const vxc_tensor *rows, const vxc_coords_options *options,
                             vxc_coords **out) {
    if (out) *out = NULL;
    VXC_RETURN_CALL(manager, manager->ctx, from_rows(manager, rows, options, true, out, NULL));
}

vxc_status vxc_coords_unique(vxc_manager *manager, const vxc_tensor *rows, const vxc_coords_options *options,
                             vxc_coords **out, vxc_rowmap **map) {
    if (out) *out = NULL;
    if (map) *map = NULL;
    VXC_RETURN_CALL(manager, manager->ctx, from_rows(manager, rows, options, false, out, map));
}

static vxc_status propose_points(vxc_context *ctx, const vxc_candidates *to, void *shared, int64_t count) {
    vxc_from_points_args *args = shared;
    args->to = *to;
    return vxc_from_points(ctx, args, count);
}

static vxc_status from_points(vxc_manager *manager, const vxc_tensor *points, const vxc_tensor *batch,
                              const vxc_voxel_grid *grid, bool corners, const vxc_coords_options *options,
                              vxc_coords **out, vxc_rowmap **map) {
    vxc_from_points_args args = {0};
    VXC_TRY(vxc_read_cloud(manager, points, batch, grid, corners, &args.cloud));
    vxc_source source = {
        .count = points->rows << args.cloud.corner_bits, .propose = propose_points, .args = &args};
    return build(manager, options, &source, args.cloud.corner_bits, &args.weights, out, map);
}

vxc_status vxc_voxelize(vxc_manager *manager, const vxc_tensor *points, const vxc_tensor *batch,
                        const vxc_voxel_grid *grid, const vxc_coords_options *options, vxc_coords **out,
                        vxc_rowmap **map) {
    if (out) *out = NULL;
    if (map) *map = NULL;
    VXC_RETURN_CALL(manager, manager->ctx,
                    from_points(manager, points, batch, grid, false, options, out, map));
}

vxc_status vxc_coords_splat(vxc_manager *manager, const vxc_tensor *points, const vxc_tensor *batch,
                            const vxc_voxel_grid *grid, const vxc_coords_options *options, vxc_coords **out,
                            vxc_rowmap **map) {
    if (out) *out = NULL;
    if (map) *map = NULL;
    VXC_RETURN_CALL(manager, manager->ctx,
                    from_points(manager, points, batch, grid, true, options, out, map));
}
