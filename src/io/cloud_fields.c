/* A cloud's columns: their names, their memory, and the public views of them. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/cloud.h"
#include "io/printable.h"

enum { X, Y, Z, INTENSITY, RED, GREEN, BLUE, ROLES, MAX_ALIASES = 10, MAX_NAME = 200 };

/* Best first, since a file may have both intensity and reflectivity. The first is the field's name. */
static const char *const aliases[ROLES][MAX_ALIASES] = {
    {"x", "easting", "east", "pos_x", "position_x", "point_x", "points:0"},
    {"y", "northing", "north", "pos_y", "position_y", "point_y", "points:1"},
    {"z", "elevation", "height", "altitude", "pos_z", "position_z", "point_z", "points:2"},
    {"intensity", "scalar_intensity", "intensities", "reflectance", "scalar_reflectance", "reflectivity",
     "remission", "i"},
    {"red", "diffuse_red", "scalar_red", "color_r", "r"},
    {"green", "diffuse_green", "scalar_green", "color_g", "g"},
    {"blue", "diffuse_blue", "scalar_blue", "color_b", "b"}};

int vxc_axis_of(vxc_span name) {
    for (int axis = X; axis <= Z; axis++)
        for (const char *const *alias = aliases[axis]; *alias; alias++)
            if (vxc_span_is(name, *alias)) return axis;
    return -1;
}

static vxc_status set_name(vxc_column *column, vxc_span name) {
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
    cloud->columns[cloud->column_count++] = (vxc_column){0};
    if (vxc_span_is(name, "_")) return VXC_OK;
    char by_place[32];
    (void)snprintf(by_place, sizeof by_place, "column%d", index);
    return set_name(&cloud->columns[index], name.size > 0 && name.data[0] ? name : vxc_span_of(by_place));
}

int64_t vxc_count_names(const char *names) {
    int64_t count = names != NULL;
    for (; names && *names; names++) count += *names == ',';
    return count;
}

