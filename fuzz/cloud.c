/* The reader of the point-cloud format FORMAT. Each file is read plainly, and once more in another way. */
#include "io/cloud/cloud.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>

#include "target.h"

static vxc_tensor field_at(const vxc_cloud *cloud, int64_t index) {
    vxc_tensor field;
    EXPECT(vxc_cloud_field(cloud, vxc_cloud_field_name(cloud, index), &field) == VXC_OK);
    return field;
}

static double value_at(vxc_tensor field, int64_t point) {
    return ((const double *)field.data)[point * field.stride];
}

static bool same_value(double a, double b) { return a == b || (isnan(a) && isnan(b)); }

static void expect_consistent(const vxc_cloud *cloud, size_t file_size) {
    const vxc_tensor positions = vxc_cloud_positions(cloud);
    const int64_t fields = vxc_cloud_field_count(cloud);
    EXPECT(positions.channels == 3 && positions.dtype == VXC_F64 && positions.rows >= 0);
    EXPECT(fields >= 3 && fields <= VXC_MAX_COLUMNS && !vxc_cloud_field_name(cloud, fields));
    /* LZF gives up to 88 bytes for one, and LAS packs up to 5 fields in a byte. */
    EXPECT(positions.rows * fields <=
           (int64_t)file_size * (vxc_cloud_get_format(cloud) == VXC_CLOUD_PCD ? 88 : 5));
    if (vxc_cloud_assumption(cloud)) expect_printable(vxc_cloud_assumption(cloud));
    (void)vxc_cloud_in_degrees(cloud);
    (void)vxc_cloud_position_type(cloud);
    const void *previous = NULL;
    for (int64_t i = 0; i < fields; i++) {
        const char *name = vxc_cloud_field_name(cloud, i);
        EXPECT(name && *name && (i >= 3 || (name[0] == "xyz"[i] && !name[1])));
        expect_printable(name);
        const vxc_tensor field = field_at(cloud, i);
        EXPECT(field.rows == positions.rows && field.channels == 1 && field.dtype == VXC_F64);
        /* A repeated name would lead back to an earlier field. */
        EXPECT(!field.rows || (uintptr_t)field.data > (uintptr_t)previous);
        previous = field.data;
        for (int64_t point = 0; point < field.rows; point++) {
            volatile double value = value_at(field, point);
            EXPECT(i >= 3 || same_value(value, ((const double *)positions.data)[3 * point + i]));
        }
    }
}

static void expect_same(const vxc_cloud *a, const vxc_cloud *b) {
    EXPECT(vxc_cloud_positions(a).rows == vxc_cloud_positions(b).rows);
    EXPECT(vxc_cloud_field_count(a) == vxc_cloud_field_count(b));
    for (int64_t i = 0; i < vxc_cloud_field_count(a); i++) {
        EXPECT(strcmp(vxc_cloud_field_name(a, i), vxc_cloud_field_name(b, i)) == 0);
        const vxc_tensor first = field_at(a, i), second = field_at(b, i);
        for (int64_t point = 0; point < first.rows; point++)
            EXPECT(same_value(value_at(first, point), value_at(second, point)));
    }
}

typedef struct reading {
    vxc_status status;
    vxc_cloud *cloud;
} reading;

static reading read_checked(const char *path, size_t size, vxc_cloud_options options, size_t head_bytes) {
    reading got = {.cloud = (vxc_cloud *)&options};
    got.status = vxc_cloud_read_screened(path, &options, head_bytes, &got.cloud);
    EXPECT((got.status == VXC_OK) == (got.cloud != NULL));
    if (got.cloud) {
        EXPECT(!options.format || vxc_cloud_get_format(got.cloud) == options.format);
        expect_consistent(got.cloud, size);
    } else {
        expect_refusal(got.status == VXC_ERR_RANGE && options.max_points ? VXC_ERR_FORMAT : got.status, path);
    }
    return got;
}

static const char *named(const char *path, uint64_t *choice) {
    static const char *const names[] = {"unknown", "a.bin", "a.pcd.bin", "a.csv",       "a.pts",
                                        "a.obj",   "a.off", "a.ptx",     "points3D.txt"};
    const char *alias = path_beside(names[choose(choice, COUNT(names))]);
    EXPECT(symlink(path, alias) == 0 || errno == EEXIST);
    return alias;
}

static void vary_layout(vxc_cloud_options *options, uint64_t *choice) {
    static const char *const lists[] = {NULL,          "x,y,z",   "x,y,z,_", "_,z,y,x", "x,y,z,i,i",
                                        "x,y,z,r,g,b", "x,x,y,z", "a,b,c",   "x,y,z,,"};
    static const vxc_dtype types[] = {VXC_F32, VXC_F64, VXC_I32};
    options->columns = lists[choose(choice, COUNT(lists))];
    options->raw_type = types[choose(choice, COUNT(types))];
    if (!options->columns && choose(choice, 2)) options->raw_columns = 3 + (int64_t)choose(choice, 8);
}

enum { SCREENED, LIMITED, DETECTED, LAID_OUT, WAYS };

void try_file(const char *path, size_t size, uint64_t choice) {
    vxc_cloud_options options = VXC_CLOUD_OPTIONS_INIT;
    options.format = FORMAT;
    const reading plain = read_checked(path, size, options, VXC_HEAD_BYTES);
    const int64_t points = vxc_cloud_positions(plain.cloud).rows;

    const uint64_t way = choose(&choice, WAYS);
    size_t head_bytes = VXC_HEAD_BYTES;
    const bool screened = way == SCREENED || (way == LIMITED && choose(&choice, 2));
    if (screened) head_bytes = 32 + choose(&choice, size + 1);
    if (way == LIMITED) options.max_points = vxc_max(1, points - (int64_t)choose(&choice, 2));
    if (way == DETECTED) {
        options.format = VXC_CLOUD_AUTO;
        path = named(path, &choice);
    }
    if (way == LAID_OUT) vary_layout(&options, &choice);
    const reading other = read_checked(path, size, options, head_bytes);

    /* So short a head may end inside the header, or misjudge the width of text. */
    const bool misjudged = screened && other.status == VXC_ERR_UNSUPPORTED;
    if (way == SCREENED) EXPECT(!plain.cloud == !other.cloud || misjudged);
    const vxc_cloud_format format = FORMAT;
    /* It may also misjudge the width of raw rows, and so their count. */
    if (way == LIMITED && plain.cloud && !misjudged && !(screened && format == VXC_CLOUD_RAW))
        EXPECT(other.status == (points > options.max_points ? VXC_ERR_RANGE : VXC_OK));
    if (way == LIMITED && !plain.cloud) EXPECT(!other.cloud);
    /* A file's name can change its layout, if it is raw or has the suffix of one kind of text. */
    const vxc_cloud_format found = vxc_cloud_get_format(other.cloud);
    const bool same_reader =
        way == DETECTED && found == FORMAT && found != VXC_CLOUD_RAW &&
        (found != VXC_CLOUD_TEXT || vxc_path_ends_with(path, "unknown") || vxc_path_ends_with(path, ".csv"));
    if (other.cloud && (way == SCREENED || way == LIMITED || same_reader))
        expect_same(plain.cloud, other.cloud);
    vxc_cloud_release(other.cloud);
    vxc_cloud_release(plain.cloud);
}
