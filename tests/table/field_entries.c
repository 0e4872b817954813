#include "table/field_entries.h"

#include "failures/sweep.h"
#include "support/model_files.h"

/* Moves the latest input's values from [-1, 1) to [low, high). */
static void confine(trial *t, double low, double high) {
    const given *g = &t->given[t->given_count - 1];
    if (t->earlier) return;
    for (int64_t i = 0; i < g->values.rows * g->values.cols; i++)
        g->values.values[i] = low + (g->values.values[i] + 1) / 2 * (high - low);
    store(g->tensor, g->values);
}

static variable confined(trial *t, const char *name, row_space rows, int64_t channels, double low,
                         double high) {
    const variable v = operand(t, name, rows, channels);
    confine(t, low, high);
    return v;
}

static const vxc_tensor *other(trial *t, const char *name, row_space rows, int64_t columns) {
    return side_result(t, name, rows, columns, fx.variant.dtype);
}

/* Every ray starts inside the box, and heads into the scene. */
void march_rays(trial *t) {
    const row_space rays = all_of(t->voxels.live);
    const vxc_tensor *box = input(MATRIX(6, -9, -9, -9, 9, 9, 9), VXC_F32);
    vxc_march march = VXC_MARCH_INIT(0.25);
    march.origins = constant(t, rays, 3);
    march.directions = constant(t, rays, 3);
    confine(t, 0.5, 1);
    march.max_samples = 3;
    const vxc_tensor *t_enter = other(t, "t_enter", rays, 1), *t_exit = other(t, "t_exit", rays, 1);
    FORWARD(vxc_ray_intersect_boxes, fx.ctx, march.origins, march.directions, box, t_enter, t_exit);
    if (t->mode) {
        march.set = t->set, march.grid = &t->scene->grid;
    } else {
        march.occupancy = input(MATRIX(4, 1, 0, 1, 1), VXC_U8), march.boxes = box;
        march.resolution[0] = march.resolution[2] = 2, march.resolution[1] = 1;
    }
    const vxc_tensor *t_stop = other(t, "t_stop", rays, 1);
    vxc_coords *samples = NULL;
    int64_t count = 0;
    BUILD_FOR(FOR_THE_LAST_RESULT, samples, vxc_march_count, fx.ctx, &march, 3 * rays.live, t_stop, &samples);
    CALL(vxc_coords_count, samples, &count);
    const vxc_tensor *t_starts = other(t, "t_starts", all_of(count), 1),
                     *t_ends = other(t, "t_ends", all_of(count), 1);
    const vxc_tensor *cells = output(count, 1, VXC_I32);
    FORWARD(vxc_march_fill, fx.ctx, &march, samples, t_starts, t_ends, cells);
}

void scan_along_rays(trial *t) {
    const variable in = operand(t, "the input", t->voxels, t->channels),
                   out = result(t, t->voxels, t->channels);
    FORWARD(vxc_ray_scan_forward, fx.ctx, t->set, t->mode, in.value, out.value);
    BACKWARD(vxc_ray_scan_backward, fx.ctx, t->set, t->mode, in.value, out.grad, in.grad);
}

void composite_rays(trial *t) {
    vxc_sample_values in = VXC_SAMPLE_VALUES_INIT, grad_in = in;
    vxc_rendering out = VXC_RENDERING_INIT, grad_out = out;
#define BOTH(values, gradients, member, made)                                                                \
    do {                                                                                                     \
        const variable v = made;                                                                             \
        (values).member = v.value, (gradients).member = v.grad;                                              \
    } while (0)
    BOTH(in, grad_in, t_starts, confined(t, "the starts", t->voxels, 1, 0, 0.5));
    BOTH(in, grad_in, t_ends, confined(t, "the ends", t->voxels, 1, 0.5, 1));
    BOTH(in, grad_in, colors, operand(t, "the colours", t->voxels, t->channels));
    if (t->mode)
        BOTH(in, grad_in, densities, confined(t, "the densities", t->voxels, 1, 0, 1));
    else
        BOTH(in, grad_in, alphas, confined(t, "the alphas", t->voxels, 1, 0, 0.5));
    BOTH(out, grad_out, alphas, result(t, t->voxels, 1));
    BOTH(out, grad_out, transmittance, result(t, t->voxels, 1));
    BOTH(out, grad_out, weights, result(t, t->voxels, 1));
    BOTH(out, grad_out, colors, result(t, t->items, t->channels));
    BOTH(out, grad_out, opacity, result(t, t->items, 1));
    BOTH(out, grad_out, depth, result(t, t->items, 1));
    BOTH(out, grad_out, distortion, result(t, t->items, 1));
#undef BOTH
    FORWARD(vxc_composite_forward, fx.ctx, t->set, &in, &out);
    BACKWARD(vxc_composite_backward, fx.ctx, t->set, &in, &grad_out, &grad_in);
}

