/* Rays. The samples of a march join the pool as ragged rows. */
#include <voxconv/fields.h>

#include "sequences/twin.h"

/* Of sums along a ray in fp32. */
#define ROUNDING 1e-4

static twin_slot input_of(const char *name, extent rows, int64_t columns, double low, double high,
                          int freedom) {
    return (twin_slot){name, rows, columns, low, high, draw_float_type(), freedom | ANY_FLOAT};
}

static twin_slot output_of(const char *name, extent rows, int64_t columns, int freedom) {
    return input_of(name, rows, columns, 0, 0, freedom);
}

static twin_slot maybe(twin_slot slot) {
    slot.freedom |= OPTIONAL;
    return one_in(3) ? (twin_slot){0} : slot;
}

/* At times it gives a set with coordinates, which must be refused. */
static const live_set *begin_call_on_samples(void) {
    const live_set *set = NULL;
    for (int tries = 0; tries < 4 && !(set && is_ragged(set)); tries++) set = pick_usable(SET);
    if (!set || (!is_ragged(set) && !one_in(8))) return NULL;
    begin_call(set->base.context);
    if (!is_ragged(set)) refuse(STATUS(INVALID));
    return set;
}

static vxc_status run_scan(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *const *t,
                           const void *detail) {
    const int *choices = detail;
    return choices[1] ? vxc_ray_scan_backward(ctx, set, choices[0], t[0], t[1], t[2])
                      : vxc_ray_scan_forward(ctx, set, choices[0], t[0], t[2]);
}

static void scan(void) {
    const live_set *set = begin_call_on_samples();
    if (!set) return;
    const int choices[] = {enumerator("scan", random_int(0, VXC_SCAN_EXCLUSIVE_PRODUCT)), one_in(2)};
    const int64_t channels = random_int(0, 5);
    twin_call call = {choices[1] ? "vxc_ray_scan_backward" : "vxc_ray_scan_forward",
                      run_scan,
                      set,
                      true,
                      choices,
                      .tolerance = ROUNDING};
    call.slots[0] = input_of("in", rows_of(set), channels, -1, 1, 0);
    if (choices[1]) call.slots[1] = input_of("grad_out", rows_of(set), channels, -1, 1, 0);
    call.slots[2] = output_of(choices[1] ? "grad_in" : "out", rows_of(set), channels, 0);
    run_twins(&call);
}

static vxc_status run_composite(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *const *t,
                                const void *backward) {
    const vxc_sample_values in = {sizeof in, t[0], t[1], t[2], t[3], t[4]};
    const vxc_rendering out = {sizeof out, t[5], t[6], t[7], t[8], t[9], t[10], t[11]};
    const vxc_sample_values grad_in = {sizeof in, t[12], t[13], t[14], t[15], t[16]};
    return backward ? vxc_composite_backward(ctx, set, &in, &out, &grad_in)
                    : vxc_composite_forward(ctx, set, &in, &out);
}

static void composite(void) {
    static const char *const names[] = {"alphas",  "transmittance", "weights",   "colors",
                                        "opacity", "depth",         "distortion"};
    const live_set *set = begin_call_on_samples();
    if (!set) return;
    const bool backward = one_in(2), by_density = one_in(2);
    const extent samples = rows_of(set), rays = plain_rows(set->expected.batch_size);
    const int64_t channels = random_int(0, 6);
    twin_call call = {backward ? "vxc_composite_backward" : "vxc_composite_forward",
                      run_composite,
                      set,
                      true,
                      backward ? names : NULL,
                      .tolerance = ROUNDING};
    call.slots[0] = input_of("t_starts", samples, 1, 0, 0.5, OPTIONAL);
    call.slots[1] = input_of("t_ends", samples, 1, 0.5, 1, OPTIONAL);
    call.slots[by_density ? 2 : 3] =
        input_of(by_density ? "densities" : "alphas", samples, 1, 0, 1, OPTIONAL);
    call.slots[4] = input_of("colors", samples, channels, -1, 1, OPTIONAL | ANY_COLUMNS);
    for (int i = 0; i < COUNT(names); i++)
        call.slots[5 + i] =
            maybe(input_of(names[i], i < 3 ? samples : rays, i == 3 ? channels : 1, -backward, backward, 0));
    for (int i = 0; i < 5 && backward; i++)
        if (call.slots[i].name)
            call.slots[12 + i] = maybe(output_of(call.slots[i].name, samples, call.slots[i].columns, 0));
    run_twins(&call);
}

static vxc_status run_sampling(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *const *t,
                               const void *detail) {
    (void)detail;
    return vxc_importance_sample(ctx, NULL, t[0], t[1], t[2], set, t[3], t[4], t[5]);
}

static vxc_status run_search(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *const *t,
                             const void *detail) {
    (void)detail;
    return vxc_ray_search(ctx, NULL, t[0], set, t[1], t[2]);
}

