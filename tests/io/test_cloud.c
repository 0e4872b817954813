/* What all formats share, and raw files. */
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "io/cloud_files.h"

/* Points on a spiral on the ground, then values in [0, 1]. */
static draft *scan(const char *name, const char *type, int points, int columns) {
    draft *file = new_draft(name);
    for (int i = 0; i < points; i++) {
        double xyz[] = {(10 + 0.1 * i) * cos(i), (10 + 0.1 * i) * sin(i), -1.7};
        for (int c = 0; c < columns; c++) put(file, type, c < 3 ? xyz[c] : (i * c % 17) / 16.0);
    }
    return file;
}

TEST(raw_layout_goes_by_name, ON_CPU) {
    vxc_cloud *cloud = read_draft(scan("000.BIN", "f4", 600, 4));
    ck_assert_int_eq(vxc_cloud_get_format(cloud), VXC_CLOUD_RAW);
    assert_fields(cloud, "x y z intensity");
    vxc_tensor xyz = vxc_cloud_positions(cloud);
    ck_assert(xyz.rows == 600 && xyz.channels == 3 && xyz.stride == 3 && xyz.dtype == VXC_F64);
    for (int i = 0; i < 600; i++)
        ck_assert(((double *)xyz.data)[3 * i + 2] == -1.7F &&
                  value_of(cloud, "intensity", i) == (i * 3 % 17) / 16.0);

    cloud = read_draft(scan("top.pcd.bin", "f4", 2, 5));
    assert_fields(cloud, "x y z intensity ring");
    ASSERT_FIELD(cloud, "ring", 0, 0.25);

    cloud = read_draft(new_draft("empty.bin"));
    vxc_tensor intensity;
    OK(vxc_cloud_field(cloud, "intensity", &intensity));
    ck_assert(vxc_cloud_positions(cloud).rows == 0 && intensity.rows == 0 && intensity.channels == 1);
}

TEST(raw_layout_can_be_stated, ON_CPU) {
    const char *path = save(scan("scan.dat", "f8", 2, 5));
    vxc_cloud *cloud = read_path(path, CLOUD_OPTIONS(.raw_type = VXC_F64, .columns = "z, _,Y,time,x"));
    assert_fields(cloud, "x y z time");
    ASSERT_FIELD(cloud, "x", 0, 0.25);
    ASSERT_FIELD(cloud, "y", -1.7, -1.7);
    cloud =
        read_path(save(scan("scan.bin", "i4", 2, 3)), CLOUD_OPTIONS(.raw_type = VXC_I32, .raw_columns = 3));
    ASSERT_FIELD(cloud, "z", -1, -1);
    assert_unreadable(path, NULL, VXC_ERR_FORMAT, "state the columns");
    assert_unreadable(path, CLOUD_OPTIONS(.columns = "x,y,_,i"), VXC_ERR_FORMAT, "no column is named z");
    assert_unreadable(path, CLOUD_OPTIONS(.raw_columns = 5, .max_points = 3), VXC_ERR_RANGE, "4 points");
}

TEST(raw_data_of_another_layout_is_read_by_its_values, ON_CPU) {
    for (int columns = 3; columns <= 7; columns++)
        for (int way = 0; way < 3; way++) {
            note(NOTE_CASE, "%d columns, way %d", columns, way);
            vxc_cloud *cloud =
                read_draft(scan(way == 1 ? "a.pcd.bin" : "a.bin", way == 2 ? "f8" : "f4", 600, columns));
            ck_assert(vxc_cloud_positions(cloud).rows == 600 && vxc_cloud_field_count(cloud) == columns);
            ck_assert_ptr_nonnull(strstr(vxc_cloud_assumption(cloud), way == 2 ? "float64" : "float32"));
            ck_assert_int_eq(vxc_cloud_position_type(cloud), way == 2 ? VXC_F64 : VXC_F32);
        }
}

