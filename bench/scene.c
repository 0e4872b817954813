#include "scene.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "scans/random.h"

/* Leaves room to add any kernel offset in int32. */
#define MAX_CELL 0x1p30

static vxc_status reserve(const scene_spec *spec, int32_t stride, int64_t capacity, bench_scene *out) {
    size_t slots = 2;
    while (slots < 2 * (size_t)capacity) slots *= 2;
    *out = (bench_scene){.spec = spec,
                         .stride = stride,
                         .rows = calloc((size_t)capacity, sizeof *out->rows),
                         .slots = malloc(slots * sizeof *out->slots),
                         .slot_mask = slots - 1};
    if (!out->rows || !out->slots) return no_host_memory("the voxels");
    memset(out->slots, 0xff, slots * sizeof *out->slots);
    return VXC_OK;
}

/* The slot that holds `cell`, or else the free one where it belongs. */
static int32_t *slot_of(const bench_scene *scene, voxel cell) {
    uint64_t words[2];
    memcpy(words, &cell, sizeof words);
    for (uint64_t i = random_at(random_at(0, words[0]), words[1]);; i++) {
        int32_t *slot = &scene->slots[i & scene->slot_mask];
        if (*slot < 0 || memcmp(&scene->rows[*slot], &cell, sizeof cell) == 0) return slot;
    }
}

static void add_cell(bench_scene *scene, voxel cell) {
    int32_t *slot = slot_of(scene, cell);
    if (*slot >= 0) return;
    *slot = (int32_t)scene->count;
    scene->rows[scene->count++] = cell;
}

vxc_status scene_create(const bench_cloud *cloud, bench_scene *out) {
    TRY(reserve(cloud->spec, 1, cloud->count, out));
    for (const cloud_point *p = cloud->points; p < cloud->points + cloud->count; p++) {
        voxel cell = {{p->item}};
        for (int axis = 0; axis < 3; axis++) {
            double at = floor(p->at[axis] / cloud->spec->voxel_size);
            if (fabs(at) > MAX_CELL)
                return vxc_fail(VXC_ERR_RANGE, "a point is over 2^30 voxels from the origin");
            cell.at[1 + axis] = (int32_t)at;
        }
        add_cell(out, cell);
    }
    return VXC_OK;
}

vxc_status scene_coarsen(const bench_scene *fine, int32_t factor, bench_scene *out) {
    int32_t stride = fine->stride * factor;
    TRY(reserve(fine->spec, stride, fine->count, out));
    for (int64_t row = 0; row < fine->count; row++) {
        voxel cell = fine->rows[row];
        for (int axis = 1; axis <= 3; axis++) cell.at[axis] -= (cell.at[axis] % stride + stride) % stride;
        add_cell(out, cell);
    }
    return VXC_OK;
}

void scene_free(bench_scene *scene) {
    free(scene->rows);
    free(scene->slots);
    *scene = (bench_scene){0};
}

vxc_status scene_write(const bench_scene *scene, const char *path) {
    FILE *file = fopen(path, "wb");
    if (!file) return vxc_fail(VXC_ERR_IO, "cannot create %s: %s", path, strerror(errno));
    size_t written = fwrite(scene->rows, sizeof *scene->rows, (size_t)scene->count, file);
    if (fclose(file) == 0 && written == (size_t)scene->count) return VXC_OK;
    return vxc_fail(VXC_ERR_IO, "cannot write %s: %s", path, strerror(errno));
}

/* From an output's cell to its input's with a `direction` of 1, and back with -1. */
static voxel moved(scene_window window, voxel cell, int64_t offset, int direction) {
    int32_t step = window.in->stride > window.out->stride ? -window.out->stride : window.in->stride;
    int first = window.kernel % 2 ? -(window.kernel / 2) : 0;
    for (int axis = 1; axis <= 3; axis++, offset /= window.kernel)
        cell.at[axis] += direction * step * (first + (int)(offset % window.kernel));
    return cell;
}

int32_t window_source(scene_window window, int64_t out_row, int64_t offset) {
    return *slot_of(window.in, moved(window, window.out->rows[out_row], offset, 1));
}

int32_t window_reader(scene_window window, int64_t in_row, int64_t offset) {
    return *slot_of(window.out, moved(window, window.in->rows[in_row], offset, -1));
}
