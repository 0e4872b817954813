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
            double expected = strtod(rest, &rest), bound = NAN;
            for (int64_t i = 0; i < finite; i++) bound = (side < 3 ? fmin : fmax)(bound, points[i][side % 3]);
            ck_assert_msg(fabs(bound - expected) <= 1e-12 * fabs(expected), "bound %d is %.15g, not %.15g",
                          side, bound, expected);
        }
    }
    ck_assert_int_gt(files, 0);
}

static const struct {
    const char *name;
    int64_t raw_columns, points;
    double voxel_size;
    int64_t voxels;
    const char *field;
} scenes[] = {{"semantickitti_000000.bin", 0, 123389, 0.05, 94444, "intensity"},
              {"kitti_000000.bin", 0, 124668, 0.05, 91767, "intensity"},
              {"nuscenes_lidar_top.pcd.bin", 0, 34688, 0.05, 23112, "ring"},
              {"scannet_scene0451_01.npy", 0, 107046, 0.02, 104170, "blue"},
              {"pcl_office1.pcd", 0, 307200, 0.02, 67104, "blue"},
              {"sunrgbd_000017.bin", 6, 50000, 0.02, 29686, "blue"},
              {"bun_zipper.ply", 0, 35947, 0.002, 15805, "intensity"},
              {"aerial_hexbin_crop.las", 0, 38367, 1, 28293, "gps_time"}};

static int compare_cells(const void *a, const void *b) { return memcmp(a, b, 3 * sizeof(int64_t)); }

TEST_TABLE(scene, ON_CPU, scenes) {
    const char *path = test_data(text("data/scenes/%s", scenes[item].name));
    if (scenes[item].raw_columns) assert_unreadable(path, NULL, VXC_ERR_FORMAT, "rows of 6 columns");
    vxc_cloud *cloud = read_path(path, CLOUD_OPTIONS(.raw_columns = scenes[item].raw_columns));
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
