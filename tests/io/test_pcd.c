#include <math.h>
#include <string.h>

#include "io/cloud_files.h"

enum { ASCII, BINARY, COMPRESSED, COMPRESSED_PADDING, ENCODINGS };
static const char *const encodings[] = {"ascii", "binary", "binary_compressed", "binary_compressed"};

/* LZF of literal runs alone. */
static void put_block(draft *file, const draft *planes) {
    size_t runs = (planes->size + 31) / 32;
    put(file, "u4", planes->size + runs);
    put(file, "u4", planes->size);
    for (size_t at = 0; at < planes->size; at += 32) {
        size_t size = planes->size - at < 32 ? planes->size - at : 32;
        put(file, "u1", size - 1);
        put_bytes(file, planes->bytes + at, size);
    }
}

static draft *frame(int encoding) {
    static const struct {
        const char *type;
        int count;
        double values[4];
    } fields[] = {{"f4", 1, {0.1, NAN, -2, 3}},
                  {"f8", 1, {4877429.62, NAN, 5, 6}},
                  {"i2", 1, {-7, 0, 8, 9}},
                  {"u1", 3, {0}},
                  {"u4", 1, {0xFF806040, 0, 0x01020304, 0xFFFFFFFF}},
                  {"i8", 2, {10, 20, 30, -40}},
                  {"u1", 1, {1, 2, 3, 4}}};
    draft *file = new_draft("cloud.pcd"), *planes = new_draft("");
    put_text(file,
             "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z _ rgba pair Intensity\nSIZE 4 8 2 1 4 8 1\n"
             "TYPE F F I U U I U\nCOUNT 1 1 1 3 1 2 1\nWIDTH 2\nHEIGHT 2\nVIEWPOINT 9 9 9 1 0 0 0\nPOINTS 4\n"
             "DATA %s\n",
             encodings[encoding]);
    bool planar = encoding >= COMPRESSED;
    for (int cell = 0; cell < 4 * COUNT(fields); cell++) {
        int field = planar ? cell / 4 : cell % COUNT(fields),
            point = planar ? cell % 4 : cell / COUNT(fields);
        for (int i = 0; i < fields[field].count && !(field == 3 && encoding == COMPRESSED); i++) {
            double value = fields[field].values[point] + i;
            if (encoding == ASCII)
                put_text(file, "%.12g%c", value, field == COUNT(fields) - 1 ? '\n' : ' ');
            else
                put(planar ? planes : file, fields[field].type, value);
        }
    }
    if (planar) put_block(file, planes);
    return file;
}

TEST_EACH(organised_frame, ON_CPU, ENCODINGS,
          text("%s%s", encodings[item], item == COMPRESSED_PADDING ? "_with_padding" : "")) {
    draft *file = frame(item);
    vxc_cloud *cloud = read_draft(file);
    ck_assert_int_eq(vxc_cloud_get_format(cloud), VXC_CLOUD_PCD);
    assert_fields(cloud, "x y z red green blue alpha pair_0 pair_1 intensity");
    ASSERT_FIELD(cloud, "x", 0.1F, NAN, -2, 3);
    ASSERT_FIELD(cloud, "y", 4877429.62, NAN, 5, 6);
    ASSERT_FIELD(cloud, "z", -7, 0, 8, 9);
    ASSERT_FIELD(cloud, "red", 0x80, 0, 2, 255);
    ASSERT_FIELD(cloud, "green", 0x60, 0, 3, 255);
    ASSERT_FIELD(cloud, "blue", 0x40, 0, 4, 255);
    ASSERT_FIELD(cloud, "alpha", 255, 0, 1, 255);
    ASSERT_FIELD(cloud, "pair_1", 11, 21, 31, -39);
    ASSERT_FIELD(cloud, "intensity", 1, 2, 3, 4);
    assert_robust(file, file->size - (item == ASCII));
}

TEST(colour_declared_as_float, ON_CPU) {
    draft *file = frame(BINARY); /* the first colour has the bits of a signalling NaN */
    replace(file, "rgba", "rgb");
    replace(file, "F F I U U", "F F I U F");
    vxc_cloud *cloud = read_draft(file);
    assert_fields(cloud, "x y z red green blue pair_0 pair_1 intensity");
    ASSERT_FIELD(cloud, "red", 0x80, 0, 2, 255);

    file = new_draft("cloud.pcd");
    put_text(file, "FIELDS x y z rgb\nPOINTS 3\nDATA ascii\n0 0 0 %.9g\n0 0 0 %.9g\n0 0 0 4.2108e+06\n",
             ldexp(0x102030, -149), -ldexp(0x902030, 104));
    cloud = read_draft(file);
    ASSERT_FIELD(cloud, "red", 0x10, 0x10, 128);
    ASSERT_FIELD(cloud, "green", 0x20, 0x20, 128);
    ASSERT_FIELD(cloud, "blue", 0x30, 0x30, 224);

    file = new_draft("cloud.pcd");
    put_text(file,
             "FIELDS x y z rgb\nTYPE F F F F\nPOINTS 3\nDATA ascii\n0 0 0 4210800\n0 0 0 %u\n0 0 0 nan\n",
             0xFF102030);
    ASSERT_FIELD(read_draft(file), "blue", 224, 0x30, NAN);
    replace(file, "F F F F", "F F F U");
    ASSERT_FIELD(read_draft(file), "blue", 0x70, 0x30, NAN);
}