TEST(raw_data_in_doubt_or_cut_short_is_refused, ON_CPU) {
    assert_unreadable(save(scan("a.bin", "f8", 600, 4)), CLOUD_OPTIONS(.raw_columns = 4), VXC_ERR_FORMAT,
                      "--raw-type");
    assert_unreadable(save(scan("a.bin", "f4", 600, 8)), NULL, VXC_ERR_FORMAT, "--columns 4 or --columns 8");
    draft *cut = scan("a.bin", "f4", 600, 4);
    cut->size -= 12; /* which leaves whole rows of 3 */
    assert_unreadable(save(cut), NULL, VXC_ERR_FORMAT, "truncated");
    assert_unreadable(save(scan("a.bin", "i4", 600, 4)), NULL, VXC_ERR_FORMAT, "state the type");
    draft *file = new_draft("a.bin");
    put_text(file, "1.5 2.5 3.5 0.5\n4.5 5.5 6.5 0.5\n");
    assert_unreadable(save(file), NULL, VXC_ERR_FORMAT, "text");
    file = scan("a.bin", "f4", 2, 4);
    while (--file->size > 0)
        if (file->size != 16) assert_unreadable(save(file), NULL, VXC_ERR_FORMAT, "truncated");
}

TEST(a_regular_grid_passes_for_kitti, ON_CPU) {
    for (int side = 2; side <= 12; side++) {
        draft *file = new_draft("grid.bin");
        for (int i = 0; i < side * side * side; i++) {
            int row[] = {i / side / side, i / side % side, i % side, 1};
            for (int c = 0; c < 4; c++) put(file, "f4", 0.5 * row[c]);
        }
        ck_assert_int_eq(vxc_cloud_positions(read_draft(file)).rows, side * side * side);
    }
}

static const struct {
    const char *name, *columns;
    int count;
    double values[6];
    const char *fields;
} rows[] = {{"five", NULL, 2, {0.5, 3}, "intensity column4"},
            {"bytes", NULL, 3, {255, 0, 7}, "red green blue"},
            {"fractions", NULL, 3, {0.5, 0.25, 1}, "red green blue"},
            {"averaged_bytes", NULL, 3, {100.5, 90, 80}, "red green blue"},
            {"normals", NULL, 3, {0.6, 0, 0.8}, "column3 column4 column5"},
            {"lidar_extras", NULL, 3, {0.3, 31, 0.05}, "column3 column4 column5"},
            {"intensity_first", NULL, 4, {-900, 1, 2, 3}, "intensity red green blue"},
            {"label_last", NULL, 4, {9, 1, 2, -1}, "red green blue column6"},
            {"label_or_intensity", NULL, 4, {9, 1, 2, 3}, "column3 column4 column5 column6"},
            {"aliases", "Easting,Northing,Elevation,remission,R,G,B", 4, {0}, "intensity red green blue"},
            {"best_alias", "x,y,z,reflectivity,Intensity,r", 3, {0}, "reflectivity intensity r"},
            {"repeats", "x,y,z,a,a,x,", 4, {0}, "a a_4 x_5 column6"},
            {"unprintable", "x,y,z,a\x1b\x7f\xe9,\xed\xa0\x80", 2, {0}, "a??? ???"}};

TEST_TABLE(names, ON_CPU, rows) {
    draft *file = scan("row.bin", "f4", 1, 3);
    for (int i = 0; i < rows[item].count; i++) put(file, "f4", rows[item].values[i]);
    vxc_cloud *cloud = read_path(
        save(file), CLOUD_OPTIONS(.raw_columns = 3 + rows[item].count, .columns = rows[item].columns));
    assert_fields(cloud, text("x y z %s", rows[item].fields));
}

static const struct {
    const char *name, *start;
} foreign[] = {{"gzip", "\x1f\x8b\x08"},
               {"zip", "PK\x03\x04"},
               {"xz", "\xfd\x37zXZ"},
               {"E57", "ASTM-E57"},
               {"Arrow", "ARROW1"},
               {"ROS", "#ROSBAG V2.0"},
               {"LFS", "version https://git-lfs"}};

