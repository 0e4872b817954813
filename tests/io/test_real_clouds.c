/* Files that other programs wrote, against what other readers found in them. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/cloud_files.h"
#include "support/recorded.h"

static void close_stream(void *stream) { (void)fclose(stream); }

/* Packs the finite points, and returns their count. */
static int64_t finite_points(const vxc_cloud *cloud, double (**out)[3]) {
    vxc_tensor xyz = vxc_cloud_positions(cloud);
    *out = scratch((size_t)xyz.rows * sizeof **out);
    int64_t count = 0;
    for (const double *point = xyz.data; point < (double *)xyz.data + 3 * xyz.rows; point += 3)
        if (isfinite(point[0] + point[1] + point[2])) memcpy((*out)[count++], point, sizeof **out);
    return count;
}

/* Sides 0 to 2 are the least x, y and z, and 3 to 5 the greatest. */
static double bound_of(double (*points)[3], int64_t count, int side) {
    double bound = NAN;
    for (int64_t i = 0; i < count; i++) bound = (side < 3 ? fmin : fmax)(bound, points[i][side % 3]);
    return bound;
}

TEST(formats_match_other_readers, ON_CPU) {
    FILE *table = fopen(test_data("data/formats/expected.tsv"), "r");
    ck_assert_ptr_nonnull(table);
    defer(close_stream, table);
    char line[1024];
    ck_assert_ptr_nonnull(fgets(line, sizeof line, table));
    int files = 0;
    for (; fgets(line, sizeof line, table); files++) {
        char *rest = line, *name = strsep(&rest, "\t");
        note(NOTE_CASE, "%s", name);
        vxc_cloud *cloud = read_path(test_data(text("data/formats/%s", name)), NULL);
        double(*points)[3] = NULL;
        int64_t finite = finite_points(cloud, &points);
        ck_assert_int_eq(vxc_cloud_positions(cloud).rows, strtol(rest, &rest, 10));
        ck_assert_int_eq(finite, strtol(rest, &rest, 10));
        for (int side = 0; side < 6; side++) {
            double expected = strtod(rest, &rest), bound = bound_of(points, finite, side);
            ck_assert_msg(fabs(bound - expected) <= 1e-12 * fabs(expected), "bound %d is %.15g, not %.15g",
                          side, bound, expected);
        }
    }
    ck_assert_int_gt(files, 0);
}

static const struct {
    const char *name;
    int64_t points;
    double voxel_size;
    int64_t voxels;
    const char *field;
} scenes[] = {{"semantickitti_000000.bin", 123389, 0.05, 94444, "intensity"},
              {"kitti_000000.bin", 124668, 0.05, 91767, "intensity"},
              {"nuscenes_lidar_top.pcd.bin", 34688, 0.05, 23112, "ring"},
              {"scannet_scene0451_01.npy", 107046, 0.02, 104170, "blue"},
              {"pcl_office1.pcd", 307200, 0.02, 67104, "blue"},
              {"sunrgbd_000017.bin", 50000, 0.02, 29686, "blue"},
              {"bun_zipper.ply", 35947, 0.002, 15805, "intensity"},
              {"aerial_hexbin_crop.las", 38367, 1, 28293, "gps_time"}};

/* The bounds are from other readers, to six decimals. */
static const struct {
    const char *name;
    int64_t finite;
    double bounds[6];
    const char *field;
    double first;
} others[] = {
    {"ouster_frame.csv", 1024, {-193.4115, -2.5778, -3.4631, 0, 9.5606, 11.4387}, "intensity", 0},
    {"obj_meshlab.obj", 4, {37.934464, 8.421069, 1.344739, 44.082806, 19.293715, 3.516231}, "x", 38.638046},
    {"obj_meshlab_normals.obj",
     4,
     {37.934464, 8.421069, 1.344739, 44.082806, 19.293715, 3.516231},
     "x",
     38.638046},
    {"text_rgba.xyz",
     101,
     {665171.37498, 5648298.096676, 228.049194, 665187.870931, 5648381.899135, 245.90329},
     "red",
     117},
    {"ptx_transform.ptx",
     4,
     {-3.034407, -3.173781, -1.825115, -3.03436, -3.16853, -1.822068},
     "intensity",
     0.5},
    {"ply_bool.ply", 6, {0, 0, 0, 1, 1, 1}, "is_green", 0},
    {"off_ball.off", 1900, {-10.9128, -6.91992, -6.92778, 2.9146, 6.92261, 6.92651}, "x", -0.25829},
    {"waymo_six_columns.bin",
     800,
     {-58.211426, -0.06543, 2.411812, 7.733765, 17.661133, 4.357651},
     "intensity",
     0.1904296875}};

TEST_TABLE(file_of_another_program, ON_CPU, others) {
    vxc_cloud *cloud = read_path(test_data(text("data/failing/%s", others[item].name)), NULL);
    double(*points)[3] = NULL;
    ck_assert_int_eq(finite_points(cloud, &points), others[item].finite);
    for (int side = 0; side < 6; side++)
        ck_assert_double_eq_tol(bound_of(points, others[item].finite, side), others[item].bounds[side], 1e-6);
    ck_assert_double_eq(value_of(cloud, others[item].field, 0), others[item].first);
}

static int compare_cells(const void *a, const void *b) { return memcmp(a, b, 3 * sizeof(int64_t)); }

TEST_TABLE(scene, ON_CPU, scenes) {
    const char *path = test_data(text("data/scenes/%s", scenes[item].name));
    vxc_cloud *cloud = read_path(path, NULL);
    ck_assert(!vxc_cloud_in_degrees(cloud));
    ck_assert_int_eq(vxc_cloud_positions(cloud).rows, scenes[item].points);
    ck_assert(value_of(cloud, scenes[item].field, 0) >= 0);

    double(*points)[3] = NULL;
    int64_t finite = finite_points(cloud, &points), voxels = 1;
    int64_t(*cells)[3] = scratch((size_t)finite * sizeof *cells);
    for (int64_t i = 0; i < 3 * finite; i++)
        cells[i / 3][i % 3] = (int64_t)floor(points[i / 3][i % 3] / scenes[item].voxel_size);
    qsort(cells, (size_t)finite, sizeof *cells, compare_cells);
    for (int64_t i = 1; i < finite; i++) voxels += compare_cells(cells[i - 1], cells[i]) != 0;
    ck_assert_int_eq(voxels, scenes[item].voxels);
}
