#include "scene.h"

#include <stdlib.h>

/* Leaves room to add any kernel offset in int32. */
#define MAX_CELL 0x1p30

static int compare_cells(const void *a, const void *b) {
    const int32_t *x = ((const indexed_voxel *)a)->cell.at, *y = ((const indexed_voxel *)b)->cell.at;
    for (int i = 0; i < 4; i++)
        if (x[i] != y[i]) return x[i] < y[i] ? -1 : 1;
    return 0;
}

static int compare_rows(const void *a, const void *b) {
    int32_t x = ((const indexed_voxel *)a)->row, y = ((const indexed_voxel *)b)->row;
    return (x > y) - (x < y);
}

static int compare_cells_then_rows(const void *a, const void *b) {
    int order = compare_cells(a, b);
    return order ? order : compare_rows(a, b);
}

/* Appends the cell of each finite point to scene->sorted. */
static vxc_status add_item(const lidar_scan *scan, double voxel_size, int32_t item, bench_scene *scene) {
    double angle = 2 * M_PI * item / scene->batch_size, c = cos(angle), s = sin(angle);
    for (int64_t i = 0; i < scan->count; i++) {
        const float *p = scan->points + i * SCAN_COLUMNS;
        if (!isfinite(p[0]) || !isfinite(p[1]) || !isfinite(p[2])) continue;
        double turned[3] = {c * p[0] - s * p[1], s * p[0] + c * p[1], p[2]};
        indexed_voxel entry = {{{item}}, (int32_t)scene->count};
        for (int axis = 0; axis < 3; axis++) {
            double cell = floor(turned[axis] / voxel_size);
            if (fabs(cell) > MAX_CELL)
                return vxc_fail(VXC_ERR_RANGE, "point %lld is over 2^30 voxels from the origin",
                                (long long)i);
            entry.cell.at[1 + axis] = (int32_t)cell;
        }
        scene->sorted[scene->count++] = entry;
    }
    return VXC_OK;
}

/* Keeps the first point of each cell, and numbers the cells in the order of those points. */
static void merge_points(bench_scene *scene) {
    indexed_voxel *entries = scene->sorted;
    qsort(entries, (size_t)scene->count, sizeof *entries, compare_cells_then_rows);
    int64_t kept = 1;
    for (int64_t i = 1; i < scene->count; i++)
        if (compare_cells(&entries[i], &entries[kept - 1]) != 0) entries[kept++] = entries[i];
    scene->count = kept;

    qsort(entries, (size_t)kept, sizeof *entries, compare_rows);
    for (int32_t row = 0; row < kept; row++) {
        entries[row].row = row;
        scene->rows[row] = entries[row].cell;
    }
    qsort(entries, (size_t)kept, sizeof *entries, compare_cells);
}

vxc_status scene_create(const char *name, const lidar_scan *scan, double voxel_size, int32_t batch_size,
                        bench_scene *out) {
    *out = (bench_scene){.name = name, .batch_size = batch_size};
    if (scan->count > VXC_MAX_ROWS / batch_size)
        return vxc_fail(VXC_ERR_RANGE, "the batch has more than %d points", VXC_MAX_ROWS);
    size_t points = (size_t)(scan->count * batch_size);
    out->rows = malloc(points * sizeof *out->rows);
    out->sorted = malloc(points * sizeof *out->sorted);
    if (!out->rows || !out->sorted) return no_host_memory("the voxels");

    for (int32_t item = 0; item < batch_size; item++) TRY(add_item(scan, voxel_size, item, out));
    if (out->count == 0) return vxc_fail(VXC_ERR_FORMAT, "no point has a finite position");
    merge_points(out);
    return VXC_OK;
}

void scene_free(bench_scene *scene) {
    free(scene->rows);
    free(scene->sorted);
    *scene = (bench_scene){0};
}

int32_t scene_neighbor(const bench_scene *scene, int64_t row, int kernel, int64_t offset, int direction) {
    indexed_voxel wanted = {scene->rows[row], 0};
    int first = kernel % 2 ? -(kernel / 2) : 0;
    for (int axis = 0; axis < 3; axis++, offset /= kernel)
        wanted.cell.at[1 + axis] += direction * (first + (int)(offset % kernel));
    const indexed_voxel *found =
        bsearch(&wanted, scene->sorted, (size_t)scene->count, sizeof wanted, compare_cells);
    return found ? found->row : -1;
}
