#include <math.h>
#include <string.h>

#include "io/cloud_files.h"

static const char *const encodings[] = {"ascii", "binary_little_endian", "binary_big_endian"};

static draft *start_ply(int encoding) {
    draft *file = new_draft("cloud.ply");
    file->big_endian = encoding == 2;
    put_text(file, "ply\nformat %s 1.0\ncomment end_header is near\nobj_info a scan\n", encodings[encoding]);
    return file;
}

static void put_value(draft *file, int encoding, const char *type, double value) {
    if (encoding == 0)
        put_text(file, "%.17g\n", value);
    else
        put(file, type, value);
}

static void put_list(draft *file, int encoding, int length) {
    put_value(file, encoding, "u2", length);
    for (int i = 0; i < length; i++) put_value(file, encoding, "i4", i);
}

/* Lists and rows of fixed size come before the vertices, and lists after them. */
static draft *mesh(int encoding, bool vertex_list) {
    draft *file = start_ply(encoding);
    put_text(
        file,
        "element edge 2\nproperty list ushort int ends\nelement camera 1\nproperty float x\n"
        "element nothing 9000000000000\nelement vertex 2\nproperty uchar diffuse_red\nproperty double z\n"
        "%sproperty float x\nproperty double y\nproperty uchar diffuse_green\n"
        "property uchar diffuse_blue\nproperty short scalar_Intensity\n"
        "element face 1\nproperty list ushort int vertex_indices\nend_header\n",
        vertex_list ? "property list ushort int views\n" : "");
    put_list(file, encoding, 0);
    put_list(file, encoding, 2);
    put_value(file, encoding, "f4", 7);
    for (int i = 0; i < 2; i++) {
        put_value(file, encoding, "u1", 255 - i);
        put_value(file, encoding, "f8", i ? NAN : -3.5);
        if (vertex_list) put_list(file, encoding, 1 + i);
        put_value(file, encoding, "f4", 0.1 + i);
        put_value(file, encoding, "f8", 4324249.481 + i);
        put_value(file, encoding, "u1", 10 + i);
        put_value(file, encoding, "u1", 20 + i);
        put_value(file, encoding, "i2", -300 + i);
    }
    put_list(file, encoding, 3);
    return file;
}

TEST_EACH(mesh, ON_CPU, 6, text("%s%s", encodings[item % 3], item / 3 ? "_vertex_list" : "")) {
    draft *file = mesh(item % 3, item / 3);
    vxc_cloud *cloud = read_draft(file);
    ck_assert_int_eq(vxc_cloud_get_format(cloud), VXC_CLOUD_PLY);
    assert_fields(cloud, "x y z red green blue intensity");
    ASSERT_FIELD(cloud, "x", 0.1F, 1.1F);
    ASSERT_FIELD(cloud, "y", 4324249.481, 4324250.481);
    ASSERT_FIELD(cloud, "z", -3.5, NAN);
    ASSERT_FIELD(cloud, "red", 255, 254);
    ASSERT_FIELD(cloud, "green", 10, 11);
    ASSERT_FIELD(cloud, "blue", 20, 21);
    ASSERT_FIELD(cloud, "intensity", -300, -299);
    assert_robust(file, file->size - (item % 3 == 0));
}

TEST_EACH(every_type, ON_CPU, 3, encodings[item]) {
    static const struct {
        const char *names[2], *type;
        double value;
    } types[] = {{{"char", "int8"}, "i1", -128},        {{"uchar", "uint8"}, "u1", 255},
                 {{"short", "int16"}, "i2", -32768},    {{"ushort", "uint16"}, "u2", 65534},
                 {{"int", "int32"}, "i4", -2147483647}, {{"uint", "uint32"}, "u4", 4294967294},
                 {{"int64", "int64"}, "i8", -0x1p40},   {{"uint64", "uint64"}, "u8", 0x1p63},
                 {{"float", "float32"}, "f4", -0.375},  {{"double", "float64"}, "f8", 1e-300}};
    for (int i = 0; i < 2 * COUNT(types); i++) {
        draft *file = start_ply(item);
        put_text(file, "element vertex 1\n");
        for (int axis = 0; axis < 3; axis++)
            put_text(file, "property %s %c\n", types[i / 2].names[i % 2], "xyz"[axis]);
        put_text(file, "end_header\n");
        for (int axis = 0; axis < 3; axis++) put_value(file, item, types[i / 2].type, types[i / 2].value);
        ASSERT_FIELD(read_draft(file), "z", types[i / 2].value);
    }
}

