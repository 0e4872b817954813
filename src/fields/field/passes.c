/* The calls that run a field. */
#include "fields/common/arguments.h"
#include "fields/common/fill_loops.h"
#include "fields/field/field.h"

typedef enum pass_kind { FORWARD, BACKWARD, DOUBLE_BACKWARD, TOTAL_VARIATION } pass_kind;

/* The arguments of any of them. `out` is also grad_grad_out. */
typedef struct call {
    pass_kind kind;
    const vxc_field *field;
    const vxc_coords *set;
    const vxc_tensor *parameters, *in, *saved, *out, *grad_out, *direction, *grad_parameters, *grad_in;
} call;

static vxc_status check_field(const call *c) {
    const vxc_field *field = c->field;
    VXC_REQUIRE_ARG(field);
    VXC_REQUIRE(c->kind != TOTAL_VARIATION ||
                    (!field->mlp.layers && field->encoding.kind == VXC_ENCODING_GRID),
                "the field must be one grid, with no network");
    return VXC_OK;
}

static vxc_status check(vxc_context *ctx, const call *c) {
    VXC_TRY(check_field(c));
    if (c->set) VXC_TRY(vxc_check_set(ctx, "set", c->set));
    const vxc_field_info *info = &c->field->info;
    const int64_t rows = vxc_rows_of(c->in);
    const int32_t own_type = 1 << c->field->dtype, wanted = VXC_OUTPUT | VXC_OPTIONAL;
    const bool forward = c->kind == FORWARD, second = c->kind == DOUBLE_BACKWARD;
    VXC_CHECK_ARGUMENTS(
        ctx, {"in", c->in, VXC_INPUT, c->set, .rows = VXC_ANY, info->inputs},
        {"parameters", c->parameters, info->parameters ? VXC_INPUT : VXC_OPTIONAL, .rows = 1,
         info->parameters, own_type},
        {"saved", c->saved, forward ? wanted : VXC_OPTIONAL, .rows = rows, info->encoded, own_type},
        {forward ? "out" : "grad_grad_out", c->out, forward ? VXC_OUTPUT : wanted, c->set, .rows = rows,
         info->outputs},
        {"grad_out", c->grad_out, c->kind == BACKWARD || second ? VXC_INPUT : VXC_OPTIONAL, c->set,
         .rows = rows, info->outputs},
        {"direction", c->direction, second ? VXC_INPUT : VXC_OPTIONAL, c->set, .rows = rows, info->inputs},
        {"grad_parameters", c->grad_parameters, c->kind == TOTAL_VARIATION ? VXC_OUTPUT : wanted, .rows = 1,
         info->parameters},
        {"grad_in", c->grad_in, wanted, c->set, .rows = rows, info->inputs, VXC_POINT_TYPES});
    VXC_ENSURE(rows <= VXC_MAX_ROWS, VXC_ERR_RANGE, "in has %" PRId64 " rows, more than VXC_MAX_ROWS", rows);
    const vxc_tensor *saved = c->saved;
    VXC_REQUIRE(!saved || vxc_is_empty(saved) ||
                    ((rows == 1 || saved->stride == saved->channels) && (uintptr_t)saved->data % 4 == 0),
                "saved must be packed, and aligned to 4 bytes");
    return VXC_OK;
}

/* Both accept NULL. */
static vxc_tensor weights_in(const vxc_field *field, const vxc_tensor *all) {
    return all ? vxc_matrix_in(all, 0, 1, field->info.network_parameters) : (vxc_tensor){0};
}

static vxc_tensor tables_in(const vxc_field *field, const vxc_tensor *all) {
    const int64_t count = field->encoding.parameters;
    return all && count ? vxc_matrix_in(all, field->info.network_parameters, 1, count) : (vxc_tensor){0};
}

/* A grid goes level by level, and the fused MLP reads any layout equally well. */
static vxc_view between_parts(bool fused_after_grid, const vxc_tensor *tensor) {
    return fused_after_grid && tensor->data ? vxc_view_by_pairs(tensor) : vxc_view_of(tensor);
}

