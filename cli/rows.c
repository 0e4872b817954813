#include "rows.h"

#include <stdlib.h>
#include <string.h>

static const char *const axis_names[3] = {"x", "y", "z"};

int axis_of(const char *name) {
    int axis = 2;
    while (axis >= 0 && strcmp(name, axis_names[axis]) != 0) axis--;
    return axis;
}

double scale_of(const options *o, const char *name) {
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

const char *input_name(const vxc_model_input *input, int64_t index) {
    return index < input->feature_count ? input->features[index] : input->axes[index - input->feature_count];
}

bool is_height(const vxc_model_input *input, const char *name) {
    return input->ground_cell != 0 && strcmp(name, HEIGHT_FIELD) == 0;
}

bool has_own_column(const vxc_model_input *input, const char *name) {
    return axis_of(name) < 0 && strcmp(name, "one") != 0 && !is_height(input, name);
}

int64_t row_width(const vxc_model_input *input) {
    int64_t width = FIRST_FIELD_COLUMN;
    for (int64_t i = 0; i < input->feature_count + input->dims; i++)
        width += has_own_column(input, input_name(input, i));
    return width;
}

static vxc_status check_field(const options *o, const source *s, const char *name) {
    vxc_tensor field;
    const vxc_status found = vxc_cloud_field(s->fields, name, &field);
    if (found == VXC_ERR_FORMAT) /* the cloud may have the field, so no constant stands in */
        return FAIL(found, "the model needs the field '%s', but %s", name, last_failure());
    REQUIRE(found == VXC_OK || find_setting(o, true, name),
            "the model needs the field '%s': %s. Give a constant with --fill %s=VALUE, or name the "
            "file's columns with --columns",
            name, last_failure(), name);
    return VXC_OK;
}

/* An option that sets an axis's unit or scale is believed over the file. */
static vxc_status convert_unit(const options *o, const vxc_model_input *input, const source *s, int axis,
                               double *factor) {
    const double stated = o->unit || find_setting(o, false, axis_names[axis]) ? 0 : s->info.unit[axis];
    REQUIRE(!isnan(stated),
            "voxconv does not know the unit of %s in its coordinate system, %s. Give it with --unit, or with "
            "--scale for x, y and z",
            axis_names[axis], s->info.system ? s->info.system : "which has no name");
    REQUIRE(stated == 0 || stated == 1 || input->unit != 0,
            "its %s is in units of %.7g m, but the model does not state its own unit. Convert x, y and z "
            "with --scale, as in "
            "--scale %s=%.7g for metres, or give --unit model to run it as it is",
            axis_names[axis], stated, axis_names[axis], stated);
    const double metres = o->metres != 0 ? o->metres : stated;
    *factor = metres != 0 && input->unit != 0 ? metres / input->unit : 1;
    return VXC_OK;
}

vxc_status place_source(const options *o, const vxc_model_input *input, const source *s, const double *origin,
                        placement *out) {
    *out = (placement){{origin[0], origin[1], origin[2]}, {1, 1, 1}, s->position_type, s->info.unit[0] > 0};
    if (!s->count) return VXC_OK;
    REQUIRE(!s->in_degrees || (find_setting(o, false, "x") && find_setting(o, false, "y")),
            "its x and y are longitude and latitude, by their names, system or extent, and degrees cannot be "
            "voxelised as lengths. "
            "Project the cloud, or give the length of a unit with --scale x=FACTOR --scale y=FACTOR");
    for (int axis = 0; axis < 3; axis++) {
        TRY(convert_unit(o, input, s, axis, &out->scale[axis]));
        out->scale[axis] *= scale_of(o, axis_names[axis]);
    }
    for (int64_t i = 0; i < input->feature_count + input->dims; i++) {
        const char *name = input_name(input, i);
        const vxc_status status = has_own_column(input, name) ? check_field(o, s, name) : VXC_OK;
        if (status == VXC_ERR_INVALID && i >= input->feature_count)
            vxc_fail(status, "%s. It is axis %d; --axes names other fields", last_failure(),
                     (int)(i - input->feature_count));
        TRY(status);
    }
    return VXC_OK;
}

static vxc_status read_column(const source *s, const batch *b, const char *name, double origin, double scale,
                              const point_rows *to, int64_t column) {
    TRY(source_field(s, b, name, to->values + column, to->width));
    for (int64_t i = column; i < to->count * to->width; i += to->width)
        to->values[i] = (to->values[i] - origin) * scale;
    return VXC_OK;
}

/* The column of numbers serves as scratch. */
static vxc_status leave_out_noise(const source *s, const batch *b, const point_rows *r, int64_t *withheld) {
    enum { LOW_NOISE = 7, HIGH_NOISE = 18 };
    for (int by_class = 0; by_class < 2; by_class++) {
        TRY(source_field(s, b, by_class ? "classification" : "withheld", r->values + NUMBER_COLUMN,
                         r->width));
        for (double *row = r->values; row < r->values + r->count * r->width; row += r->width) {
            const double value = row[NUMBER_COLUMN];
            if (!isnan(row[0]) && (by_class ? value == LOW_NOISE || value == HIGH_NOISE : value != 0))
                row[0] = NAN, ++*withheld;
        }
    }
    return VXC_OK;
}

vxc_status rows_read(const options *o, const vxc_model_input *input, const source *s, const placement *place,
                     const batch *b, point_rows *out, int64_t *withheld) {
    const int64_t width = row_width(input);
    *out = (point_rows){calloc((size_t)b->count + 1, (size_t)width * sizeof(double)), b->count, width};
    *withheld = 0;
    REQUIRE_MEMORY(out->values);
    if (!b->count) return VXC_OK;
    for (int axis = 0; axis < 3; axis++)
        TRY(read_column(s, b, axis_names[axis], place->origin[axis], place->scale[axis], out, axis));
    if (s->las) TRY(leave_out_noise(s, b, out, withheld));
    for (int64_t i = 0; i < b->count; i++) out->values[i * width + NUMBER_COLUMN] = (double)(b->first + i);
    for (int64_t index = 0, column = FIRST_FIELD_COLUMN; column < width; index++) {
        const char *name = input_name(input, index);
        if (!has_own_column(input, name)) continue;
        const double *fill = find_setting(o, true, name);
        if (fill && vxc_cloud_field(s->fields, name, &(vxc_tensor){0}) != VXC_OK)
            for (int64_t i = 0; i < b->count; i++) out->values[i * width + column] = *fill;
        else
            TRY(read_column(s, b, name, 0, scale_of(o, name), out, column));
        column++;
    }
    return VXC_OK;
}
