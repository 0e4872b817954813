/* voxconv/runtime/las.h: LAS files read and written in parts. */
#include <math.h>
#include <stdio.h>

#include "failures/sweep.h"
#include "io/las_files.h"
#include "voxconv/runtime/las.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

/* LASzip 3.4.3 never deletes the decoder of the point source: 72 bytes for each reader of formats 6 to 10. */
const char *__lsan_default_suppressions(void) { return "leak:LASreadItemCompressed_POINT14_v3::init"; }
#endif

static void release_las(void *las) { vxc_las_release(las); }
static void release_writer(void *writer) { vxc_las_writer_release(writer); }

static vxc_las *open_las(const char *path) {
    vxc_las *las = NULL;
    do begin_attempt();
    while (!end_attempt(path, vxc_las_open(path, &las))); /* The message starts with the path. */
    defer(release_las, las);
    return las;
}

static vxc_las_writer *start_copy(vxc_las *las, const char *path, int32_t flags) {
    vxc_las_writer *writer = NULL;
    ATTEMPT(vxc_las_writer_create, las, path, flags, &writer);
    defer(release_writer, writer);
    return writer;
}

static const char *copy_of(const char *path, int32_t flags) {
    vxc_las *las = open_las(path);
    const char *copy = scratch_path("copy.las");
    char records[2 * 100];
    vxc_las_writer *writer = start_copy(las, copy, flags);
    OK(vxc_las_read(las, 0, 2, records));
    OK(vxc_las_write(writer, records, 2, (int32_t[]){-1, 17}, (float[]){0.25F, 0.5F}));
    OK(vxc_las_writer_finish(writer));
    return copy;
}

TEST_EACH(a_copy_through_laz_has_the_same_bytes, ON_CPU, 3 * POINT_FORMATS,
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
    vxc_las *las = open_las(path);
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

TEST(a_writer_keeps_its_source_alive, ON_CPU) {
    vxc_las *las = NULL;
    char records[2 * 28];
    const char *copy = scratch_path("copy.las");
    OK(vxc_las_open(save(survey(2, 1, PLAIN, 2)), &las));
    OK(vxc_las_read(las, 0, 2, records));
    vxc_las_writer *writer = start_copy(las, copy, 0);
    vxc_las_release(las);
    OK(vxc_las_write(writer, records, 2, (int32_t[]){-1, -1}, NULL));
    OK(vxc_las_writer_finish(writer));
    assert_survey(read_path(copy, NULL), 1);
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
