/* Rays against boxes, grids and sets. */
#include "coords/ragged/ragged.h"
#include "fields/common/arguments.h"
#include "fields/rays/march_loops.h"
#include "voxconv/fields/rays.h"
#include "voxconv/ragged.h"

static vxc_status intersect(vxc_context *ctx, const vxc_tensor *origins, const vxc_tensor *directions,
                            const vxc_tensor *boxes, const vxc_tensor *t_enter, const vxc_tensor *t_exit) {
    const int64_t rays = vxc_rows_of(origins), count = vxc_rows_of(boxes);
    VXC_CHECK_ARGUMENTS(ctx, {"origins", origins, .rows = VXC_ANY, 3},
                        {"directions", directions, .rows = rays, 3}, {"boxes", boxes, .rows = VXC_ANY, 6},
                        {"t_enter", t_enter, VXC_OUTPUT, .rows = rays, count},
                        {"t_exit", t_exit, VXC_OUTPUT, .rows = rays, count});
    const vxc_intersect_args args = {vxc_view_of(origins), vxc_view_of(directions), vxc_view_of(boxes),
                                     vxc_view_of(t_enter), vxc_view_of(t_exit),     count};
    return rays && count ? vxc_intersect(ctx, &args, rays * count) : VXC_OK;
}

vxc_status vxc_ray_intersect_boxes(vxc_context *ctx, const vxc_tensor *origins, const vxc_tensor *directions,
                                   const vxc_tensor *boxes, const vxc_tensor *t_enter,
                                   const vxc_tensor *t_exit) {
    VXC_RETURN_CALL(ctx, ctx, intersect(ctx, origins, directions, boxes, t_enter, t_exit));
}

static vxc_status read_grids(const vxc_march *march, vxc_march_args *args) {
    VXC_REQUIRE(!march->batch, "march->batch goes with march->set, and not with march->occupancy");
    double cells = 1;
    for (int d = 0; d < 3; d++) {
        VXC_REQUIRE(march->resolution[d] > 0, "march->resolution[%d] is %" PRId64 ", but must be positive", d,
                    march->resolution[d]);
        args->resolution[d] = (int32_t)march->resolution[d];
        cells *= (double)march->resolution[d];
    }
    VXC_REQUIRE(cells == (double)march->occupancy->channels,
                "march->occupancy has %" PRId64 " channels, but march->resolution gives %.0f cells",
                march->occupancy->channels, cells);
    VXC_ENSURE(cells * (double)march->occupancy->rows <= INT32_MAX, VXC_ERR_RANGE,
               "march->occupancy has more than 2^31 - 1 cells");
    args->occupancy = *march->occupancy;
    args->boxes = vxc_view_of(march->boxes);
    return VXC_OK;
}

static vxc_status read_set(vxc_context *ctx, const vxc_march *march, vxc_march_args *args) {
    const vxc_coords *set = march->set;
    vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(1);
    VXC_TRY(vxc_check_set(ctx, "march->set", set));
    VXC_REQUIRE(set->info.dims == 3, "march->set has %d axes, but rays need 3", set->info.dims);
    VXC_REQUIRE_ARG(march->grid);
    VXC_TRY(vxc_read_struct("march->grid", march->grid, &grid));
    args->in_set = args->by_bricks = true;
    args->table = set->table;
    args->voxels = vxc_set_rows(set);
    if (march->batch) args->batch = *march->batch;
    for (int d = 0; d < 3; d++) {
        const int32_t stride = args->tensor_stride[d] = set->info.tensor_stride[d];
        args->by_bricks &= !(stride & (stride - 1));
        args->voxel_size[d] = (float)(grid.size[d] * stride);
        args->shift[d] = grid.origin[d];
        VXC_REQUIRE(args->voxel_size[d] > 0 && isfinite(args->voxel_size[d]) && isfinite(grid.origin[d]),
                    "march->grid needs a finite, positive size and a finite origin on axis %d", d);
    }
    return VXC_OK;
}

/* What one of the two calls writes. */
typedef struct outputs {
    const vxc_coords *samples;
    const vxc_tensor *t_stop, *t_starts, *t_ends, *cells;
} outputs;

static vxc_status check_tensors(vxc_context *ctx, const vxc_march *m, const outputs *out) {
    const int64_t rays = vxc_rows_of(m->origins);
    const int32_t of_grids = m->set ? VXC_OPTIONAL : VXC_INPUT;
    const int32_t optional = VXC_OUTPUT | VXC_OPTIONAL, ends = out->samples ? VXC_OUTPUT : optional;
    VXC_CHECK_ARGUMENTS(
        ctx,
        {"march->origins", m->origins, .rows = out->samples ? out->samples->info.batch_size : VXC_ANY, 3},
        {"march->directions", m->directions, .rows = rays, 3},
        {"march->t_min", m->t_min, VXC_OPTIONAL, .rows = rays, 1},
        {"march->t_max", m->t_max, VXC_OPTIONAL, .rows = rays, 1},
        {"march->occupancy", m->occupancy, of_grids, .rows = VXC_ANY, VXC_ANY, 1 << VXC_U8},
        {"march->boxes", m->boxes, of_grids, .rows = vxc_rows_of(m->occupancy), 6},
        {"march->batch", m->batch, VXC_OPTIONAL, .rows = rays, 1, VXC_INDEX_TYPE},
        {"t_stop", out->t_stop, optional, .rows = rays, 1},
        {"t_starts", out->t_starts, ends, out->samples, .channels = 1},
        {"t_ends", out->t_ends, ends, out->samples, .channels = 1},
        {"cells", out->cells, optional, out->samples, .channels = 1, VXC_INDEX_TYPE});
    return VXC_OK;
}

