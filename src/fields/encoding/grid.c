/* Launches a grid's loops, for as many levels at a time as a kernel's arguments hold. */
#include "fields/encoding/encoding.h"
#include "fields/encoding/grid_loops.h"
#include "fields/encoding/table_loops.h"

typedef vxc_status grid_loop(vxc_context *ctx, const vxc_grid_args *args, int64_t count, vxc_dtype dtype);

/* The sums of the levels of one launch take 17 MiB, and so stay in a large GPU's cache. */
enum { SUMS_PER_LAUNCH = 17 << 17 };

static int64_t entries_of(const vxc_grid *grid, int32_t first, int32_t count) {
    const vxc_level *last = &grid->levels[first + count - 1];
    return ((int64_t)last->first + last->rows - grid->levels[first].first) * grid->shape.features;
}

/* A row has `per_row` items, and `per_level` more for each level. A loop that has sums is followed by the one
 * that turns them into the gradient. On the CPU it takes one level at a time. */
static vxc_status over_levels(vxc_context *ctx, const vxc_grid *grid, vxc_grid_args args, grid_loop *loop,
                              int64_t per_row, int64_t per_level) {
    vxc_encoding_pass *p = &args.pass;
    vxc_view *views[] = {&p->out, &p->out_tangent, &p->grad, &p->grad_tangent};
    const bool sums = args.sums.values;
    for (int32_t first = 0, count; first < grid->level_count; first += count) {
        count = (int32_t)vxc_min(grid->level_count - first, VXC_LEVELS_PER_LAUNCH);
        while (sums && count > 1 && (!vxc_on_gpu(ctx) || entries_of(grid, first, count) > SUMS_PER_LAUNCH))
            count--;
        args.level_count = count;
        memcpy(args.levels, grid->levels + first, (size_t)count * sizeof *args.levels);
        const int64_t items = (per_row + per_level * vxc_round_up(count, args.together)) * p->rows.bound;
        VXC_TRY(loop(ctx, &args, vxc_round_up(items, vxc_team_size(ctx)), p->precision));
        if (sums) VXC_TRY(vxc_leave_fixed_point(ctx, &args, entries_of(grid, first, count), p->precision));
        for (int i = 0; i < 4; i++) views[i]->first += count * grid->shape.features;
    }
    return VXC_OK;
}

static vxc_grid_args args_for(const vxc_grid *grid, const vxc_encoding_pass *pass) {
    return (vxc_grid_args){.pass = *pass, .shape = grid->shape, .together = 1};
}

static bool is_usual(const vxc_grid_shape *shape, const vxc_encoding_pass *p) {
    return shape->dims == 3 && shape->features == 2 && shape->interpolation != VXC_NEAREST &&
           !p->direction.data && p->in.dtype == VXC_F32;
}

static bool has_words_of_pairs(const vxc_encoding_pass *p) {
    const bool aligned = ((uintptr_t)p->table.data | (uintptr_t)p->out.data) % 4 == 0 &&
                         (p->out.row_stride | p->out.first) % 2 == 0;
    return vxc_element_size(p->table.dtype) == 2 && p->out.dtype == p->table.dtype && aligned;
}

vxc_status vxc_grid_encode(vxc_context *ctx, const vxc_grid *grid, const vxc_encoding_pass *pass) {
    enum { SECTOR = 32 };
    vxc_grid_args args = args_for(grid, pass);
    const vxc_view *out = pass->out.data ? &pass->out : &pass->out_tangent;
    /* Into rows, a GPU writes whole sectors if it takes that many levels at once. */
    if (vxc_on_gpu(ctx) && out->pair_stride == 2)
        args.together = (int32_t)vxc_max(
            1, vxc_min(grid->level_count, SECTOR / (grid->shape.features * vxc_element_size(out->dtype))));
    if (is_usual(&grid->shape, pass) && has_words_of_pairs(pass))
        return over_levels(ctx, grid, args, vxc_look_up_pairs, 0, vxc_on_gpu(ctx) ? 2 : 1);
    return over_levels(ctx, grid, args, vxc_look_up_grid, 0, 1);
}

bool vxc_grid_suits_mlp(const vxc_context *ctx, const vxc_grid *grid, const vxc_encoding_pass *pass,
                        vxc_grid_args *args) {
    if (!is_usual(&grid->shape, pass) || grid->level_count > VXC_LEVELS_PER_LAUNCH ||
        (uintptr_t)pass->table.data % 4 || (size_t)pass->table.channels * 2 > ctx->gpu.l2_cache / 5 * 3)
        return false;
    *args = args_for(grid, pass);
    args->level_count = grid->level_count;
    memcpy(args->levels, grid->levels, (size_t)grid->level_count * sizeof *args->levels);
    return true;
}

static vxc_status start_sums(vxc_context *ctx, const vxc_grid *grid, vxc_grid_args *args) {
    int64_t entries = vxc_min(entries_of(grid, 0, grid->level_count), SUMS_PER_LAUNCH);
    for (int32_t l = 0; l < grid->level_count; l++) entries = vxc_max(entries, entries_of(grid, l, 1));
    vxc_layout layout = {0};
    VXC_LAYOUT_ADD(&layout, args->sums.values, entries);
    VXC_LAYOUT_ADD(&layout, args->sums.spoiled, vxc_ceil_div(args->pass.grad_table.channels, 64));
    VXC_LAYOUT_ADD(&layout, args->sums.magnitude, 2);
    VXC_TRY(vxc_scratch(ctx, &layout));
    return vxc_zero(ctx, args->sums.values, layout.size);
}

static vxc_status bound_terms(vxc_context *ctx, const vxc_grid *grid, vxc_grid_args args) {
    args.sums.values = NULL;
    /* Smoothstep's slope reaches 1.5, on each of two sides. */
    for (int32_t l = 0; l < grid->level_count; l++)
        args.gain = fmaxf(args.gain, 3 * fabsf(grid->levels[l].scale));
    return over_levels(ctx, grid, args, vxc_bound_terms, 1, 0);
}

vxc_status vxc_grid_backward(vxc_context *ctx, const vxc_grid *grid, const vxc_encoding_pass *pass) {
    vxc_grid_args args = args_for(grid, pass);
    if (pass->grad_in.data)
        VXC_TRY(over_levels(ctx, grid, args, vxc_grid_input_gradient, grid->shape.dims, 0));
    if (!pass->grad_table.data) return VXC_OK;
    const vxc_block *mark = ctx->scratch;
    VXC_TRY(start_sums(ctx, grid, &args));
    if (pass->grad_magnitude)
        args.sums.magnitude = pass->grad_magnitude;
    else
        VXC_TRY(bound_terms(ctx, grid, args));
    VXC_TRY(over_levels(ctx, grid, args,
                        is_usual(&grid->shape, pass) ? vxc_scatter_usual_gradient : vxc_scatter_gradient,
                        vxc_on_gpu(ctx) ? 2 * grid->shape.features : 1, 0));
    vxc_scratch_rewind(ctx, mark);
    return VXC_OK;
}

vxc_status vxc_grid_total_variation(vxc_context *ctx, const vxc_grid *grid, const vxc_encoding_pass *pass) {
    vxc_grid_args args = args_for(grid, pass);
    const int32_t magnitude = (int32_t)vxc_magnitude_of(1);
    VXC_TRY(start_sums(ctx, grid, &args));
    VXC_TRY(vxc_put(ctx, (int32_t *)args.sums.magnitude, &magnitude, 1));
    return over_levels(ctx, grid, args, vxc_scatter_variation, 0, 1);
}
