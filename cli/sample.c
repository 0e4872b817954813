#include "sample.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "clouds.h"

static const double largest_half = 65504;
static const char *const axis_names[3] = {"x", "y", "z"};

/* Where a feature comes from: point i has data[i * stride] * scale. */
typedef struct source {
    const double *data;
    int64_t stride;
    double scale;
} source;

int axis_of(const char *name) {
    int axis = 2;
    while (axis >= 0 && strcmp(name, axis_names[axis]) != 0) axis--;
    return axis;
}

static double scale_of(const options *o, const char *name) {
    const double *scale = find_setting(o, false, name);
    return scale ? *scale : 1;
}

vxc_status check_settings(const options *o, const vxc_model_input *input) {
    REQUIRE(
        o->metres == 0 || input->unit != 0,
        "the model does not state its unit, so --unit %s cannot be converted; give --scale for x, y and z",
        o->unit);
    for (int i = 0; i < o->setting_count; i++) {
        const field_setting *setting = &o->settings[i];
        bool used = setting->fills;
        for (int axis = 0; axis < 3; axis++) used |= is_setting_for(setting, axis_names[axis]);
        for (int32_t a = 0; a < input->dims; a++) used |= is_setting_for(setting, input->axes[a]);
        for (int64_t f = 0; f < input->feature_count; f++)
            used |= is_setting_for(setting, input->features[f]);
        REQUIRE(
            used,
            "--scale names '%.*s', which the model does not use; 'voxconv inspect MODEL' lists its features",
            setting->name_length, setting->name);
    }
    return VXC_OK;
}

static vxc_status find_source(const options *o, const vxc_cloud *cloud, const sample *s, const char *name,
                              source *out) {
    static const double one = 1;
    const double *fill = find_setting(o, true, name);
    int axis = axis_of(name);
    vxc_tensor field;
    const vxc_status found = vxc_cloud_field(cloud, name, &field);
    if (axis >= 0)
        *out = (source){s->positions + axis, 3, 1};
    else if (strcmp(name, "one") == 0)
        *out = (source){&one, 0, scale_of(o, name)};
    else if (found == VXC_OK)
        *out = (source){field.data, field.stride, scale_of(o, name)};
    else if (found == VXC_ERR_FORMAT) /* the cloud may have the field, so no constant stands in */
        return FAIL(found, "the model needs the field '%s', but %s", name, last_failure());
    else if (fill)
        *out = (source){fill, 0, 1};
    else
        return FAIL(VXC_ERR_INVALID,
                    "the model needs the field '%s': %s. Give a constant with --fill %s=VALUE, or name the "
                    "file's columns with --columns",
                    name, last_failure(), name);
    return VXC_OK;
}

static void place_points(const options *o, const vxc_model_input *input, const vxc_cloud *cloud, sample *s) {
    const double *given = vxc_cloud_positions(cloud).data;
    bounds b = o->mean_origin ? bounds_of(cloud) : (bounds){0};
    for (int axis = 0; axis < 3; axis++) {
        const double scale = s->scale[axis] =
            scale_of(o, axis_names[axis]) * (o->metres != 0 ? o->metres / input->unit : 1);
        s->origin[axis] = o->mean_origin ? b.mean[axis] : o->origin[axis];
        for (int64_t i = axis; i < 3 * s->count; i += 3)
            s->positions[i] = (given[i] - s->origin[axis]) * scale;
    }
}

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

/* `sources` has the features, then the axes. One NaN feature would spread to every voxel around it, so its
 * point is dropped too. */
