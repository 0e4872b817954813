#include "bench/workloads/scene.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "scans/random.h"

/* Leaves room to add any kernel offset in int32. */
#define MAX_CELL 0x1p30

static vxc_status reserve(const scene_spec *spec, int axes, int32_t stride, int64_t capacity,
                          bench_scene *out) {
    size_t slots = 2;
    while (slots < 2 * (size_t)capacity) slots *= 2;
    *out = (bench_scene){.spec = spec,
                         .axes = axes,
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
    uint64_t words[sizeof cell / sizeof(uint64_t)], hash = 0;
    memcpy(words, &cell, sizeof words);
    for (int word = 0; word <= scene->axes / 2; word++) hash = random_at(hash, words[word]);
    for (uint64_t i = hash;; i++) {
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
    TRY(reserve(cloud->spec, 3, 1, cloud->count, out));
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
    TRY(reserve(fine->spec, fine->axes, stride, fine->count, out));
    for (int64_t row = 0; row < fine->count; row++) {
        voxel cell = fine->rows[row];
        for (int axis = 1; axis <= fine->axes; axis++)
            cell.at[axis] -= (cell.at[axis] % stride + stride) % stride;
        add_cell(out, cell);
    }
    return VXC_OK;
}

enum { FRAMES = 3 };

static void add_frames(const bench_scene *flat, bench_scene *out) {
    for (int32_t frame = 0; frame < FRAMES; frame++)
        for (const voxel *v = flat->rows; v < flat->rows + flat->count; v++)
            add_cell(out, (voxel){{v->at[0], v->at[1] + frame, v->at[2], v->at[3], frame}});
}

static void add_matches(const bench_scene *flat, bench_scene *out) {
    const double c = cos(M_PI / 6), s = sin(M_PI / 6);
    for (int64_t row = 0; row < flat->count; row++) {
        uint64_t draw = random_at(0, (uint64_t)row);
        const int32_t *at = flat->rows[row].at;
        const int32_t *to = draw % 2 ? at : flat->rows[draw / 2 % (uint64_t)flat->count].at;
        add_cell(out, (voxel){{at[0], at[1], at[2], at[3], (int32_t)round(c * to[1] - s * to[2]),
                               (int32_t)round(s * to[1] + c * to[2]), to[3]}});
    }
}

vxc_status scene_lift(bench_scene *scene, int axes) {
    bench_scene flat = *scene;
    vxc_status status = reserve(flat.spec, axes, flat.stride, flat.count * (axes == 4 ? FRAMES : 1), scene);
    if (status == VXC_OK) (axes == 4 ? add_frames : add_matches)(&flat, scene);
    scene_free(&flat);
    return status;
}

void scene_free(bench_scene *scene) {
    free(scene->rows);
    free(scene->slots);
    *scene = (bench_scene){0};
}

vxc_status scene_write(const bench_scene *scene, const char *path) {
    FILE *file = fopen(path, "wb");
    if (!file) return vxc_fail(VXC_ERR_IO, "cannot create %s: %s", path, strerror(errno));
    size_t written = 0;
    for (int64_t row = 0; row < scene->count; row++)
        written += fwrite(&scene->rows[row], (size_t)(1 + scene->axes) * sizeof(int32_t), 1, file);
    if (fclose(file) == 0 && written == (size_t)scene->count) return VXC_OK;
    return vxc_fail(VXC_ERR_IO, "cannot write %s: %s", path, strerror(errno));
}

/* From an output's cell to its input's with a `direction` of 1, and back with -1. */
static voxel moved(scene_window window, voxel cell, int64_t offset, int direction) {
    int32_t step = window.in->stride > window.out->stride ? -window.out->stride : window.in->stride;
    int first = window.kernel % 2 ? -(window.kernel / 2) : 0;
    for (int axis = 1; axis <= window.in->axes; axis++, offset /= window.kernel)
        cell.at[axis] += direction * step * (first + (int)(offset % window.kernel));
    return cell;
}

int32_t window_source(scene_window window, int64_t out_row, int64_t offset) {
    return *slot_of(window.in, moved(window, window.out->rows[out_row], offset, 1));
}

int32_t window_reader(scene_window window, int64_t in_row, int64_t offset) {
    return *slot_of(window.out, moved(window, window.in->rows[in_row], offset, -1));
}
