#include "units.h"

#include <stdlib.h>
#include <string.h>

#include "device.h"

static int64_t kept_points(const sample *s) { return s->count - s->non_finite - s->cropped; }

/* Counts the cells of `factor` voxels' edge that the sample occupies, along its first three axes. */
static vxc_status count_cells(const vxc_model_input *input, const sample *s, double factor, int64_t *count) {
    vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(1);
    const int32_t dims = input->dims < 3 ? input->dims : 3;
    for (int32_t axis = 0; axis < dims; axis++) {
        grid.size[axis] = input->grid->size[axis] * input->tensor_stride[axis] * factor;
        grid.origin[axis] = input->grid->origin[axis];
    }
    const vxc_tensor points = vxc_tensor_view(s->coordinates, s->count, input->dims, VXC_F64);
    return count_voxels_on_host(0, &points, &grid, dims, count);
}

/* Sets *problem if the network would see no shapes: each voxel by itself, or the whole cloud in a few. */
static vxc_status find_problem(const vxc_model_input *input, const sample *s, const char **problem) {
    int64_t voxels = 0, neighbourhoods = 0;
    TRY(count_cells(input, s, 1, &voxels));
    if (voxels <= 8 && input->dims >= 3) *problem = TOO_SMALL;
    if (voxels >= LEAST_POINTS) TRY(count_cells(input, s, NEAR, &neighbourhoods));
    if (10 * neighbourhoods > 9 * voxels) *problem = TOO_SPARSE;
    return VXC_OK;
}

static bool is_told(const options *o) {
    return o->unit || is_set(o, "x") || is_set(o, "y") || is_set(o, "z");
}

vxc_status check_positions(const options *o, const vxc_model_input *input, const sample *s,
                           const char *file) {
    if (is_told(o) || kept_points(s) < LEAST_POINTS) return VXC_OK;
    const char *problem = NULL;
    vxc_status status = find_problem(input, s, &problem);
    if (status == VXC_ERR_RANGE) return VXC_OK; /* The plan will say which point is too far out. */
    TRY(status);
    return report_misfit(o, input, s->place.has_unit, problem, file);
}

vxc_status report_misfit(const options *o, const vxc_model_input *input, bool has_unit, const char *problem,
                         const char *file) {
    if (!problem || is_told(o)) return VXC_OK;
    if (has_unit && input->unit != 0) {
        say("%s: warning: the model's voxels of %g m do not suit it: %s", file,
            input->grid->size[0] * input->unit, problem);
        return VXC_OK;
    }
    REQUIRE(input->unit == 0,
            "it seems to be in another unit than the model, whose voxels are %g m: %s. Give its unit, as in "
            "--unit mm, or --unit model to run it as it is",
            input->grid->size[0] * input->unit, problem);
    say("%s: warning: it may be in another unit than the model, whose voxels are %g: %s. --scale converts it",
        file, input->grid->size[0], problem);
    return VXC_OK;
}

/* Most values lie three widths of the range outside it, or they all vary by less than a hundredth of it. */
static vxc_status check_feature(const vxc_model_input *input, const sample *s, int64_t feature) {
    const double low = input->feature_ranges[2 * feature], high = input->feature_ranges[2 * feature + 1];
    const double width = high - low;
    double least = HUGE_VAL, most = -HUGE_VAL;
    int64_t outside = 0;
    for (int64_t i = 0; i < s->count; i++) {
        const double value = s->features[i * input->feature_count + feature];
        if (!sample_keeps(s, i)) continue;
        least = fmin(least, value);
        most = fmax(most, value);
        outside += value < low - 3 * width || value > high + 3 * width;
    }
    const bool is_narrow = most > least && most - least < width / 100;
    const char *name = input->features[feature];
    REQUIRE(width == 0 || (2 * outside <= kept_points(s) && !is_narrow),
            "the feature '%s' spans %g to %g, but in the model's example %g to %g. Convert it with --scale "
            "%s=FACTOR%s; a factor of 1 runs it as it is",
            name, least, most, low, high, name, axis_of(name) >= 0 ? " or move it with --origin" : "");
    return VXC_OK;
}

vxc_status check_features(const options *o, const vxc_model_input *input, const sample *s) {
    for (int64_t f = 0; input->feature_ranges && kept_points(s) >= LEAST_POINTS && f < input->feature_count;
         f++)
        if (!is_set(o, input->features[f]) && !is_height(input, input->features[f]))
            TRY(check_feature(input, s, f));
    return VXC_OK;
}

enum { SPOTS = 64, SPOT_POINTS = 500, LAZ_CHUNK = 50000 };

static vxc_status add_spot(const options *o, const vxc_model_input *input, const source *s, batch *b,
                           spot_check *c) {
    point_rows spot = {0};
    int64_t withheld = 0;
    vxc_status status = source_read(s, b);
    if (status == VXC_OK) status = rows_read(o, input, s, &c->place, b, &spot, &withheld);
    if (status == VXC_OK)
        memcpy(c->rows.values + c->rows.count * spot.width, spot.values,
               (size_t)(spot.count * spot.width) * sizeof(double));
    if (status == VXC_OK) c->rows.count += spot.count;
    free(spot.values);
    free(b->records);
    return status;
}

vxc_status spot_check_add(const options *o, const vxc_model_input *input, const source *s,
                          const placement *place, spot_check *c) {
    if (!input->feature_ranges || !s->count) return VXC_OK;
    c->place = *place;
    c->rows.width = row_width(input);
    if (!c->rows.values)
        c->rows.values = calloc((size_t)SPOTS * SPOT_POINTS, (size_t)c->rows.width * sizeof(double));
    REQUIRE_MEMORY(c->rows.values);
    const int64_t step = c->points / SPOTS + 1, length = step < SPOT_POINTS ? step : SPOT_POINTS,
                  passed = c->passed;
    c->passed += s->count;
    for (int64_t at = (passed + step - 1) / step * step; at < c->passed && at < SPOTS * step; at += step) {
        batch b = {at - passed, length, NULL};
        if (step >= LAZ_CHUNK) b.first -= b.first % LAZ_CHUNK; /* where a read can start at once */
        if (b.count > s->count - b.first) b.count = s->count - b.first;
        TRY(add_spot(o, input, s, &b, c));
    }
    return VXC_OK;
}

vxc_status spot_check_end(const options *o, const vxc_model_input *input, spot_check *c, vxc_status status) {
    sample all = {0};
    if (status == VXC_OK) status = sample_make(o, input, &c->place, &c->rows, &all);
    if (status == VXC_OK) status = check_features(o, input, &all);
    sample_free(&all);
    free(c->rows.values);
    return status;
}
