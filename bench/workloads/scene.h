/* A batch of voxels on the host. It is made and searched without the library, whose results it checks. */
#ifndef VXC_BENCH_WORKLOADS_SCENE_H
#define VXC_BENCH_WORKLOADS_SCENE_H

#include "bench/workloads/cloud.h"

typedef struct voxel {
    int32_t at[1 + VXC_MAX_DIMS]; /* batch, x, y, z and any further axes; then 0 */
} voxel;

typedef struct bench_scene {
    const scene_spec *spec;
    int axes;
    int32_t stride; /* the tensor stride */
    int64_t count;  /* at least 1 */
    voxel *rows;    /* in order of first occurrence */
    int32_t *slots; /* a hash table of rows, with -1 for none */
    uint64_t slot_mask;
} bench_scene;

/* Free *out after a failure of these two as well. */
vxc_status scene_create(const bench_cloud *cloud, bench_scene *out);
vxc_status scene_coarsen(const bench_scene *fine, int32_t factor, bench_scene *out);
void scene_free(bench_scene *scene);

/* Replaces a scene of 3 axes. With 4 it becomes a sequence of three frames, each a voxel further along x.
 * With 6 each voxel gets a match, as in registration: half of them their own place turned by 30 degrees, and
 * the rest that of a random voxel. */
vxc_status scene_lift(bench_scene *scene, int axes);

/* Writes packed rows of the batch index and the axes. */
vxc_status scene_write(const bench_scene *scene, const char *path);

/* A cube with edge `kernel` between two scenes, transposed if `in` is the coarser. */
typedef struct scene_window {
    const bench_scene *in, *out;
    int kernel;
} scene_window;

static inline int64_t window_volume(scene_window window) {
    int64_t volume = 1;
    for (int axis = 0; axis < window.in->axes; axis++) volume *= window.kernel;
    return volume;
}

/* The input row that an output row reads at offset number `offset`, and the reverse. -1 for none. */
int32_t window_source(scene_window window, int64_t out_row, int64_t offset);
int32_t window_reader(scene_window window, int64_t in_row, int64_t offset);

#endif
