#include <math.h>
#include <stdio.h>
#include <string.h>

#include "failures/sweep.h"
#include "io/cloud_files.h"
#include "voxconv/runtime/las.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

/* LASzip 3.4.3 never deletes the decoder of the point source: 72 bytes for each reader of formats 6 to 10. */
const char *__lsan_default_suppressions(void) { return "leak:LASreadItemCompressed_POINT14_v3::init"; }
#endif

/* From the specification's tables; a place of 0 means that the format lacks the field. */
static const struct {
    int size, time_at, colour_at, nir_at, wave_at;
} formats[] = {{20, 0, 0, 0, 0},    {28, 20, 0, 0, 0},   {26, 0, 20, 0, 0},   {34, 20, 28, 0, 0},
               {57, 20, 0, 0, 28},  {63, 20, 28, 0, 34}, {30, 22, 0, 0, 0},   {36, 22, 30, 0, 0},
               {38, 22, 30, 36, 0}, {59, 22, 0, 0, 30},  {67, 22, 30, 36, 38}};

static void put_point(draft *file, int format, int point, int extra) {
    size_t at = file->size;
    file->size += formats[format].size + extra;
    for (int axis = 0; axis < 3; axis++) put_at(file, at + 4 * axis, "i4", point ? INT32_MIN : 1001 + axis);
    put_at(file, at + 12, "u2", 65535 - point);
    put_at(file, at + 14, "u1", format < 6 ? 2 | 5 << 3 : 2 | 5 << 4);
    put_at(file, at + 15, "u1", format < 6 ? 17 | point << 7 : point << 2);
    put_at(file, at + 16, "i1", format < 6 ? -30 : 17);
    put_at(file, at + 18, "i2", format < 6 ? 77 : -5000);
    if (format >= 6) put_at(file, at + 20, "u2", 77);
    if (formats[format].time_at) put_at(file, at + formats[format].time_at, "f8", 1e9 + 0.125 * point);
    for (int i = 0; i < 3 && formats[format].colour_at; i++)
        put_at(file, at + formats[format].colour_at + 2 * i, "u2", 40000 + 10 * i + point);
    if (formats[format].nir_at) put_at(file, at + formats[format].nir_at, "u2", 900 + point);
    if (formats[format].wave_at) put_at(file, at + formats[format].wave_at + 25, "f4", 0.5 + point);
    for (int i = 0; i < extra; i++) put_at(file, at + formats[format].size + i, "u1", 10 * point + i);
}

/* Nine bytes: two opaque, a scaled int16, a triple of bytes, and two that are not described. */
static void put_descriptions(draft *file, bool extended) {
    static const struct {
        const char *name;
        int type, options;
    } extras[] = {{"opaque", 0, 2}, {"amplitude", 4, 8 | 16}, {"triple", 21, 0}};
    memcpy(file->bytes + file->size + 2, "LASF_Spec", 10);
    put_at(file, file->size + 18, "u2", 4);
    put_at(file, file->size + 20, "u2", 192 * COUNT(extras));
    file->size += extended ? 60 : 54;
    for (int i = 0; i < COUNT(extras); i++, file->size += 192) {
        put_at(file, file->size + 2, "u1", extras[i].type);
        put_at(file, file->size + 3, "u1", extras[i].options);
        memcpy(file->bytes + file->size + 4, extras[i].name, strlen(extras[i].name) + 1);
        put_at(file, file->size + 112, "f8", 0.5);
        put_at(file, file->size + 136, "f8", -1);
    }
}

enum { PLAIN, IN_VLR, IN_EVLR };

static draft *survey(int minor, int format, int extras, int points) {
    draft *file = new_draft("cloud.las");
    put_text(file, "LASF");
    file->size = minor == 4 ? 375 : minor == 3 ? 235 : 227;
    put_at(file, 24, "u2", 1 | minor << 8);
    put_at(file, 94, "u2", file->size);
    put_at(file, 100, "u4", extras == IN_VLR ? 2 : 1);
    put_at(file, 104, "u1", format);
    put_at(file, 105, "u2", formats[format].size + (extras ? 9 : 0));
    if (format < 6) put_at(file, 107, "u4", points);
    if (minor == 4) put_at(file, 247, "u8", points);
    for (int axis = 0; axis < 3; axis++) {
        put_at(file, 131 + 8 * axis, "f8", 0.001 * (1 << axis));
        put_at(file, 155 + 8 * axis, "f8", 4e6 * axis);
    }
    put_at(file, file->size + 20, "u2", 3); /* a VLR of no interest */
    file->size += 54 + 3;
    if (extras == IN_VLR) put_descriptions(file, false);
    if (minor == 0) put(file, "u2", 0xCCDD);
    put_at(file, 96, "u4", file->size);
    for (int point = 0; point < points; point++) put_point(file, format, point, extras ? 9 : 0);
    if (extras == IN_EVLR) {
        put_at(file, 235, "u8", file->size);
        put_at(file, 243, "u4", 1);
        put_descriptions(file, true);
    }
    return file;
}