static void search(void) {
    const live_set *set = begin_call_on_samples();
    if (!set) return;
    const extent samples = rows_of(set), rays = plain_rows(set->expected.batch_size);
    const int64_t edges = random_int(1, 9);
    const bool samples_cdf = one_in(2);
    twin_call call = {samples_cdf ? "vxc_importance_sample" : "vxc_ray_search",
                      samples_cdf ? run_sampling : run_search, set, .tolerance = ROUNDING};
    call.slots[0] = input_of(samples_cdf ? "edges" : "keys", rays, edges, 1, -1, ANY_COLUMNS);
    if (samples_cdf) {
        call.slots[1] = input_of("cdf", rays, edges, 1, 0, 0);
        call.slots[2] = maybe(input_of("jitter", rays, 1, 0, 1, 0));
        call.slots[3] = output_of("centers", samples, 1, 0);
        call.slots[4] = output_of("t_starts", samples, 1, 0);
        call.slots[5] = output_of("t_ends", samples, 1, 0);
    } else {
        call.slots[1] = input_of("queries", samples, 1, -1, 1, 0);
        call.slots[2] = (twin_slot){"out", samples, 1, .dtype = VXC_I32};
    }
    run_twins(&call);
}

static vxc_status run_boxes(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *const *t,
                            const void *detail) {
    (void)set, (void)detail;
    return vxc_ray_intersect_boxes(ctx, t[0], t[1], t[2], t[3], t[4]);
}

static void intersect(void) {
    live_context *context = pick_context();
    if (!context) return;
    begin_call(context);
    const extent rays = plain_rows(draw_count(200)), boxes = plain_rows(draw_count(5));
    twin_call call = {"vxc_ray_intersect_boxes", run_boxes, .tolerance = ROUNDING};
    call.slots[0] = input_of("origins", rays, 3, -0.75, -0.5, 0);
    call.slots[1] = input_of("directions", rays, 3, 0.75, 1, 0);
    call.slots[2] = input_of("boxes", boxes, 6, 2, -2, 0);
    call.slots[3] = output_of("t_enter", rays, boxes.rows, 0);
    call.slots[4] = output_of("t_exit", rays, boxes.rows, 0);
    run_twins(&call);
}

/* The rays run along x through the middle of unit cells, four steps to a cell, so the samples can be counted.
 */
static void march(void) {
    live_context *context = pick_context();
    if (!context) return;
    begin_call(context);
    const int32_t length = random_int(1, 12), lanes = random_int(1, 3), limit = ONE_OF(int, 0, 0, 1, 6);
    const matrix occupancy = zeros(1, length * lanes), origins = zeros(draw_count(14), 3),
                 directions = zeros(origins.rows, 3);
    matrix rays = zeros(4 * length * origins.rows, 1), starts = zeros(rays.rows, 1),
           ends = zeros(rays.rows, 1), cells = zeros(rays.rows, 1);
    int64_t count = 0;
    for (int64_t i = 0; i < occupancy.cols; i++) occupancy.values[i] = one_in(2);
    for (int64_t r = 0; r < origins.rows; r++) {
        const int32_t lane = random_int(-1, lanes);
        row_of(origins, r)[0] = -1, row_of(origins, r)[1] = lane + 0.5, row_of(origins, r)[2] = 0.5,
                        row_of(directions, r)[0] = 1;
        for (int32_t quarter = 0, own = 0;
             lane >= 0 && lane < lanes && quarter < 4 * length && (!limit || own < limit); quarter++) {
            const int32_t cell = quarter / 4 * lanes + lane;
            if (occupancy.values[cell] == 0) continue;
            rays.values[count] = (double)r, cells.values[count] = cell;
            starts.values[count] = 1 + quarter / 4.0, ends.values[count] = 1.25 + quarter / 4.0;
            count++, own++;
        }
    }
    rays.rows = starts.rows = ends.rows = cells.rows = count;
    live_set *set = scratch(sizeof *set);
    *set = (live_set){.manager = &no_axes,
                      .expected = {.rows = rays, .batch_size = (int32_t)origins.rows},
                      .needed = count,
                      .capacity = count + ONE_OF(int, 0, 1, 130)};
    vxc_coords *handle = NULL;
    for (int pass = 0; pass < 2; pass++) {
        if (pass) begin_call(context);
        vxc_march m = {sizeof m, .far_plane = 100, .step = spoil("a negative step") ? -1 : 0.25,
                       .max_samples = limit, .resolution = {length, lanes, 1}};
        m.origins = given("origins", plain_rows(origins.rows), origins, draw_float_type(), ANY_FLOAT);
        m.directions =
            given("directions", plain_rows(origins.rows), directions, draw_float_type(), ANY_FLOAT);
        m.occupancy = given("occupancy", plain_rows(1), occupancy, VXC_U8, OPTIONAL);
        m.boxes =
            given("boxes", plain_rows(1), MATRIX(6, 0, 0, 0, length, lanes, 1), draw_float_type(), ANY_FLOAT);
        if (!pass) {
            if (!CALL(vxc_march_count, context_argument(false), required_sized(&m), capacity_argument(set),
                      NULL, made(&handle)))
                return;
            adopt_set(set, handle, NULL, 0);
            continue;
        }
        const vxc_tensor *t_starts = wanted("t_starts", rows_of(set), 1, draw_float_type(), ANY_FLOAT),
                         *t_ends = wanted("t_ends", rows_of(set), 1, draw_float_type(), ANY_FLOAT),
                         *found = wanted("cells", rows_of(set), 1, VXC_I32, OPTIONAL);
        if (!CALL(vxc_march_fill, context_argument(true), required_sized(&m), set_argument(set), t_starts,
                  t_ends, found))
            return;
        expect_exactly(t_starts, starts);
        expect_exactly(t_ends, ends);
        expect_exactly(found, cells);
    }
    read_set(set);
}

const step ray_steps[] = {{march, 8}, {scan, 12}, {composite, 14}, {search, 12}, {intersect, 3}, {NULL, 0}};
