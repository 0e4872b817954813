#include <math.h>
#include <string.h>

#include "io/cloud_files.h"

static draft *start_npy(int version, const char *descr, bool fortran_order, const char *shape) {
    const char *header = text("{'descr': %s, 'fortran_order': %s, 'shape': %s, }   \n", descr,
                              fortran_order ? "True" : "False", shape);
    draft *file = new_draft("cloud.npy");
    put_text(file, "\x93NUMPY");
    put(file, "u2", version);
    put(file, version == 1 ? "u2" : "u4", strlen(header));
    put_text(file, "%s", header);
    return file;
}

static const char *const types[] = {"i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"};

/* Element (h, w, c) of a [2, 3, 4] array is 30h + 10w + c, or its negative if the type has a sign. */
TEST_EACH(image_in_every_layout, ON_CPU, COUNT(types), types[item]) {
    int sign = types[item][0] == 'u' ? 1 : -1;
    for (int layout = 0; layout < 12; layout++) {
        bool big_endian = layout & 1, fortran = layout & 2;
        draft *file =
            start_npy(1 + layout / 4, text("'%c%s'", "<>"[big_endian], types[item]), fortran, "(2, 3, 4)");
        file->big_endian = big_endian;
        for (int i = 0; i < 24; i++) {
            int h = fortran ? i % 2 : i / 12, w = fortran ? i / 2 % 3 : i / 4 % 3,
                c = fortran ? i / 6 : i % 4;
            put(file, types[item], sign * (30 * h + 10 * w + c));
        }
        vxc_cloud *cloud = read_draft(file);
        assert_fields(cloud, sign < 0 ? "x y z intensity" : "x y z column3"); /* which may be labels */
        ck_assert_int_eq(vxc_cloud_positions(cloud).rows, 6);
        for (int i = 0; i < 24; i++) {
            int point = i / 4, expected = sign * (10 * point + i % 4);
            ck_assert(value_of(cloud, vxc_cloud_field_name(cloud, i % 4), point) == expected);
        }
        if (item == 0 && layout % 4 == 2) assert_robust(file, file->size);
    }
}

TEST(halves_long_doubles_and_booleans, ON_CPU) {
    draft *file = start_npy(1, text("[('x', '<f2'), ('y', '<f%zu'), ('z', '|b1')]", sizeof(long double)),
                            false, "(2L,)");
    for (int i = 0; i < 2; i++) {
        long double *wide = scratch(sizeof *wide);
        *wide = 1.25L + i;
        put(file, "u2", i ? 0x7C00 : 0xC100);
        put_bytes(file, wide, sizeof *wide);
        put(file, "u1", i);
    }
    vxc_cloud *cloud = read_draft(file);
    ASSERT_FIELD(cloud, "x", -2.5, INFINITY);
    ASSERT_FIELD(cloud, "y", 1.25, 2.25);
    ASSERT_FIELD(cloud, "z", 0, 1);
}

TEST(structured, ON_CPU) {
    draft *file =
        start_npy(3,
                  "[(u'name', '<U2'), ('', '|V3'), ('pos', '<f8', (3,)), ((\"it's\", 'Intensity'), '>u2'), "
                  "('paint', [('r', '|u1'), ('g', '|u1'), ('b', '|u1')]), ('wave', '<c8'), "
                  "('t', '<M8[ns]'), ('h\xc3\xb6he', '|i1', (1, 2))]",
                  false, "(2,)");
    for (int i = 0; i < 2; i++) {
        file->size += 11;
        for (int axis = 0; axis < 3; axis++) put(file, "f8", 5e6 * axis + 0.001 * i);
        put_bytes(file, (char[]){1, (char)i, 10, 20, (char)(30 + i)}, 5);
        file->size += 8;
        put(file, "i8", 1e15 + i);
        put(file, "i2", -256 * i);
    }
    vxc_cloud *cloud = read_draft(file);
    assert_fields(cloud, "x y z intensity red green blue t h\xc3\xb6he_0 h\xc3\xb6he_1");
    ASSERT_FIELD(cloud, "z", 1e7, 1e7 + 0.001);
    ASSERT_FIELD(cloud, "intensity", 256, 257);
    ASSERT_FIELD(cloud, "blue", 30, 31);
    ASSERT_FIELD(cloud, "t", 1e15, 1e15 + 1);
    ASSERT_FIELD(cloud, "h\xc3\xb6he_1", 0, -1);
    assert_robust(file, file->size);
}

TEST(empty, ON_CPU) {
    static const char *const shapes[] = {"(0, 3)", "(0,)", "(5, 0, 4)"};
    for (int i = 0; i < COUNT(shapes); i++)
        ck_assert_int_eq(vxc_cloud_positions(read_draft(start_npy(1, "'<f4'", true, shapes[i]))).rows, 0);
}

static const struct {
    const char *name, *descr, *shape;
    int version;
    vxc_status status;
} arrays[] = {{"version 4", "'<f4'", "(1, 3)", 4, VXC_ERR_UNSUPPORTED},
              {"pickled", "'|O'", "(1, 3)", 1, VXC_ERR_UNSUPPORTED},
              {"real numbers", "'<c8'", "(1, 3)", 1, VXC_ERR_UNSUPPORTED},
              {"unknown dtype", "'<f3'", "(1, 4)", 1, VXC_ERR_FORMAT},
              {"reshape", "'<f4'", "(3,)", 1, VXC_ERR_FORMAT},
              {"has 2 columns", "'<i2'", "(3, 2)", 1, VXC_ERR_FORMAT},
              {"transpose", "'<f4'", "(3, 1000)", 1, VXC_ERR_FORMAT},
              {"truncated", "'<f4'", "(1000000000, 3)", 1, VXC_ERR_FORMAT},
              {"overflows", "'<f4'", "(4294967296, 4294967296, 3)", 1, VXC_ERR_FORMAT},
              {"tuple", "'<f4'", "(-1, 3)", 1, VXC_ERR_FORMAT},
              {"6 bytes follow", "'<i2'", "(1, 3)", 1, VXC_ERR_FORMAT},
              {"stray key", "'<f4', 'descr': '<f4'", "(1, 3)", 1, VXC_ERR_FORMAT},
              {"f0, f1", "[('f0', '<f4'), ('f1', '<f8')]", "(1,)", 1, VXC_ERR_FORMAT},
              {"an item has more", "[('x', '<f8', (9999999999,))]", "(1,)", 1, VXC_ERR_FORMAT},
              {"array of structures", "[('p', [('x', '<f4')], (3,))]", "(1,)", 1, VXC_ERR_UNSUPPORTED},
              {"nests", "[('',[('',[('',[('',[('',[('',[('',[('',[", "(1,)", 1, VXC_ERR_FORMAT}};

TEST_TABLE(refuses, ON_CPU, arrays) {
    draft *file = start_npy(arrays[item].version, arrays[item].descr, false, arrays[item].shape);
    file->size += 12;
    assert_unreadable(save(file), NULL, arrays[item].status, arrays[item].name);
}