static void assert_survey(const vxc_cloud *cloud, int format) {
    ASSERT_FIELD(cloud, "x", 1001 * 0.001, INT32_MIN * 0.001);
    ASSERT_FIELD(cloud, "y", 1002 * 0.002 + 4e6, INT32_MIN * 0.002 + 4e6);
    ASSERT_FIELD(cloud, "z", 1003 * 0.004 + 8e6, INT32_MIN * 0.004 + 8e6);
    ASSERT_FIELD(cloud, "intensity", 65535, 65534);
    ASSERT_FIELD(cloud, "return_number", 2, 2);
    ASSERT_FIELD(cloud, "number_of_returns", 5, 5);
    ASSERT_FIELD(cloud, "classification", 17, 17);
    ASSERT_FIELD(cloud, "withheld", 0, 1);
    ASSERT_FIELD(cloud, "scan_angle", -30, -30);
    ASSERT_FIELD(cloud, "point_source_id", 77, 77);
    if (formats[format].time_at) ASSERT_FIELD(cloud, "gps_time", 1e9, 1e9 + 0.125);
    if (formats[format].nir_at) ASSERT_FIELD(cloud, "nir", 900, 901);
    if (formats[format].wave_at) ASSERT_FIELD(cloud, "z_t", 0.5, 1.5);
    if (!formats[format].colour_at) {
        REFUSED(VXC_ERR_INVALID, "red", vxc_cloud_field(cloud, "red", &(vxc_tensor){0}));
        return;
    }
    ASSERT_FIELD(cloud, "red", 40000, 40001);
    ASSERT_FIELD(cloud, "green", 40010, 40011);
    ASSERT_FIELD(cloud, "blue", 40020, 40021);
}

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

static void release_las(void *las) { vxc_las_release(las); }
static void release_writer(void *writer) { vxc_las_writer_release(writer); }

static vxc_las *open_las(const char *path) {
    vxc_las *las = NULL;
    do begin_attempt();
    while (!end_attempt(path, vxc_las_open(path, &las))); /* The message starts with the path. */
    defer(release_las, las);
    return las;
}

static vxc_las_writer *start_copy(const vxc_las *las, const char *path, int32_t flags) {
    vxc_las_writer *writer = NULL;
    ATTEMPT(vxc_las_writer_create, las, path, flags, &writer);
    defer(release_writer, writer);
    return writer;
}

static const char *copy_of(const char *path, int32_t flags) {
    const vxc_las *las = open_las(path);
    const char *copy = scratch_path("copy.las");
    char records[2 * 100];
    vxc_las_writer *writer = start_copy(las, copy, flags);
    OK(vxc_las_read(las, 0, 2, records));
    OK(vxc_las_write(writer, records, 2, (int32_t[]){-1, 17}, (float[]){0.25F, 0.5F}));
    OK(vxc_las_writer_finish(writer));
    return copy;
}

TEST_EACH(a_copy_through_laz_has_the_same_bytes, ON_CPU, 3 * COUNT(formats),
          text("format_%d,extras=%d", item / 3, item % 3)) {
    const int format = item / 3, extras = item % 3;
    const draft *file = survey(format > 5 || extras == IN_EVLR ? 4
                               : format > 3                    ? 3
                               : format                        ? 2
                                                               : 0,
                               format, extras, 2);
    const char *path = save(file);
    vxc_las_writer *writer = NULL;
    const vxc_status status =
        vxc_las_writer_create(open_las(path), scratch_path("a.laz"), VXC_LAS_COMPRESSED, &writer);
    vxc_las_writer_release(writer);
    if (status == VXC_ERR_UNSUPPORTED) skip_test("LASzip is not installed");
    const char *compressed = copy_of(path, VXC_LAS_COMPRESSED);
    assert_survey(read_path(compressed, NULL), format);
    char *bytes = scratch(file->size + 1);
    FILE *back = fopen(copy_of(compressed, 0), "rb");
    ck_assert(back && fread(bytes, 1, file->size + 1, back) == file->size && fclose(back) == 0);
    ck_assert_mem_eq(bytes, file->bytes, file->size);
}