static void take_point(const vxc_model_input *input, const source *sources, int64_t i, sample *s) {
    double *p = s->positions + 3 * i, *coordinates = s->coordinates + input->dims * i;
    bool finite = is_finite_point(p);
    for (int64_t f = 0; f < input->feature_count; f++)
        finite &= isfinite(sources[f].data[i * sources[f].stride]) != 0;
    for (int32_t a = 0; a < input->dims; a++) {
        const source *axis = &sources[input->feature_count + a];
        coordinates[a] = axis->data[i * axis->stride] * axis->scale;
        finite &= isfinite(axis->data[i * axis->stride]) != 0;
    }
    if (!finite || !is_inside(input, s, coordinates)) {
        ++*(finite ? &s->cropped : &s->non_finite);
        p[0] = p[1] = p[2] = coordinates[0] = NAN;
        return;
    }
    for (int64_t f = 0; f < input->feature_count; f++) {
        double value = sources[f].data[i * sources[f].stride] * sources[f].scale;
        if (fabs(value) <= FLT_MAX) s->features[i * input->feature_count + f] = (float)value;
        if (fabs(value) <= s->largest) continue;
        s->largest = fabs(value);
        s->largest_name = input->features[f];
    }
}

/* A file in double can hold survey coordinates that a model's float32 arithmetic would heap into a few
 * voxels. Stray points do not count. */
static vxc_status check_resolution(const vxc_model_input *input, const sample *s, vxc_dtype stored) {
    enum { LEAST_STEPS = 8 }; /* of float32 in a voxel */
    const vxc_voxel_grid *grid = input->grid;
    const bool single = s->position_type == VXC_F32 || grid->precision == VXC_PRECISION_F32;
    if (!single && (grid->precision == VXC_PRECISION_F64 || grid->precision == VXC_PRECISION_OF_POINTS))
        return VXC_OK;
    for (int32_t axis = 0; axis < input->dims; axis++) {
        if (stored == VXC_F32 && axis_of(input->axes[axis]) >= 0)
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

vxc_status sample_make(const options *o, const vxc_model_input *input, const vxc_cloud *cloud, sample *out) {
    *out = (sample){.count = vxc_cloud_positions(cloud).rows, .largest_name = input->features[0]};
    if (!out->count) return VXC_OK;
    REQUIRE(!vxc_cloud_in_degrees(cloud) || (find_setting(o, false, "x") && find_setting(o, false, "y")),
            "its x and y are longitude and latitude, by their names, system or extent, and degrees cannot be "
            "voxelised as lengths. "
            "Project the cloud, or give the length of a unit with --scale x=FACTOR --scale y=FACTOR");
    const bool of_points = input->grid->precision == VXC_PRECISION_OF_POINTS ||
                           input->grid->precision == VXC_PRECISION_OF_POINTS_THEN_F32;
    out->position_type = of_points ? vxc_cloud_position_type(cloud) : VXC_F64;
    out->positions = calloc((size_t)out->count, 3 * sizeof(double));
    out->features = calloc((size_t)out->count, (size_t)input->feature_count * sizeof(float));
    out->coordinates = calloc((size_t)out->count, (size_t)input->dims * sizeof(double));
    REQUIRE_MEMORY(out->positions && out->features && out->coordinates);
    place_points(o, input, cloud, out);

    source *sources = calloc((size_t)(input->feature_count + input->dims), sizeof *sources);
    REQUIRE_MEMORY(sources);
    vxc_status status = VXC_OK;
    for (int64_t f = 0; status == VXC_OK && f < input->feature_count; f++) {
        status = find_source(o, cloud, out, input->features[f], &sources[f]);
        if (input->feature_scales) sources[f].scale *= input->feature_scales[f];
    }
    for (int32_t a = 0; status == VXC_OK && a < input->dims; a++) {
        status = find_source(o, cloud, out, input->axes[a], &sources[input->feature_count + a]);
        if (status == VXC_ERR_INVALID)
            vxc_fail(status, "%s. It is axis %d; --axes names other fields", last_failure(), a);
    }
    for (int64_t i = 0; status == VXC_OK && i < out->count; i++) take_point(input, sources, i, out);
    free(sources);
    TRY(status);
    return check_resolution(input, out, vxc_cloud_position_type(cloud));
}

void sample_free(sample *s) {
    free(s->positions);
    free(s->coordinates);
    free(s->features);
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
    if (s->largest > largest_half && axis_of(s->largest_name) >= 0)
        say("%s: warning: the model takes '%s' as a feature, and it reaches %.9g. Unless the model was "
            "trained at such coordinates, use --origin mean",
            file, s->largest_name, s->largest);
    return VXC_OK;
}