/* Second derivatives take no half precision between the layers. */
static vxc_status run_with_network(vxc_context *ctx, const call *c, vxc_encoding_pass *encoding) {
    const vxc_field *field = c->field;
    const bool second = c->kind == DOUBLE_BACKWARD,
               fused = !second && vxc_mlp_is_fused(ctx, &field->mlp, field->dtype);
    const bool goes_on = encoding->grad_in.data || encoding->grad_table.data;
    const bool fused_after_grid = fused && field->encoding.kind == VXC_ENCODING_GRID;
    vxc_grid_args grid;
    const bool with_grid = fused_after_grid && c->kind == FORWARD &&
                           vxc_grid_suits_mlp(ctx, &field->encoding.grid, encoding, &grid);
    const int64_t rows = c->in->rows, width = field->info.encoded;
    const vxc_dtype wide = vxc_sum_type(field->dtype);
    vxc_tensor encoded[2], grads[2]; /* each with its tangent */
    vxc_layout layout = {0};
    for (int k = 0; k < 2; k++) {
        vxc_layout_tensor(&layout, &encoded[k], (k ? second : !c->saved && !with_grid) ? rows : 0, width,
                          second ? wide : field->dtype);
        vxc_layout_tensor(&layout, &grads[k], goes_on && (!k || second) ? rows : 0, width, wide);
    }
    /* The MLP finds the magnitude of all columns, and padding must not count. */
    if (fused_after_grid && encoding->grad_table.data && !field->encoding.padding)
        VXC_LAYOUT_ADD(&layout, encoding->grad_magnitude, 1);
    VXC_TRY(vxc_scratch(ctx, &layout));
    if (c->saved) encoded[0] = vxc_tensor_view(c->saved->data, rows, width, field->dtype);
    const vxc_mlp_pass network = {.mlp = field->mlp,
                                  .rows = encoding->rows,
                                  .weights = weights_in(field, c->parameters),
                                  .grad_weights = weights_in(field, c->grad_parameters),
                                  .in = between_parts(fused_after_grid, &encoded[0]),
                                  .out = vxc_view_of(c->out),
                                  .grad_out = goes_on || c->grad_parameters ? encoding->grad : (vxc_view){0},
                                  .grad_in = between_parts(fused_after_grid, &grads[0]),
                                  .grad_in_tangent = vxc_view_of(&grads[1]),
                                  .grad_in_magnitude = encoding->grad_magnitude};
    encoding->out = network.in, encoding->out_tangent = vxc_view_of(&encoded[1]);
    encoding->grad = network.grad_in, encoding->grad_tangent = network.grad_in_tangent;
    if (c->kind == FORWARD ? !with_grid : !c->saved) VXC_TRY(vxc_encode(ctx, &field->encoding, encoding));
    VXC_TRY(fused ? VXC_IF_CUDA(vxc_mlp_run_fused(ctx, &network, with_grid ? &grid : NULL))
                  : vxc_mlp_run_layers(ctx, c->set, encoded, &network));
    return goes_on ? vxc_encode_backward(ctx, &field->encoding, encoding) : VXC_OK;
}

