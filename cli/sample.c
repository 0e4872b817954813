#include "sample.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

static const double largest_half = 65504;

/* Where an input comes from: point i has data[i * stride] * scale. */
typedef struct column {
    const double *data;
    int64_t stride;
    double scale;
} column;

/* Rounds as the plan will. */
static bool is_inside(const vxc_model_input *input, const sample *s, const double *p) {
    const vxc_voxel_grid *grid = input->grid;
    const bool single = s->position_type == VXC_F32 || grid->precision == VXC_PRECISION_F32;
    for (int32_t axis = 0; axis < input->dims; axis++) {
        const double lower = grid->lower[axis], upper = grid->upper[axis];
        if (single ? (float)p[axis] < (float)lower || (float)p[axis] >= (float)upper
                   : p[axis] < lower || p[axis] >= upper)
            return false;
    }
    return true;
}

/* NOLINTBEGIN(clang-analyzer-core.NullDereference): it cannot tell that take_points() has filled every
 * column. */
/* `columns` has the features, then the axes. One NaN feature would spread to every voxel around it, so its
 * point is dropped too. */
static void take_point(const vxc_model_input *input, const column *columns, const double *position, int64_t i,
                       sample *s) {
    double *coordinates = s->coordinates + input->dims * i;
    bool finite = is_finite_point(position);
    for (int64_t f = 0; f < input->feature_count; f++)
        finite &= isfinite(columns[f].data[i * columns[f].stride]) != 0;
    for (int32_t a = 0; a < input->dims; a++) {
        const column *axis = &columns[input->feature_count + a];
        coordinates[a] = axis->data[i * axis->stride] * axis->scale;
        finite &= isfinite(axis->data[i * axis->stride]) != 0;
    }
    if (!finite || !is_inside(input, s, coordinates)) {
        ++*(finite ? &s->cropped : &s->non_finite);
        s->fates[i] = finite ? CROPPED : NOT_FINITE;
        coordinates[0] = NAN;
        return;
    }
    for (int64_t f = 0; f < input->feature_count; f++) {
        double value = columns[f].data[i * columns[f].stride] * columns[f].scale;
        if (fabs(value) <= FLT_MAX) s->features[i * input->feature_count + f] = (float)value;
        if (fabs(value) <= s->largest) continue;
        s->largest = fabs(value);
        s->largest_name = input->features[f];
    }
}
/* NOLINTEND(clang-analyzer-core.NullDereference) */

/* A file in double can hold survey coordinates that a model's float32 arithmetic would heap into a few
 * voxels. Stray points do not count. */
vxc_status sample_check_resolution(const vxc_model_input *input, const sample *s) {
    enum { LEAST_STEPS = 8 }; /* of float32 in a voxel */
    const vxc_voxel_grid *grid = input->grid;
    const bool single = s->position_type == VXC_F32 || grid->precision == VXC_PRECISION_F32;
    if (!single && (grid->precision == VXC_PRECISION_F64 || grid->precision == VXC_PRECISION_OF_POINTS))
        return VXC_OK;
    for (int32_t axis = 0; axis < input->dims; axis++) {
        if (s->place.position_type == VXC_F32 && axis_of(input->axes[axis]) >= 0)
            continue; /* It has no more digits to lose. */
        const double origin = single ? 0 : grid->origin[axis];
        const double reach = grid->size[axis] / (LEAST_STEPS * (double)FLT_EPSILON);
        int64_t beyond = 0;
        for (int64_t i = 0; i < s->count; i++)
            beyond += sample_keeps(s, i) && fabs(s->coordinates[input->dims * i + axis] - origin) > reach;
        REQUIRE(2 * beyond <= s->count - s->non_finite - s->cropped,
                "the model voxelises in float32, which is too coarse for voxels of %g where %s is beyond %g. "
                "%s",
                grid->size[axis], input->axes[axis], reach,
                axis_of(input->axes[axis]) >= 0 ? "Move the cloud with --origin mean"
                                                : "Store it relative to the scan");
    }
    return VXC_OK;
}

