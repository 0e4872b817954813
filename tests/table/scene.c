#include "table/scene.h"

/* Every voxel gets a point, and half of the rest crowd into the first, which makes a long segment. */
static void place_points(scene *s, matrix rows) {
    matrix points = random_matrix(s->spec.points, 3), batch = zeros(points.rows, 1);
    for (int64_t p = 0; rows.rows > 0 && p < points.rows; p++) {
        const double *voxel = row_of(rows, p < rows.rows ? p : p % 2 * random_int(0, rows.rows - 1));
        batch.values[p] = voxel[0];
        for (int axis = 0; axis < 3; axis++)
            row_of(points, p)[axis] = voxel[1 + axis] + 0.5 + 0.49 * row_of(points, p)[axis];
    }
    s->points = input(points, VXC_F32);
    s->batch = input(batch, VXC_I32);
}

const scene *make_scene(scene_spec spec) {
    seed_random(1);
    scene *s = scratch(sizeof *s);
    *s = (scene){spec, 2, VXC_COORDS_OPTIONS_INIT, VXC_VOXEL_GRID_INIT(1), NULL, NULL, NULL, NULL};
    s->options.batch_size = 2 + spec.gap;
    if (spec.cropped) s->grid.lower[2] = 1e6;

    matrix rows = random_set(3, spec.voxels, 2, STRIDE(1)).rows;
    matrix lengths = zeros(s->options.batch_size, 1);
    double lowest = 0;
    for (int64_t i = 0; i < rows.rows * rows.cols; i++) lowest = fmin(lowest, rows.values[i]);
    for (int64_t r = 0; r < rows.rows; r++) {
        double *row = row_of(rows, r);
        row[0] += spec.gap && row[0] >= GAP_ITEM;
        lengths.values[(int)row[0]]++;
        for (int axis = 1; axis <= 3; axis++) {
            row[axis] -= lowest;
            if (row[axis] >= s->side) s->side = (int32_t)row[axis] + 1;
        }
    }
    s->rows = input(rows, VXC_I32);
    s->lengths = input(lengths, VXC_I32);
    place_points(s, rows);
    return s;
}
