/* A batch of voxels on the host. It is made and searched without the library, whose results it checks. */
#ifndef BENCH_SCENE_H
#define BENCH_SCENE_H

#include "common.h"
#include "scans/scan.h"

typedef struct voxel {
    int32_t at[4]; /* batch, x, y, z */
} voxel;

typedef struct indexed_voxel {
    voxel cell;
    int32_t row;
} indexed_voxel;

typedef struct bench_scene {
    const char *name; /* borrowed */
    int32_t batch_size;
    int64_t count;         /* at least 1 */
    voxel *rows;           /* in order of their first point */
    indexed_voxel *sorted; /* by cell */
} bench_scene;

/* Item i is the scan turned about z by i * 360 / batch_size degrees. Free *out after a failure too. */
vxc_status scene_create(const char *name, const lidar_scan *scan, double voxel_size, int32_t batch_size,
                        bench_scene *out);
void scene_free(bench_scene *scene);

/* The row that `row` reads at offset number `offset` of a cube with edge `kernel`, or -1. With a
 * `direction` of -1 rather than 1, the row that reads `row`. */
int32_t scene_neighbor(const bench_scene *scene, int64_t row, int kernel, int64_t offset, int direction);

#endif
