#include "street_model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "networks/networks.h"
#include "scans/scan.h"

void must(vxc_status status) {
    if (status == VXC_OK) return;
    fprintf(stderr, "error: %s\n", vxc_last_error());
    exit(1);
}

void confirm(bool holds, const char *what) {
    if (!holds) must(vxc_fail(VXC_ERR_INVALID, "it is not true that %s", what));
}

vxc_model *seeded_model(double voxel_size) {
    const vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(voxel_size);
    const network_shape shape = {8, SCAN_CLASSES, {1, 1, 1, 1, 1, 1, 1, 1}, {8, 16, 16, 32, 32, 16, 8, 8}};
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    input.grid = &grid;
    input.feature_count = 2;
    input.features = (const char *const[]){"one", "z"};
    uint64_t seed = 1;
    vxc_model *model = NULL;
    must(build_minkunet(&input, &shape, seeded_weights(&seed), &model));
    return model;
}

vxc_model *model_from_arguments(int argc, char **argv) {
    if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
        fprintf(stderr, "usage: %s [MODEL]\n", argv[0]);
        exit(2);
    }
    if (argc < 2) return seeded_model(0.2);
    vxc_model *model = NULL;
    must(vxc_model_load(argv[1], &model));
    return model;
}

/* SCAN_COLUMNS stands for the constant. */
static int column_of(const char *feature) {
    static const char *const names[SCAN_COLUMNS + 1] = {"x", "y", "z", "intensity", "one"};
    for (int column = 0; column <= SCAN_COLUMNS; column++)
        if (strcmp(names[column], feature) == 0) return column;
    must(vxc_fail(VXC_ERR_INVALID, "the model needs '%s', which a lidar scan lacks", feature));
    return SCAN_COLUMNS;
}

vxc_tensor simulate_frame(const vxc_model *model, uint64_t seed) {
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    lidar_scan scan;
    must(vxc_model_get_input(model, &input));
    must(scan_simulate(seed, &scan));
    int64_t width = 3 + input.feature_count;
    float *rows = calloc((size_t)scan.count, (size_t)width * sizeof *rows);
    if (!rows) exit(1);
    for (int64_t c = 0; c < width; c++) {
        int column = c < 3 ? (int)c : column_of(input.features[c - 3]);
        double scale = c >= 3 && input.feature_scales ? input.feature_scales[c - 3] : 1;
        for (int64_t i = 0; i < scan.count; i++)
            rows[i * width + c] =
                (float)(scale * (column < SCAN_COLUMNS ? scan.points[i * SCAN_COLUMNS + column] : 1));
    }
    vxc_tensor frame = vxc_tensor_view(rows, scan.count, width, VXC_F32);
    scan_free(&scan);
    return frame;
}