static vxc_status take_points(const options *o, const vxc_model_input *input, const point_rows *r,
                              column *columns, double *heights, sample *s) {
    static const double one = 1;
    if (heights)
        TRY(vxc_heights_above_ground(&(vxc_tensor){r->values, r->count, 3, r->width, VXC_F64},
                                     input->ground_cell, &(vxc_tensor){heights, r->count, 1, 1, VXC_F64}));
    for (int64_t index = 0, own = FIRST_FIELD_COLUMN; index < input->feature_count + input->dims; index++) {
        const char *name = input_name(input, index);
        if (axis_of(name) >= 0 || has_own_column(input, name))
            columns[index] = (column){r->values + (axis_of(name) >= 0 ? axis_of(name) : own++), r->width, 1};
        else
            columns[index] = is_height(input, name) ? (column){heights, 1, scale_of(o, name)}
                                                    : (column){&one, 0, scale_of(o, name)};
        if (index < input->feature_count && input->feature_scales)
            columns[index].scale *= input->feature_scales[index];
    }
    for (int64_t i = 0; i < s->count; i++) take_point(input, columns, r->values + i * r->width, i, s);
    return VXC_OK;
}

vxc_status sample_make(const options *o, const vxc_model_input *input, const placement *place,
                       const point_rows *r, sample *out) {
    *out = (sample){.count = r->count, .place = *place, .largest_name = input->features[0]};
    if (!out->count) return VXC_OK;
    const bool of_points = input->grid->precision == VXC_PRECISION_OF_POINTS ||
                           input->grid->precision == VXC_PRECISION_OF_POINTS_THEN_F32;
    out->position_type = of_points ? place->position_type : VXC_F64;
    out->features = calloc((size_t)out->count, (size_t)input->feature_count * sizeof(float));
    out->coordinates = calloc((size_t)out->count, (size_t)input->dims * sizeof(double));
    out->fates = calloc((size_t)out->count, 1);
    REQUIRE_MEMORY(out->features && out->coordinates && out->fates);
    column *columns = calloc((size_t)(input->feature_count + input->dims), sizeof *columns);
    double *heights = input->ground_cell != 0 ? calloc((size_t)out->count, sizeof *heights) : NULL;
    const vxc_status status = columns && (heights || input->ground_cell == 0)
                                  ? take_points(o, input, r, columns, heights, out)
                                  : FAIL(VXC_ERR_NO_MEMORY, "out of memory");
    free(columns);
    free(heights);
    return status;
}

void sample_free(sample *s) {
    free(s->coordinates);
    free(s->features);
    free(s->fates);
}

vxc_status sample_fail_range(const sample *s, vxc_dtype precision, const char *problem) {
    const char *wider = precision == VXC_F16 ? ", or use --precision fp32" : "";
    const char *type = precision_name(precision), *name = s->largest_name;
    if (axis_of(name) >= 0)
        return FAIL(VXC_ERR_RANGE,
                    "%s in %s: the feature '%s' reaches %.9g. Move the cloud with --origin mean%s", problem,
                    type, name, s->largest, wider);
    return FAIL(VXC_ERR_RANGE, "%s in %s: the feature '%s' reaches %.9g. Reduce it with --scale %s=FACTOR%s",
                problem, type, name, s->largest, name, wider);
}

vxc_status sample_check_range(const sample *s, vxc_dtype precision, const char *file) {
    if (s->largest > (precision == VXC_F16 ? largest_half : FLT_MAX))
        return sample_fail_range(s, precision, "the input does not fit");
    if (file && s->largest > largest_half && axis_of(s->largest_name) >= 0)
        say("%s: warning: the model takes '%s' as a feature, and it reaches %.9g. Unless the model was "
            "trained at such coordinates, use --origin mean",
            file, s->largest_name, s->largest);
    return VXC_OK;
}