TEST_TABLE(other_kinds_of_file_are_named, ON_CPU, foreign) {
    draft *file = new_draft("cloud.bin");
    put_text(file, "%s", foreign[item].start);
    file->size = 32;
    assert_unreadable(save(file), NULL, VXC_ERR_UNSUPPORTED, foreign[item].name);
    ck_assert_int_eq(vxc_cloud_positions(read_path(save(file), CLOUD_OPTIONS(.format = VXC_CLOUD_RAW))).rows,
                     2);
}

TEST(archives_of_clouds_are_named_by_their_suffix, ON_CPU) {
    draft *file = new_draft("cloud.npz");
    put_text(file, "PK\x03\x04");
    assert_unreadable(save(file), NULL, VXC_ERR_UNSUPPORTED, "np.column_stack");
    file->name = "cloud.sog";
    assert_unreadable(save(file), NULL, VXC_ERR_UNSUPPORTED, "Gaussian splats");
}

TEST(only_regular_files_are_read, ON_CPU) {
    const char *folder = scratch_path("frames.bin"), *pipe = scratch_path("live.bin");
    assert_unreadable(folder, NULL, VXC_ERR_IO, "cannot open");
    ck_assert(mkdir(folder, 0700) == 0 && mkfifo(pipe, 0600) == 0);
    assert_unreadable(folder, NULL, VXC_ERR_IO, "directory");
    assert_unreadable(pipe, NULL, VXC_ERR_IO, "pipe");
}

TEST(contents_outrank_the_name, ON_CPU) {
    draft *file = new_draft("cloud.bin");
    put_text(file, "# .PCD\nFIELDS x y z\nPOINTS 1\nDATA ascii\n1 2 3\n");
    ck_assert_int_eq(vxc_cloud_get_format(read_draft(file)), VXC_CLOUD_PCD);
    assert_unreadable(save(file), CLOUD_OPTIONS(.format = VXC_CLOUD_NPY), VXC_ERR_FORMAT, "not an .npy file");
}

TEST(bad_arguments, ON_CPU) {
    const char *path = save(scan("a.bin", "f4", 1, 4));
    vxc_cloud *cloud = NULL;
    REFUSED(VXC_ERR_INVALID, "path", vxc_cloud_read(NULL, NULL, &cloud));
    REFUSED(VXC_ERR_INVALID, "out", vxc_cloud_read(path, NULL, NULL));
    REFUSED(VXC_ERR_INVALID, "struct_size", vxc_cloud_read(path, &(vxc_cloud_options){0}, &cloud));
    REFUSED(VXC_ERR_INVALID, "format", vxc_cloud_read(path, CLOUD_OPTIONS(.format = 7), &cloud));
    REFUSED(VXC_ERR_INVALID, "raw_type", vxc_cloud_read(path, CLOUD_OPTIONS(.raw_type = VXC_F16), &cloud));
    REFUSED(VXC_ERR_INVALID, "raw_columns", vxc_cloud_read(path, CLOUD_OPTIONS(.raw_columns = 2), &cloud));
    REFUSED(VXC_ERR_INVALID, "commas", vxc_cloud_read(path, CLOUD_OPTIONS(.columns = "x y z"), &cloud));
    REFUSED(VXC_ERR_INVALID, "names 3",
            vxc_cloud_read(path, CLOUD_OPTIONS(.raw_columns = 4, .columns = "x,y,z"), &cloud));
    REFUSED(VXC_ERR_INVALID, "max_points", vxc_cloud_read(path, CLOUD_OPTIONS(.max_points = -1), &cloud));

    cloud = read_path(path, NULL);
    REFUSED(VXC_ERR_INVALID, "x, y, z, intensity", vxc_cloud_field(cloud, "red", &(vxc_tensor){0}));
    ck_assert(!vxc_cloud_field_name(cloud, 4) && !vxc_cloud_field_name(cloud, -1));
}