void search_along_rays(trial *t) {
    const matrix ramps = zeros(t->items.live, 4);
    for (int64_t i = 0; i < 4 * ramps.rows; i++) ramps.values[i] = (double)(i % 4 * (i % 4)) / 9;
    const vxc_tensor *edges = input(ramps, fx.variant.dtype), *jitter = constant(t, t->items, 1);
    confine(t, 0, 1);
    const vxc_tensor *t_starts = other(t, "t_starts", t->voxels, 1),
                     *t_ends = other(t, "t_ends", t->voxels, 1);
    const vxc_tensor *centers = other(t, "the centres", t->voxels, 1);
    FORWARD(vxc_importance_sample, fx.ctx, NULL, edges, edges, jitter, t->set, centers, t_starts, t_ends);
    const vxc_tensor *places = side_result(t, "the places", t->voxels, 1, VXC_I32);
    FORWARD(vxc_ray_search, fx.ctx, NULL, edges, t->set, centers, places);
}

typedef struct field_operands {
    vxc_field *field;
    vxc_field_info info;
    variable parameters, in;
} field_operands;

/* The input's gradient is never of a half type. */
static field_operands make_field(trial *t) {
    const sample_field *spec = &sample_fields[t->mode];
    field_operands f = {0};
    CALL_FOR(FOR_THE_SCENE, vxc_field_create, spec->inputs, spec->outputs, spec->encoding, spec->network,
             fx.variant.dtype, &f.field);
    defer(release_field, f.field);
    f.info = field_info(f.field);
    f.parameters = confined(t, "the parameters", all_of(1), f.info.parameters, -0.25, 0.25);
    const vxc_dtype dtype = fx.variant.dtype;
    if (dtype != VXC_F64) fx.variant.dtype = VXC_F32;
    f.in = confined(t, "the input", t->voxels, f.info.inputs, 0, 1);
    fx.variant.dtype = dtype;
    return f;
}

void run_field(trial *t) {
    const field_operands f = make_field(t);
    const vxc_tensor *saved =
        t->mode == FUSED_FIELD ? output(t->voxels.room, f.info.encoded, fx.variant.dtype) : NULL;
    const vxc_tensor *initial = other(t, "the initial parameters", all_of(1), f.info.parameters);
    FORWARD(vxc_field_initialize, fx.ctx, f.field, 7, initial);
    const variable out = result(t, t->voxels, f.info.outputs);
    FORWARD(vxc_field_forward, fx.ctx, f.field, t->set, f.parameters.value, f.in.value, saved, out.value);
    BACKWARD(vxc_field_backward, fx.ctx, f.field, t->set, f.parameters.value, f.in.value, saved, out.grad,
             f.parameters.grad, f.in.grad);
}

/* Here the result is the input's gradient. */
void differentiate_field(trial *t) {
    const field_operands f = make_field(t);
    const variable grad_out = confined(t, "grad_out", t->voxels, f.info.outputs, -0.125, 0.125);
    const vxc_dtype dtype = fx.variant.dtype;
    fx.variant.dtype = f.in.value->dtype;
    const variable slopes = result(t, t->voxels, f.info.inputs);
    fx.variant.dtype = dtype;
    FORWARD(vxc_field_backward, fx.ctx, f.field, t->set, f.parameters.value, f.in.value, NULL, grad_out.value,
            NULL, slopes.value);
    BACKWARD(vxc_field_double_backward, fx.ctx, f.field, t->set, f.parameters.value, f.in.value,
             grad_out.value, slopes.grad, grad_out.grad, f.parameters.grad, f.in.grad);
}

/* This gradient is of no result, so the trial is not told that it is one. */
void smooth_grid(trial *t) {
    const int before = t->written_count;
    const field_operands f = make_field(t);
    t->written_count = before;
    const vxc_tensor *gradient = other(t, "the gradient", all_of(1), f.info.parameters);
    FORWARD(vxc_field_total_variation, fx.ctx, f.field, t->set, f.parameters.value, f.in.value, gradient);
}

/* A step that fails may need the parameters to be set again. */
void train_field(trial *t) {
    const vxc_dtype dtype = fx.variant.dtype == VXC_F64 ? VXC_F32 : fx.variant.dtype;
    const char *config = trainer_config("L2", every_optimizer), *path = model_path();
    const row_space rows = all_of(t->voxels.live);
    vxc_trainer *trainer = NULL, *loaded = NULL;
    CALL(vxc_trainer_create, fx.ctx, 2, 3, config, dtype, 1, &trainer);
    defer(release_trainer, trainer);
    const vxc_tensor *start = constant(t, all_of(1), TRAINER_PARAMETERS), *in = constant(t, rows, 2);
    const vxc_training_batch batch = {
        sizeof batch, in, constant(t, rows, 3), NULL, other(t, "the loss", all_of(1), 1), NULL};
    CALL(vxc_trainer_set_parameters, trainer, start);
    for (begin_call(t, "vxc_trainer_step"); !end_call(t, FOR_ANYTHING, vxc_trainer_step(trainer, &batch));
         begin_attempt())
        OK(vxc_trainer_set_parameters(trainer, start));
    CALL(vxc_trainer_save, trainer, path);
    CALL(vxc_trainer_load, fx.ctx, path, &loaded);
    defer(release_trainer, loaded);
    const vxc_tensor *trained = other(t, "the parameters", all_of(1), TRAINER_PARAMETERS),
                     *out = other(t, "the output", rows, 3);
    CALL(vxc_trainer_get_parameters, loaded, trained);
    FORWARD(vxc_trainer_infer, loaded, NULL, in, out);
}
