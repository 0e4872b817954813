/* One pass of a small training step over a cloud, part by part, with fetched counts. The tests use it too.
 */
#ifndef VXC_BENCH_WORKLOADS_PASS_H
#define VXC_BENCH_WORKLOADS_PASS_H

#include "bench/harness/common.h"

typedef enum pass_part {
    PASS_VOXELIZE, /* at voxel size 1 */
    PASS_REDUCE,   /* the mean of each voxel's points */
    PASS_MAP,      /* 3x3x3 */
    PASS_FORWARD,
    PASS_BACKWARD, /* all three gradients, with the output as its own */
    PASS_DOWN,     /* the set at stride 2, its 2x2x2 map and the layer */
    PASS_UP,       /* the transposed map and the layer */
    PASS_POOL,     /* the mean of all rows */
    PASS_PARTS
} pass_part;

extern const char *const pass_part_names[PASS_PARTS];

typedef enum pass_result {
    PASS_MEANS,
    PASS_CONVOLVED,
    PASS_GRAD_IN,
    PASS_GRAD_WEIGHTS,
    PASS_GRAD_BIAS,
    PASS_COARSE,
    PASS_RESTORED,
    PASS_POOLED,
    PASS_RESULTS
} pass_result;

/* All on the context's device. */
typedef struct pass_input {
    vxc_tensor points;   /* [N, 3 or more] */
    vxc_tensor features; /* [N, C] */
    vxc_tensor weights;  /* [27 * C, C]; the 2x2x2 layers use the first rows */
    vxc_conv_options options;
} pass_input;

/* The caller sets the first three members, and the rest to zero. */
typedef struct pass {
    vxc_context *ctx;
    vxc_manager *manager;
    pass_input in;

    int64_t voxel_count, cell_count;
    vxc_coords *voxels, *cells;
    vxc_rowmap *by_voxel, *by_item;
    vxc_kmap *cube, *down, *up;
    vxc_tensor results[PASS_RESULTS];
} pass;

/* Each part needs those before it. */
vxc_status pass_run_part(pass *p, pass_part part);
vxc_status pass_run(pass *p);

/* Releases what the parts made, after a failure too. The pass can then run again. */
void pass_clear(pass *p);

#endif