static vxc_status run(vxc_context *ctx, const call *c) {
    VXC_TRY(check(ctx, c));
    const vxc_field *field = c->field;
    const vxc_view out = vxc_view_of(c->out), none = {0};
    vxc_encoding_pass pass = {.rows = c->set ? vxc_set_rows(c->set) : vxc_exactly(c->in->rows),
                              .precision = c->in->dtype == VXC_F64 ? VXC_F64 : field->dtype,
                              .in = vxc_view_of(c->in),
                              .direction = vxc_view_of(c->direction),
                              .out = c->kind == FORWARD ? out : none,
                              .out_tangent = c->kind == FORWARD ? none : out,
                              .grad = vxc_view_of(c->grad_out),
                              .grad_in = vxc_view_of(c->grad_in),
                              .table = tables_in(field, c->parameters),
                              .grad_table = tables_in(field, c->grad_parameters)};
    const vxc_view grad_parameters = vxc_view_of(c->grad_parameters);
    if (!pass.rows.bound) return vxc_fill(ctx, vxc_exactly(1), field->info.parameters, grad_parameters, 0);
    if (c->kind == TOTAL_VARIATION) return vxc_grid_total_variation(ctx, &field->encoding.grid, &pass);
    const bool backward = pass.grad_in.data || grad_parameters.data;
    VXC_TRY(vxc_fill(ctx, pass.rows, field->info.inputs, pass.grad_in, 0));
    if (field->mlp.layers) return out.data || backward ? run_with_network(ctx, c, &pass) : VXC_OK;
    if (out.data) VXC_TRY(vxc_encode(ctx, &field->encoding, &pass));
    return backward ? vxc_encode_backward(ctx, &field->encoding, &pass) : VXC_OK;
}

vxc_status vxc_field_forward(vxc_context *ctx, const vxc_field *field, const vxc_coords *set,
                             const vxc_tensor *parameters, const vxc_tensor *in, const vxc_tensor *saved,
                             const vxc_tensor *out) {
    VXC_RETURN_CALL(ctx, ctx, run(ctx, &(call){FORWARD, field, set, parameters, in, saved, .out = out}));
}

vxc_status vxc_field_backward(vxc_context *ctx, const vxc_field *field, const vxc_coords *set,
                              const vxc_tensor *parameters, const vxc_tensor *in, const vxc_tensor *saved,
                              const vxc_tensor *grad_out, const vxc_tensor *grad_parameters,
                              const vxc_tensor *grad_in) {
    const call c = {BACKWARD, field,    set,  parameters,      in,     saved,
                    NULL,     grad_out, NULL, grad_parameters, grad_in};
    VXC_RETURN_CALL(ctx, ctx, run(ctx, &c));
}

vxc_status vxc_field_double_backward(vxc_context *ctx, const vxc_field *field, const vxc_coords *set,
                                     const vxc_tensor *parameters, const vxc_tensor *in,
                                     const vxc_tensor *grad_out, const vxc_tensor *direction,
                                     const vxc_tensor *grad_grad_out, const vxc_tensor *grad_parameters,
                                     const vxc_tensor *grad_in) {
    const call c = {DOUBLE_BACKWARD, field,    set,       parameters,      in,     NULL,
                    grad_grad_out,   grad_out, direction, grad_parameters, grad_in};
    VXC_RETURN_CALL(ctx, ctx, run(ctx, &c));
}

vxc_status vxc_field_total_variation(vxc_context *ctx, const vxc_field *field, const vxc_coords *set,
                                     const vxc_tensor *parameters, const vxc_tensor *in,
                                     const vxc_tensor *grad_parameters) {
    const call c = {TOTAL_VARIATION, field, set, parameters, in, .grad_parameters = grad_parameters};
    VXC_RETURN_CALL(ctx, ctx, run(ctx, &c));
}

static vxc_status initialize(vxc_context *ctx, const vxc_field *field, uint64_t seed,
                             const vxc_tensor *parameters) {
    VXC_REQUIRE_ARG(field);
    const int64_t count = field->info.parameters;
    VXC_CHECK_ARGUMENTS(ctx, {"parameters", parameters, count ? VXC_OUTPUT : VXC_OPTIONAL, .rows = 1, count});
    if (!count) return VXC_OK;
    uint64_t generator = vxc_pcg_seed(seed);
    const vxc_tensor tables = tables_in(field, parameters);
    VXC_TRY(vxc_mlp_initialize(ctx, &field->mlp, &generator, parameters));
    return vxc_encoding_initialize(ctx, &field->encoding, &generator, &tables);
}

vxc_status vxc_field_initialize(vxc_context *ctx, const vxc_field *field, uint64_t seed,
                                const vxc_tensor *parameters) {
    VXC_RETURN_CALL(ctx, ctx, initialize(ctx, field, seed, parameters));
}
