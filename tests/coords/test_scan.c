/* A real lidar scan. Both backends must equal the oracle row for row, and so each other. */
#include <stdio.h>

#include "support/layers.h"
#include "support/recorded.h"

/* x, y, z and reflectance. */
static matrix read_kitti(const char *path) {
    enum { MAX_POINTS = 200000 };
    float *values = scratch(MAX_POINTS * 4 * sizeof *values);
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file, "cannot open %s", path);
    matrix points = zeros((int64_t)fread(values, 4 * sizeof *values, MAX_POINTS, file), 4);
    (void)fclose(file);
    for (int64_t i = 0; i < points.rows * 4; i++) points.values[i] = values[i];
    return points;
}

TEST(kitti_at_5_cm, ON_BOTH) {
    matrix points = read_kitti(test_data("data/scenes/kitti_000000.bin"));
    twin_voxels voxels = make_voxels(make_manager(3), points, VXC_F32, NULL, GRID(0.05), NULL);
    twin_map map = make_map(voxels.set, CUBE(3, 1), TO_STRIDED, NULL);
    int64_t pairs = 0;
    OK(vxc_kmap_count(map.handle, &pairs));
    ck_assert_int_eq(tensor_rows(voxels.set), 91767);
    ck_assert_int_eq(pairs, 346221);
    assert_voxels(voxels);
    assert_map(map);

    fx.variant.dtype = VXC_F16;
    check_layer(map, (layer_spec){.cin = 32, .cout = 32, .sample = 7});
    assert_map(make_map(voxels.set, CUBE(2, 2), TO_STRIDED, NULL));
}