vxc_status vxc_cloud_add_columns(vxc_cloud *cloud, const char *names, int64_t count) {
    VXC_WELL_FORMED(count >= 3, "a point needs x, y and z, but has %" PRId64 " columns", count);
    if (!names) {
        cloud->by_custom = true;
        for (int64_t i = 0; i < count; i++)
            VXC_TRY(vxc_cloud_add_column(cloud, vxc_span_of(i <= Z ? aliases[i][0] : "")));
        return VXC_OK;
    }
    VXC_WELL_FORMED(vxc_count_names(names) == count,
                    "the columns option names %" PRId64 " columns, but the file has %" PRId64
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

typedef struct name_list {
    char text[600];
} name_list;

static name_list list_names(const vxc_cloud *cloud) {
    name_list list = {""};
    size_t used = 0;
    for (int i = 0; i < cloud->column_count; i++) {
        if (!cloud->columns[i].name) continue;
        bool full = used + MAX_NAME + 8 > sizeof list.text;
        used += (size_t)snprintf(list.text + used, sizeof list.text - used, "%s%s", used ? ", " : "",
                                 full ? "..." : cloud->columns[i].name);
        if (full) break;
    }
    return list;
}

static vxc_column *find_field(const vxc_cloud *cloud, const char *name) {
    for (int i = 0; i < cloud->field_count; i++)
        if (strcmp(cloud->columns[cloud->fields[i]].name, name) == 0)
            return &cloud->columns[cloud->fields[i]];
    return NULL;
}

/* A name that is taken gets the column's place as a suffix, so that every field can be asked for. */
static vxc_status add_field(vxc_cloud *cloud, int index) {
    vxc_column *column = &cloud->columns[index];
    for (int suffix = index; find_field(cloud, column->name); suffix += VXC_MAX_COLUMNS) {
        char name[MAX_NAME];
        (void)snprintf(name, sizeof name, "%.*s_%d", MAX_NAME - 16, column->name, suffix);
        VXC_TRY(set_name(column, vxc_span_of(name)));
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
    /* A lone "r" is more likely a range or a ring than a colour. */
    bool coloured = found[RED] >= 0 && found[GREEN] >= 0 && found[BLUE] >= 0;
    for (int role = 0; role < (coloured ? ROLES : RED); role++)
        if (found[role] >= 0) VXC_TRY(set_name(&cloud->columns[found[role]], vxc_span_of(aliases[role][0])));

    cloud->fields = calloc((size_t)cloud->column_count + 1, sizeof *cloud->fields);
    VXC_REQUIRE_HOST_MEMORY(cloud->fields);
    for (int axis = X; axis <= Z; axis++) VXC_TRY(add_field(cloud, found[axis]));
    for (int i = 0; i < cloud->column_count; i++)
        if (cloud->columns[i].name && i != found[X] && i != found[Y] && i != found[Z])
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

/* Three columns from `first` can be a colour if they are whole numbers of 16 bits, fractions that are not the
 * unit vectors of normals, or averages of bytes, whose channels are then about as bright as each other. */
static bool could_be_colour(const vxc_cloud *cloud, int first) {
    if (first + 3 > cloud->column_count) return false;
    bool whole = true, unit = true;
    double largest = 0, sums[3] = {0};
    for (int64_t point = 0; point < cloud->points; point++) {
        double square = 0;
        for (int i = 0; i < 3; i++) {
            double value = cloud->columns[first + i].values[point];
            if (value < 0) return false;
            if (value > floor(value)) whole = false;
            if (value > largest) largest = value;
            if (value > 0) sums[i] += value;
            square += value * value;
        }
        if (fabs(square - 1) > 1e-2) unit = false;
    }
    if (whole) return largest <= UINT16_MAX;
    if (largest <= 1) return !unit;
    return largest <= UINT8_MAX &&
           fmax(sums[0], fmax(sums[1], sums[2])) <= 4 * fmin(sums[0], fmin(sums[1], sums[2]));
}

vxc_status vxc_cloud_name_by_custom(vxc_cloud *cloud) {
    if (!cloud->by_custom) return VXC_OK;
    int count = cloud->column_count;
    bool leads = could_be_colour(cloud, 3), follows = could_be_colour(cloud, 4);
    /* Seven columns of text are PTS's x y z intensity r g b; arrays put a label after the colour instead. */
    if (leads && follows) follows = count == 7 && cloud->format == VXC_CLOUD_TEXT;
    if (follows || count == 4 || count == 5)
        VXC_TRY(set_name(&cloud->columns[3], vxc_span_of(aliases[INTENSITY][0])));
    for (int i = 0; i < 3 && (leads || follows); i++)
        VXC_TRY(set_name(&cloud->columns[3 + follows + i], vxc_span_of(aliases[RED + i][0])));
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

vxc_tensor vxc_cloud_positions(const vxc_cloud *cloud) {
    return vxc_tensor_view(cloud ? cloud->values : NULL, cloud ? cloud->points : 0, 3, VXC_F64);
}

int64_t vxc_cloud_field_count(const vxc_cloud *cloud) { return cloud ? cloud->field_count : 0; }

const char *vxc_cloud_field_name(const vxc_cloud *cloud, int64_t index) {
    if (index < 0 || index >= vxc_cloud_field_count(cloud)) return NULL;
    return cloud->columns[cloud->fields[index]].name;
}

static vxc_status view_field(const vxc_cloud *cloud, const char *name, vxc_tensor *out) {
    VXC_REQUIRE_ARG(out);
    *out = vxc_tensor_view(NULL, 0, 1, VXC_F64);
    VXC_REQUIRE_ARG(cloud);
    VXC_REQUIRE_ARG(name);
    const vxc_column *column = find_field(cloud, name);
    VXC_REQUIRE(column, "the cloud has no field \"%.100s\"; it has: %s", name, list_names(cloud).text);
    if (column->values) *out = (vxc_tensor){column->values, cloud->points, 1, column->stride, VXC_F64};
    return VXC_OK;
}

vxc_status vxc_cloud_field(const vxc_cloud *cloud, const char *name, vxc_tensor *out) {
    return vxc_blame(__func__, view_field(cloud, name, out));
}