static vxc_status prepare(vxc_context *ctx, const vxc_march *theirs, const outputs *out, vxc_march_args *args,
                          int64_t *rays) {
    vxc_march m = VXC_MARCH_INIT(0);
    VXC_REQUIRE(theirs, "march is NULL");
    VXC_TRY(vxc_read_struct("march", theirs, &m));
    VXC_REQUIRE(!m.set != !m.occupancy, "give either march->occupancy or march->set");
    VXC_TRY(check_tensors(ctx, &m, out));
    VXC_REQUIRE(m.step >= 0 && isfinite(m.step), "march->step is %g, but must be finite and not negative",
                m.step);
    VXC_REQUIRE(m.cone_angle >= 0 && isfinite(m.cone_angle),
                "march->cone_angle is %g, but must be finite and not negative", m.cone_angle);
    VXC_REQUIRE(!isnan(m.near_plane) && !isnan(m.far_plane), "march->near_plane or march->far_plane is NaN");
    VXC_REQUIRE(m.max_samples >= 0, "march->max_samples is negative");
    *rays = m.origins->rows;
    *args = (vxc_march_args){.origins = vxc_view_of(m.origins),
                             .directions = vxc_view_of(m.directions),
                             .t_min = vxc_view_of(m.t_min),
                             .t_max = vxc_view_of(m.t_max),
                             .near_plane = (float)m.near_plane,
                             .far_plane = (float)m.far_plane,
                             .step = (float)m.step,
                             .cone_angle = (float)m.cone_angle,
                             .most = (int32_t)(m.max_samples ? vxc_min(m.max_samples, INT32_MAX) : INT32_MAX),
                             .t_stop = vxc_view_of(out->t_stop),
                             .t_starts = vxc_view_of(out->t_starts),
                             .t_ends = vxc_view_of(out->t_ends)};
    if (out->cells) args->cells = *out->cells;
    return m.set ? read_set(ctx, &m, args) : read_grids(&m, args);
}

static vxc_status run(vxc_context *ctx, vxc_march_args *args, int64_t rays) {
    if (!args->in_set) return vxc_march_grids(ctx, args, rays);
    if (args->voxels.bound) {
        vxc_layout layout = {0};
        VXC_LAYOUT_ADD(&layout, args->extent, 8);
        VXC_TRY(vxc_scratch(ctx, &layout));
        VXC_TRY(vxc_zero(ctx, args->extent, 8 * sizeof *args->extent));
        VXC_TRY(vxc_find_extent(ctx, args, args->voxels.bound));
    }
    return vxc_march_voxels(ctx, args, rays);
}

static vxc_status count(vxc_context *ctx, const vxc_march *march, int64_t capacity, const vxc_tensor *t_stop,
                        vxc_coords **samples) {
    vxc_march_args args;
    int64_t rays = 0;
    vxc_layout layout = {0};
    VXC_REQUIRE_ARG(samples);
    VXC_TRY(prepare(ctx, march, &(outputs){.t_stop = t_stop}, &args, &rays));
    VXC_ENSURE(capacity >= 0 && capacity <= VXC_MAX_ROWS, capacity < 0 ? VXC_ERR_INVALID : VXC_ERR_RANGE,
               "capacity is %" PRId64 ", but must be from 0 to VXC_MAX_ROWS", capacity);
    VXC_LAYOUT_ADD(&layout, args.lengths, rays);
    VXC_TRY(vxc_scratch(ctx, &layout));
    if (rays) VXC_TRY(run(ctx, &args, rays));
    const vxc_tensor lengths = vxc_tensor_view(args.lengths, rays, 1, VXC_I32);
    return vxc_ragged_create(ctx, &lengths, capacity, samples);
}

vxc_status vxc_march_count(vxc_context *ctx, const vxc_march *march, int64_t capacity,
                           const vxc_tensor *t_stop, vxc_coords **samples) {
    if (samples) *samples = NULL;
    VXC_RETURN_CALL(ctx, ctx, count(ctx, march, capacity, t_stop, samples));
}

static vxc_status fill(vxc_context *ctx, const vxc_march *march, const outputs *out) {
    vxc_march_args args;
    int64_t rays = 0;
    VXC_TRY(vxc_check_ragged(ctx, "samples", out->samples));
    VXC_TRY(prepare(ctx, march, out, &args, &rays));
    args.samples = vxc_ragged_segments(out->samples);
    return rays && out->samples->bound ? run(ctx, &args, rays) : VXC_OK;
}

vxc_status vxc_march_fill(vxc_context *ctx, const vxc_march *march, const vxc_coords *samples,
                          const vxc_tensor *t_starts, const vxc_tensor *t_ends, const vxc_tensor *cells) {
    VXC_RETURN_CALL(ctx, ctx, fill(ctx, march, &(outputs){samples, NULL, t_starts, t_ends, cells}));
}