TEST(oldest_header, ON_CPU) {
    draft *file = new_draft("cloud.pcd");
    put_text(file, "COLUMNS x y z\r\nPOINTS 2\r\nDATA ascii\r\n1 2 3\r\n\r\n4\t5 1.#QNAN");
    ASSERT_FIELD(read_draft(file), "z", 3, NAN);
}

TEST_EACH(empty, ON_CPU, 3, encodings[item]) {
    draft *file = new_draft("frame");
    put_text(file, "VERSION .7\nFIELDS x y z\nSIZE 4 4 4\nWIDTH 0\nHEIGHT 1\nPOINTS 0\nDATA %s\n",
             encodings[item]);
    ck_assert_int_eq(vxc_cloud_positions(read_draft(file)).rows, 0);
}

/* One literal byte, then a match of the greatest length `distance` back. */
static const char *repeats(int points, int distance) {
    draft *file = new_draft("cloud.pcd");
    put_text(file, "FIELDS x y z i\nSIZE 1 1 1 2\nTYPE U U U U\nPOINTS %d\nDATA binary_compressed\n", points);
    put(file, "u4", 5);
    put(file, "u4", 5.0 * points);
    put_bytes(file, (unsigned char[]){0, 7, 0xE0, 0xFF, distance - 1}, 5);
    return save(file);
}

TEST(compressed_sizes_are_checked, ON_CPU) {
    ck_assert(value_of(read_path(repeats(53, 1), NULL), "intensity", 52) == 0x0707);
    assert_unreadable(repeats(53, 1), CLOUD_OPTIONS(.max_points = 52), VXC_ERR_RANGE, "max_points");
    assert_unreadable(repeats(53, 2), NULL, VXC_ERR_FORMAT, "corrupt");
    assert_unreadable(repeats(52, 1), NULL, VXC_ERR_FORMAT, "corrupt");
    assert_unreadable(repeats(54, 1), NULL, VXC_ERR_FORMAT, "corrupt");
    assert_unreadable(repeats(800000000, 1), NULL, VXC_ERR_FORMAT, "more than LZF can give");
    assert_damage_refused(frame(COMPRESSED), &(damage){"claims", "SIZE 4", "SIZE 8", VXC_ERR_FORMAT});
}

static const damage damages[] = {
    {"not a keyword", "VIEWPOINT", "VIEW", VXC_ERR_FORMAT},
    {"no FIELDS line", "FIELDS", "#", VXC_ERR_FORMAT},
    {"SIZE has too few entries", "SIZE 4", "SIZE", VXC_ERR_FORMAT},
    {"TYPE has more entries", "I U\n", "I U U\n", VXC_ERR_FORMAT},
    {"no number", "SIZE 4", "SIZE 3", VXC_ERR_FORMAT},
    {"not a count", "POINTS 4", "POINTS -4", VXC_ERR_FORMAT},
    {"WIDTH times HEIGHT is 4", "POINTS 4", "POINTS 5", VXC_ERR_FORMAT},
    {"overflows", "WIDTH 2\nHEIGHT 2", "WIDTH 4294967296\nHEIGHT 4294967296", VXC_ERR_FORMAT},
    {"truncated", "POINTS 4", "WIDTH 500000000\nPOINTS 1000000000", VXC_ERR_FORMAT},
    {"more than the header's 2 points", "POINTS 4", "HEIGHT 1", VXC_ERR_FORMAT},
    {"more than 4096 columns", "1 2 1\n", "1 5000 1\n", VXC_ERR_UNSUPPORTED},
    {"DATA", "ascii", "zipped", VXC_ERR_FORMAT},
    {"not a number", "-7", "0x7", VXC_ERR_FORMAT},
    {"more than 10 values", "-7", "-7 1", VXC_ERR_FORMAT}};

TEST_TABLE(refuses, ON_CPU, damages) { assert_damage_refused(frame(ASCII), &damages[item]); }
