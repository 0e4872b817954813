/* Runs an encoding's tree. */
#include "fields/encoding/encoding.h"

#include "fields/common/fill_loops.h"
#include "fields/encoding/fixed_loops.h"

// NOLINTBEGIN(misc-no-recursion): the tree's depth is limited when it is read

/* The loop's recurrence starts each m from 1, so the norm also has (2m - 1)!! and the Condon-Shortley sign.
 */
static double harmonic_norm(int32_t l, int32_t m) {
    double square = (2 * l + 1) / (4 * M_PI) * (m ? 2 : 1), start = 1;
    for (int32_t k = l - m + 1; k <= l + m; k++) square /= k;
    for (int32_t k = 1; k <= m; k++) start *= 1 - 2 * k;
    return start * sqrt(square);
}

static vxc_encoding_pass from_column(vxc_encoding_pass pass, int32_t column) {
    vxc_view *views[] = {&pass.out, &pass.out_tangent, &pass.grad, &pass.grad_tangent};
    for (int i = 0; i < 4; i++) views[i]->first += column;
    return pass;
}

static vxc_status run_fixed(vxc_context *ctx, const vxc_encoding *e, const vxc_encoding_pass *pass,
                            bool backward) {
    const int64_t rows = pass->rows.bound, outputs = e->width - e->padding;
    if (!outputs || (backward && !pass->grad_in.data)) return VXC_OK;
    vxc_fixed_args args = {*pass, e->kind, e->inputs, e->terms, backward, e->scale, .offset = e->offset};
    if (e->kind != VXC_ENCODING_HARMONICS)
        return backward ? vxc_terms_backward(ctx, &args, rows * e->inputs, pass->precision)
                        : vxc_encode_terms(ctx, &args, rows * outputs, pass->precision);
    args.pass = from_column(*pass, e->padding);
    for (int32_t l = 0; l < e->terms; l++)
        for (int32_t m = 0; m <= l; m++) args.norms[l][m] = harmonic_norm(l, m);
    return vxc_harmonics(ctx, &args, backward ? 3 * rows : rows, pass->precision);
}

/* Harmonics have their padding first. That of a grid is 0, and all other is 1. */
static vxc_status write_padding(vxc_context *ctx, const vxc_encoding *e, const vxc_encoding_pass *pass) {
    const vxc_encoding_pass padding =
        from_column(*pass, e->kind == VXC_ENCODING_HARMONICS ? 0 : e->width - e->padding);
    VXC_TRY(vxc_fill(ctx, pass->rows, e->padding, padding.out, e->kind == VXC_ENCODING_GRID ? 0 : 1));
    return vxc_fill(ctx, pass->rows, e->padding, padding.out_tangent, 0);
}

/* With `side_by_side` each part has columns of its own. */
static vxc_status run_parts(vxc_context *ctx, const vxc_encoding *e, const vxc_encoding_pass *pass,
                            bool side_by_side, bool backward) {
    int32_t column = 0;
    int64_t offset = 0;
    for (const vxc_encoding *part = e->parts; part < e->parts + e->part_count; part++) {
        vxc_encoding_pass own = from_column(*pass, column);
        own.in.first += part->first_input;
        own.direction.first += part->first_input;
        own.grad_in.first += part->first_input;
        own.table = vxc_matrix_in(&pass->table, offset, 1, part->parameters);
        own.grad_table = vxc_matrix_in(&pass->grad_table, offset, 1, part->parameters);
        VXC_TRY(backward ? vxc_encode_backward(ctx, part, &own) : vxc_encode(ctx, part, &own));
        column += side_by_side ? part->width : 0;
        offset += part->parameters;
    }
    return VXC_OK;
}

/* A sum going forward, or a product going either way. */
static vxc_status run_joined(vxc_context *ctx, const vxc_encoding *e, const vxc_encoding_pass *pass,
                             bool backward) {
    vxc_join_args args = {*pass, e->kind == VXC_ENCODING_PRODUCT, e->width, .parts = e->part_count};
    vxc_view *views[] = {&args.values, &args.tangents, &args.grads, &args.grad_tangents};
    vxc_tensor tensors[4];
    vxc_layout layout = {0};
    for (int i = 0; i < 4; i++) {
        const bool needed = (i < 2 || backward) && (i % 2 == 0 || pass->direction.data);
        vxc_layout_tensor(&layout, &tensors[i], needed ? pass->rows.bound : 0,
                          (int64_t)e->width * e->part_count, vxc_sum_type(pass->precision));
    }
    const vxc_block *mark = ctx->scratch;
    VXC_TRY(vxc_scratch(ctx, &layout));
    for (int i = 0; i < 4; i++) *views[i] = vxc_view_of(&tensors[i]);
    vxc_encoding_pass inner = *pass;
    inner.out = args.values, inner.out_tangent = args.tangents;
    inner.grad = args.grads, inner.grad_tangent = args.grad_tangents;
    VXC_TRY(run_parts(ctx, e, &inner, true, false));
    VXC_TRY(vxc_join(ctx, &args, pass->rows.bound * e->width, pass->precision));
    if (backward) VXC_TRY(run_parts(ctx, e, &inner, true, true));
    vxc_scratch_rewind(ctx, mark);
    return VXC_OK;
}

vxc_status vxc_encode(vxc_context *ctx, const vxc_encoding *encoding, const vxc_encoding_pass *pass) {
    if (!encoding->width) return VXC_OK;
    if (encoding->kind == VXC_ENCODING_CONCATENATION) return run_parts(ctx, encoding, pass, true, false);
    if (encoding->part_count) return run_joined(ctx, encoding, pass, false);
    VXC_TRY(write_padding(ctx, encoding, pass));
    return encoding->kind == VXC_ENCODING_GRID ? vxc_grid_encode(ctx, &encoding->grid, pass)
                                               : run_fixed(ctx, encoding, pass, false);
}

vxc_status vxc_encode_backward(vxc_context *ctx, const vxc_encoding *encoding,
                               const vxc_encoding_pass *pass) {
    if (!encoding->width) return VXC_OK;
    if (encoding->kind == VXC_ENCODING_PRODUCT) return run_joined(ctx, encoding, pass, true);
    if (encoding->part_count) return run_parts(ctx, encoding, pass, encoding->kind != VXC_ENCODING_SUM, true);
    return encoding->kind == VXC_ENCODING_GRID ? vxc_grid_backward(ctx, &encoding->grid, pass)
                                               : run_fixed(ctx, encoding, pass, true);
}

vxc_status vxc_encoding_initialize(vxc_context *ctx, const vxc_encoding *encoding, uint64_t *generator,
                                   const vxc_tensor *table) {
    if (encoding->kind == VXC_ENCODING_GRID) return vxc_draw(ctx, generator, table, 1e-4F, true);
    int64_t offset = 0;
    for (int32_t i = 0; i < encoding->part_count; i++) {
        const vxc_tensor own = vxc_matrix_in(table, offset, 1, encoding->parts[i].parameters);
        VXC_TRY(vxc_encoding_initialize(ctx, &encoding->parts[i], generator, &own));
        offset += own.channels;
    }
    return VXC_OK;
}

// NOLINTEND(misc-no-recursion)
