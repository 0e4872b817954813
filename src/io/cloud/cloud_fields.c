/* A cloud's columns: their names, their memory, and the public views of them. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/cloud/cloud.h"
#include "io/printable.h"

enum { X, Y, Z, INTENSITY, RED, GREEN, BLUE, ROLES, MAX_ALIASES = 16, MAX_NAME = 200 };

/* Best first, since a file may have both intensity and reflectivity. The first is the field's name. */
static const char *const aliases[ROLES][MAX_ALIASES] = {
    {"x", "easting", "east", "pos_x", "position_x", "point_x", "points:0", "points_0", "points_m_xyz:0",
     "longitude", "lon", "lng"},
    {"y", "northing", "north", "pos_y", "position_y", "point_y", "points:1", "points_1", "points_m_xyz:1",
     "latitude", "lat"},
    {"z", "elevation", "height", "altitude", "pos_z", "position_z", "point_z", "points:2", "points_2",
     "points_m_xyz:2", "alt"},
    {"intensity", "scalar_intensity", "intensities", "reflectance", "scalar_reflectance", "reflectivity",
     "remission", "i"},
    {"red", "diffuse_red", "scalar_red", "color_r", "r", "rf"},
    {"green", "diffuse_green", "scalar_green", "color_g", "g", "gf"},
    {"blue", "diffuse_blue", "scalar_blue", "color_b", "b", "bf"}};

int vxc_axis_of(vxc_span name) {
    for (int axis = X; axis <= Z; axis++)
        for (const char *const *alias = aliases[axis]; *alias; alias++)
            if (vxc_span_is(name, *alias)) return axis;
    return -1;
}