TEST_EACH(confidence_follows_the_other_extra_bytes_and_is_added_once, ON_CPU, 3, text("extras=%d", item)) {
    const char *once = copy_of(save(survey(4, 7, item, 2)), VXC_LAS_CONFIDENCE);
    const vxc_cloud *cloud = read_path(copy_of(once, VXC_LAS_CONFIDENCE), NULL);
    assert_survey(cloud, 7);
    ASSERT_FIELD(cloud, "confidence", 0.25, 0.5);
    if (item) ASSERT_FIELD(cloud, "triple_2", 6, 16);
    ck_assert_int_eq(vxc_cloud_field_count(cloud), vxc_cloud_field_count(read_path(once, NULL)));
}

TEST(parts_and_copies_refuse_misuse, ON_CPU) {
    const char *path = save(survey(2, 1, PLAIN, 2));
    const vxc_las *las = open_las(path);
    char records[2 * 28];
    double time = 0;
    vxc_las_writer *writer = NULL;
    REFUSED(VXC_ERR_INVALID, "has 2 points", vxc_las_read(las, 1, 2, records));
    OK(vxc_las_read(las, 1, 1, records));
    OK(vxc_las_get_field(las, records, "gps_time", &(vxc_tensor){&time, 1, 1, 1, VXC_F64}));
    ck_assert(time == 1e9 + 0.125);
    REFUSED(VXC_ERR_INVALID, "no field \"red\"",
            vxc_las_get_field(las, records, "red", &(vxc_tensor){&time, 1, 1, 1, VXC_F64}));
    REFUSED(VXC_ERR_INVALID, "the source itself", vxc_las_writer_create(las, path, 0, &writer));
    REFUSED(VXC_ERR_IO, "No such file",
            vxc_las_writer_create(las, text("%s/a", scratch_path("absent")), 0, &writer));
    writer = start_copy(las, scratch_path("copy.las"), 0);
    REFUSED(VXC_ERR_RANGE, "up to 31", vxc_las_write(writer, records, 1, (int32_t[]){32}, NULL));
    OK(vxc_las_write(writer, records, 1, (int32_t[]){31}, NULL));
    REFUSED(VXC_ERR_INVALID, "1 points left", vxc_las_write(writer, records, 2, (int32_t[]){1, 1}, NULL));
    REFUSED(VXC_ERR_INVALID, "1 of the source's 2", vxc_las_writer_finish(writer));
}

static void open_and_start(const void *path) {
    start_copy(open_las(path), text("%s.copy", (const char *)path), VXC_LAS_CONFIDENCE);
}

TEST(opening_without_memory_leaks_nothing, ON_CPU) {
    ck_assert_int_gt(sweep(HOST_ALLOCATIONS, open_and_start, save(survey(4, 7, IN_EVLR, 2))), 10);
}

TEST(heights_follow_the_lowest_point_of_each_square, ON_CPU) {
    /* Two squares of side 10, whose lowest points are at 100 and 104. */
    double points[][3] = {{-5, 5, 100}, {5, 5, 104}, {-0.0, 2, 110},
                          {-9, 9, 101}, {NAN, 5, 0}, {1e308, 0, 7}},
           heights[6];
    const vxc_tensor in = vxc_tensor_view(points, 6, 3, VXC_F64),
                     out = vxc_tensor_view(heights, 6, 1, VXC_F64);
    OK(vxc_heights_above_ground(&in, 10, &out));
    const double expected[] = {0, 0, 8, 1, NAN, 0};
    for (int i = 0; i < 6; i++)
        ck_assert(isnan(expected[i]) ? isnan(heights[i]) : fabs(heights[i] - expected[i]) < 1e-12);
    REFUSED(VXC_ERR_INVALID, "cell is 0", vxc_heights_above_ground(&in, 0, &out));
    OK(vxc_heights_above_ground(&(vxc_tensor){NULL, 0, 3, 3, VXC_F64}, 1,
                                &(vxc_tensor){NULL, 0, 1, 1, VXC_F64}));
}
