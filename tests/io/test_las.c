#include <math.h>

#include "io/las_files.h"

TEST_EACH(every_point_format, ON_CPU, 5, text("1.%d", item)) {
    static const int format_counts[] = {2, 2, 4, 6, 11};
    for (int format = 0; format < format_counts[item]; format++) {
        note(NOTE_CASE, "point format %d", format);
        assert_survey(read_draft(survey(item, format, PLAIN, 2)), format);
        ck_assert_int_eq(vxc_cloud_positions(read_draft(survey(item, format, PLAIN, 0))).rows, 0);
    }
    draft *file = survey(item, format_counts[item] - 1, PLAIN, 2);
    assert_robust(file, file->size);
}

TEST_EACH(extra_bytes, ON_CPU, 2, item ? "evlr" : "vlr") {
    draft *file = survey(4, 7, IN_VLR + item, 2);
    vxc_cloud *cloud = read_draft(file);
    assert_survey(cloud, 7);
    ASSERT_FIELD(cloud, "amplitude", 0x0302 * 0.5 - 1, 0x0D0C * 0.5 - 1);
    ASSERT_FIELD(cloud, "triple_2", 6, 16);
    ck_assert_str_eq(vxc_cloud_field_name(cloud, vxc_cloud_field_count(cloud) - 1), "triple_2");
    assert_robust(file, file->size - item * (60 + 3 * 192));
}

static const struct {
    const char *name;
    size_t at;
    const char *type;
    double value;
    vxc_status status;
} changes[] = {{"not a LAS file", 0, "u1", 'X', VXC_ERR_FORMAT},
               {"compressed", 104, "u1", 128 | 6, VXC_ERR_FORMAT},
               {"point format 11", 104, "u1", 11, VXC_ERR_UNSUPPORTED},
               {"LAS 2.4", 24, "u1", 2, VXC_ERR_UNSUPPORTED},
               {"too short", 94, "u2", 227, VXC_ERR_FORMAT},
               {"inside the header", 96, "u4", 100, VXC_ERR_FORMAT},
               {"before the points", 96, "u4", 4e9, VXC_ERR_FORMAT},
               {"needs records of 30 bytes", 105, "u2", 0, VXC_ERR_FORMAT},
               {"extra fields", 105, "u2", 31, VXC_ERR_FORMAT},
               {"both 1 and 2 points", 107, "u4", 1, VXC_ERR_FORMAT},
               {"counts 4294967298 points", 247, "u8", 0x1p32 + 2, VXC_ERR_FORMAT},
               {"hold at most 2", 247, "u8", 3, VXC_ERR_FORMAT},
               {"did not finish", 247, "u8", 0, VXC_ERR_FORMAT},
               {"scale 0", 139, "f8", 0, VXC_ERR_FORMAT},
               {"offset inf", 155, "f8", INFINITY, VXC_ERR_FORMAT}};

TEST_TABLE(refuses, ON_CPU, changes) {
    draft *file = survey(4, 6, IN_EVLR, 2);
    put_at(file, changes[item].at, changes[item].type, changes[item].value);
    assert_unreadable(save(file), NULL, changes[item].status, changes[item].name);
}