TEST(data_may_start_like_a_line_end, ON_CPU) {
    static const char *const ends[] = {"\n", "\r\n", "\r"};
    for (int i = 0; i < COUNT(ends); i++) {
        draft *file = new_draft("cloud");
        put_text(file,
                 "ply|format binary_little_endian 1.0|element vertex 1|property uchar x|property uchar y|"
                 "property uchar z|end_header|\n\r ");
        for (int line = 0; line < 7; line++) replace(file, "|", ends[i]);
        vxc_cloud *cloud = read_draft(file);
        ASSERT_FIELD(cloud, "x", '\n');
        ASSERT_FIELD(cloud, "z", ' ');
    }
}

TEST(survey_coordinates_declared_as_float_keep_their_digits, ON_CPU) {
    draft *file = mesh(0, false);
    replace(file, "double y", "float y");
    ASSERT_FIELD(read_draft(file), "y", 4324249.481, 4324250.481);
}

TEST_EACH(empty, ON_CPU, 3, encodings[item]) {
    draft *file = start_ply(item);
    put_text(file, "element vertex 0\nend_header\n");
    vxc_cloud *cloud = read_draft(file);
    assert_fields(cloud, "x y z");
    ck_assert_int_eq(vxc_cloud_positions(cloud).rows, 0);
}

static const damage damages[] = {
    {"not a PLY file", "ply", "plx", VXC_ERR_FORMAT},
    {"no format line", "format", "comment", VXC_ERR_FORMAT},
    {"unknown PLY format", "ascii", "binary", VXC_ERR_FORMAT},
    {"version", "1.0", "2.0", VXC_ERR_UNSUPPORTED},
    {"truncated", "vertex 2", "vertex 9000000000000000000", VXC_ERR_FORMAT},
    {"no valid count", "vertex 2", "vertex -2", VXC_ERR_FORMAT},
    {"no vertex element", "vertex 2", "corner 2", VXC_ERR_FORMAT},
    {"no column is named y", "double y", "double w", VXC_ERR_FORMAT},
    {"unknown property type", "double y", "real y", VXC_ERR_FORMAT},
    {"no name", "double y", "double", VXC_ERR_FORMAT},
    {"unknown header keyword", "property short", "propertx short", VXC_ERR_FORMAT},
    {"before any element", "element edge 2\n", "", VXC_ERR_FORMAT},
    {"vertex 1 of 2", "-3.5", "-3,5", VXC_ERR_FORMAT},
    {"length", "end_header\n0", "end_header\n-1", VXC_ERR_FORMAT},
    {"more values", "face 1", "face 0", VXC_ERR_FORMAT}};

TEST_TABLE(refuses, ON_CPU, damages) { assert_damage_refused(mesh(0, false), &damages[item]); }

TEST(booleans_are_bytes_and_packed_splats_are_named, ON_CPU) {
    draft *file = new_draft("cloud.ply");
    put_text(file, "ply\nformat binary_little_endian 1.0\nelement vertex 1\nproperty bool on\n"
                   "property uchar x\nproperty uchar y\nproperty uchar z\nend_header\n\1\2\3\4");
    ASSERT_FIELD(read_draft(file), "on", 1);
    ASSERT_FIELD(read_draft(file), "z", 4);
    replace(file, "bool on", "uint packed_position");
    assert_unreadable(save(file), NULL, VXC_ERR_UNSUPPORTED, "Gaussian splats");
}