void vxc_append(vxc_phrase *phrase, const char *format, ...) {
    const size_t used = strlen(phrase->text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(phrase->text + used, sizeof phrase->text - used, format, arguments);
    va_end(arguments);
}

vxc_status vxc_cloud_rename(vxc_column *column, vxc_span name) {
    char *copy = strndup(name.data, name.size < MAX_NAME ? name.size : MAX_NAME);
    VXC_REQUIRE_HOST_MEMORY(copy);
    vxc_make_printable(copy);
    free(column->name);
    column->name = copy;
    return VXC_OK;
}

vxc_status vxc_cloud_add_column(vxc_cloud *cloud, vxc_span name) {
    int index = cloud->column_count;
    VXC_ENSURE(index < VXC_MAX_COLUMNS, VXC_ERR_UNSUPPORTED, "a point has more than %d columns",
               VXC_MAX_COLUMNS);
    if ((index & (index - 1)) == 0) { /* full at each power of two */
        vxc_column *columns = realloc(cloud->columns, (size_t)(index ? 2 * index : 1) * sizeof *columns);
        VXC_REQUIRE_HOST_MEMORY(columns);
        cloud->columns = columns;
    }
    cloud->columns[cloud->column_count++] = (vxc_column){.place = index};
    if (vxc_span_is(name, "_")) return VXC_OK;
    char by_place[32];
    (void)snprintf(by_place, sizeof by_place, "column%d", index);
    return vxc_cloud_rename(&cloud->columns[index],
                            name.size > 0 && name.data[0] ? name : vxc_span_of(by_place));
}

int64_t vxc_count_names(const char *names) {
    int64_t count = names != NULL;
    for (; names && *names; names++) count += *names == ',';
    return count;
}

vxc_status vxc_cloud_add_columns(vxc_cloud *cloud, const char *names, int64_t count) {
    VXC_WELL_FORMED(count >= 3, "a point needs x, y and z, but has %" PRId64 " columns", count);
    if (!names) {
        cloud->custom = VXC_CUSTOM_ANY;
        cloud->row_width = (int)count;
        for (int64_t i = 0; i < count; i++)
            VXC_TRY(vxc_cloud_add_column(cloud, vxc_span_of(i <= Z ? aliases[i][0] : "")));
        return VXC_OK;
    }
    VXC_WELL_FORMED(vxc_count_names(names) == count,
                    "--columns names %" PRId64 " columns, but the file has %" PRId64
                    "; name each, with _ for one to skip",
                    vxc_count_names(names), count);
    for (int64_t i = 0; i < count; i++) {
        vxc_span name = {names, strcspn(names, ",")};
        VXC_TRY(vxc_cloud_add_column(cloud, vxc_span_trim(name)));
        names += name.size + 1;
    }
    return VXC_OK;
}

/* -1 if no column has the role. */
static int find_role(const vxc_cloud *cloud, int role) {
    for (const char *const *alias = aliases[role]; *alias; alias++)
        for (int i = 0; i < cloud->column_count; i++)
            if (cloud->columns[i].name && vxc_span_is(vxc_span_of(cloud->columns[i].name), *alias)) return i;
    return -1;
}

static vxc_phrase list_names(const vxc_cloud *cloud) {
    vxc_phrase list = {""};
    for (int i = 0; i < cloud->column_count; i++) {
        if (!cloud->columns[i].name || cloud->columns[i].is_text) continue;
        bool full = strlen(list.text) + MAX_NAME + 8 > sizeof list.text;
        vxc_append(&list, "%s%s", *list.text ? ", " : "", full ? "..." : cloud->columns[i].name);
        if (full) break;
    }
    return list;
}

vxc_column *vxc_cloud_find_field(const vxc_cloud *cloud, const char *name) {
    for (int i = 0; i < cloud->field_count; i++)
        if (strcmp(cloud->columns[cloud->fields[i]].name, name) == 0)
            return &cloud->columns[cloud->fields[i]];
    return NULL;
}

/* A name that is taken gets the column's place as a suffix, so that every field can be asked for. */
static vxc_status add_field(vxc_cloud *cloud, int index) {
    vxc_column *column = &cloud->columns[index];
    for (int suffix = index; vxc_cloud_find_field(cloud, column->name); suffix += VXC_MAX_COLUMNS) {
        char name[MAX_NAME];
        (void)snprintf(name, sizeof name, "%.*s_%d", MAX_NAME - 16, column->name, suffix);
        VXC_TRY(vxc_cloud_rename(column, vxc_span_of(name)));
    }
    cloud->fields[cloud->field_count++] = index;
    return VXC_OK;
}

static vxc_status choose_fields(vxc_cloud *cloud) {
    int found[ROLES];
    for (int role = 0; role < ROLES; role++) {
        found[role] = find_role(cloud, role);
        VXC_WELL_FORMED(role > Z || found[role] >= 0, "no column is named %s; the columns are: %s",
                        aliases[role][0], list_names(cloud).text);
    }
    for (int axis = X; axis <= Y; axis++)
        cloud->degrees |= vxc_names_degrees(vxc_span_of(cloud->columns[found[axis]].name));
    /* A lone "r" is more likely a range or a ring than a colour. */
    bool coloured = found[RED] >= 0 && found[GREEN] >= 0 && found[BLUE] >= 0;
    for (int role = 0; role < (coloured ? ROLES : RED); role++)
        if (found[role] >= 0)
            VXC_TRY(vxc_cloud_rename(&cloud->columns[found[role]], vxc_span_of(aliases[role][0])));

    cloud->fields = calloc((size_t)cloud->column_count + 1, sizeof *cloud->fields);
    VXC_REQUIRE_HOST_MEMORY(cloud->fields);
    for (int axis = X; axis <= Z; axis++) VXC_TRY(add_field(cloud, found[axis]));
    for (int i = 0; i < cloud->column_count; i++)
        if (cloud->columns[i].name && !cloud->columns[i].is_text && i != found[X] && i != found[Y] &&
            i != found[Z])
            VXC_TRY(add_field(cloud, i));
    return VXC_OK;
}

vxc_status vxc_cloud_check_limit(const vxc_cloud *cloud, uint64_t points) {
    VXC_ENSURE(points <= (uint64_t)cloud->max_points, VXC_ERR_RANGE,
               "it has %" PRIu64 " points, but max_points is %" PRId64, points, cloud->max_points);
    return VXC_OK;
}

vxc_status vxc_cloud_allocate(vxc_cloud *cloud, uint64_t points) {
    VXC_TRY(choose_fields(cloud));
    VXC_TRY(vxc_cloud_check_limit(cloud, points));
    if (points == 0) return VXC_OK;
    cloud->values = calloc(points, (size_t)cloud->field_count * sizeof *cloud->values);
    VXC_ENSURE(cloud->values, VXC_ERR_NO_MEMORY, "no memory for %" PRIu64 " points of %d fields", points,
               cloud->field_count);
    cloud->points = (int64_t)points;
    for (int i = 0; i < cloud->field_count; i++) {
        vxc_column *column = &cloud->columns[cloud->fields[i]];
        column->values = cloud->values + (i <= Z ? i : i * cloud->points);
        column->stride = i <= Z ? 3 : 1;
    }
    return VXC_OK;
}

void vxc_cloud_release(vxc_cloud *cloud) {
    if (!cloud) return;
    for (int i = 0; i < cloud->column_count; i++) free(cloud->columns[i].name);
    free(cloud->columns);
    free(cloud->fields);
    free(cloud->values);
    free(cloud);
}

vxc_cloud_format vxc_cloud_get_format(const vxc_cloud *cloud) {
    return cloud ? cloud->format : VXC_CLOUD_AUTO;
}

const char *vxc_cloud_assumption(const vxc_cloud *cloud) {
    return cloud && cloud->custom && cloud->points ? cloud->assumption.text : NULL;
}

vxc_tensor vxc_cloud_positions(const vxc_cloud *cloud) {
    return vxc_tensor_view(cloud ? cloud->values : NULL, cloud ? cloud->points : 0, 3, VXC_F64);
}

vxc_dtype vxc_cloud_position_type(const vxc_cloud *cloud) {
    if (!cloud) return VXC_F64;
    for (int axis = X; axis <= Z; axis++) {
        const vxc_scalar type = cloud->columns[cloud->fields[axis]].source.type;
        if (type.kind != 'f' || type.size > 4) return VXC_F64;
    }
    /* Text that is declared as float keeps the digits of survey coordinates. */
    for (int64_t i = 0; i < 3 * cloud->points; i++)
        if (isfinite(cloud->values[i]) && (float)cloud->values[i] != cloud->values[i]) return VXC_F64;
    return VXC_F32;
}

int64_t vxc_cloud_field_count(const vxc_cloud *cloud) { return cloud ? cloud->field_count : 0; }

const char *vxc_cloud_field_name(const vxc_cloud *cloud, int64_t index) {
    if (index < 0 || index >= vxc_cloud_field_count(cloud)) return NULL;
    return cloud->columns[cloud->fields[index]].name;
}

vxc_status vxc_cloud_view_field(const vxc_cloud *cloud, const char *name, vxc_tensor *out) {
    VXC_REQUIRE_ARG(out);
    *out = vxc_tensor_view(NULL, 0, 1, VXC_F64);
    VXC_REQUIRE_ARG(cloud);
    VXC_REQUIRE_ARG(name);
    const vxc_column *column = vxc_cloud_find_field(cloud, name);
    VXC_WELL_FORMED(column || !vxc_span_among(vxc_span_of(name), cloud->doubtful.text),
                    "the values do not show which column is %s, if any; state the columns with %s", name,
                    cloud->choices.text);
    for (int i = 0; !column && i < cloud->column_count; i++)
        VXC_WELL_FORMED(
            !cloud->columns[i].is_text || strcmp(cloud->columns[i].name, name) != 0,
            "the column for %s has words, units or nothing in its first rows; make its cells plain "
            "numbers, or skip it with _ in --columns",
            name);
    VXC_REQUIRE(column, "the cloud has no field \"%.100s\"; it has: %s", name, list_names(cloud).text);
    if (column->values) *out = (vxc_tensor){column->values, cloud->points, 1, column->stride, VXC_F64};
    return VXC_OK;
}

vxc_status vxc_cloud_field(const vxc_cloud *cloud, const char *name, vxc_tensor *out) {
    return vxc_blame(__func__, vxc_cloud_view_field(cloud, name, out));
}
