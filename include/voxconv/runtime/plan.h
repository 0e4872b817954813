/* A model made ready to run frame after frame, in a fixed workspace and without waiting for the device. */
#ifndef VOXCONV_RUNTIME_PLAN_H
#define VOXCONV_RUNTIME_PLAN_H

#include "model.h"
#include "points.h"

/* It shares its context's thread rule, and runs on whatever stream the context has at the time. */
typedef struct vxc_plan vxc_plan;

/* A stage is something with a capacity: stage 0 is the points, stage 1 their voxels, and each set that the
 * graph derives is one more, in the order of the nodes. So are a node's boxes, whose capacity the model
 * fixes. */
typedef struct vxc_plan_options {
    size_t struct_size;
    int64_t max_points;
    int32_t batch_size;
    vxc_dtype dtype; /* of the features and weights inside the network */
    int32_t allow_tf32;
    int32_t per_voxel; /* nonzero to get each output that is on a set per voxel, rather than per point */
    /* The most rows of stage 1, 2, and so on. A stage with 0, or with no entry, gets the most that its
     * sources can give, and so cannot overflow. Entries past the last stage are ignored. */
    int64_t capacity_count;
    const int64_t *capacities;
} vxc_plan_options;

#define VXC_PLAN_OPTIONS_INIT(max_points)                                                                    \
    { sizeof(vxc_plan_options), (int64_t)(max_points), 1, VXC_F32, 0, 0, 0, NULL }

/* Fuses the layers, packs the weights, and runs one empty frame to lay out the workspace, for which it
 * borrows about that much memory from the context's allocator. Waits. The model may be released afterwards.
 */
VXC_API vxc_status vxc_plan_create(vxc_context *ctx, const vxc_model *model, const vxc_plan_options *options,
                                   vxc_plan **out);
VXC_API void vxc_plan_release(vxc_plan *plan);

/* The `out_` fields describe the first output, as vxc_plan_get_output() does. */
typedef struct vxc_plan_info {
    size_t struct_size;
    size_t workspace_bytes;
    int64_t stages;
    int64_t steps;        /* operators that a frame runs, after fusion */
    int64_t out_capacity; /* the most rows that the output can have */
    int64_t out_channels;
    vxc_output_rows out_rows;
    int32_t out_stage; /* whose voxels or boxes the output comes from; 0 if it is on no set */
    int64_t outputs;
    int64_t top_k_stages; /* the stages that prune to the k best rows */
} vxc_plan_info;

#define VXC_PLAN_INFO_INIT                                                                                   \
    { sizeof(vxc_plan_info), 0, 0, 0, 0, 0, VXC_PER_POINT, 0, 0, 0 }

VXC_API vxc_status vxc_plan_get_info(const vxc_plan *plan, vxc_plan_info *info);

typedef struct vxc_output_info {
    size_t struct_size;
    const char *name; /* valid while the plan lives */
    /* The most rows that its tensor can have, and its columns. A dense array is [batch size * C, cells]. */
    int64_t capacity, channels;
    vxc_output_rows rows;
    int32_t stage; /* whose voxels or boxes it comes from; 0 if it is on no set */
} vxc_output_info;

#define VXC_OUTPUT_INFO_INIT                                                                                 \
    { sizeof(vxc_output_info), NULL, 0, 0, VXC_PER_POINT, 0 }

VXC_API vxc_status vxc_plan_get_output(const vxc_plan *plan, int64_t index, vxc_output_info *info);

/* Gives the plan its workspace, once, before the first frame: `bytes` >= workspace_bytes on the context's
 * device, aligned to 256. Between frames it holds nothing, so plans on one stream can share it. With NULL the
 * plan takes it from the context's allocator. */
VXC_API vxc_status vxc_plan_bind(vxc_plan *plan, void *workspace, size_t bytes);

/* Where one output goes. The tensors are as in vxc_frame, and each may be NULL. */
typedef struct vxc_frame_output {
    const vxc_tensor *out, *voxels, *rows;
} vxc_frame_output;

/* All tensors are on the context's device. N is 0 to max_points. The points come as one of `points`,
 * `coordinates` and `buffer`. */
typedef struct vxc_frame {
    size_t struct_size;
    const vxc_tensor *points;   /* VXC_F32 or VXC_F64 [N, D or more] */
    const vxc_tensor *features; /* [N, the model's input channels], of any floating type; may be `points` */
    const vxc_tensor *batch;    /* VXC_I32 [N, 1], or NULL for item 0 */
    /* NULL, or VXC_I32 [1, 1]: how many of the N rows are points. It is read when the frame runs, so one
     * graph that the caller has captured serves every count. */
    const vxc_tensor *count;
    /* Of any floating type: [N, out_channels] if per point, and else [out_capacity, out_channels]. A point
     * that is cropped, not finite or in no output voxel gets zeros, as do the rows from `count` on. */
    const vxc_tensor *out;
    /* NULL, or if per voxel VXC_I32 [out_capacity, 1 + D] for their coordinates. If per box, VXC_I32
     * [out_capacity, 1] for their batch items. */
    const vxc_tensor *voxels;
    /* NULL, or VXC_I32 [N, 1] for the output voxel of each point, or -1 for none. In an output that is on no
     * set, a point that was kept has its own index. */
    const vxc_tensor *rows;
    /* In place of the three above, which serve the first output: where each of the first `output_count` goes.
     */
    int64_t output_count;
    const vxc_frame_output *outputs;
    /* In place of `points` and `batch`: voxels, VXC_I32 [N, 1 + D], batch index first. The model's grid is
     * not applied. They are merged and rounded down to the input's tensor stride as points are. */
    const vxc_tensor *coordinates;
    const vxc_point_buffer *buffer; /* in place of `points` and `features` */
    /* NULL, or VXC_I32 [batch size, top_k_stages]: for each batch item, what replaces each of those stages'
     * k. */
    const vxc_tensor *top_k;
} vxc_frame;

#define VXC_FRAME_INIT                                                                                       \
    { sizeof(vxc_frame), NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL }

/* As vxc_plan_create(), with capacities that fit `count` sample frames. It runs them, and ignores their
 * outputs. Each stage gets the most rows that it had, `margin` times as many again, and 128 to spare. So do
 * the points if options->max_points is 0. Any capacities in `options` are lower bounds. */
VXC_API vxc_status vxc_plan_fit(vxc_context *ctx, const vxc_model *model, const vxc_plan_options *options,
                                const vxc_frame *const *frames, int64_t count, double margin, vxc_plan **out);

/* Queues a frame. It calls no allocator and does not wait, and may be captured in the caller's CUDA graph. */
VXC_API vxc_status vxc_plan_run(vxc_plan *plan, const vxc_frame *frame);

/* Records a run of `frame`, which has no `count`, as one CUDA graph, in place of any earlier one. Its buffers
 * must outlive the replays. On the CPU a replay is a run. */
VXC_API vxc_status vxc_plan_capture(vxc_plan *plan, const vxc_frame *frame);

/* Queues the recorded frame on its first `points` rows. More than it has is an overflow of stage 0. */
VXC_API vxc_status vxc_plan_replay(vxc_plan *plan, int64_t points);

/* Waits for the latest frame and says whether its output is right. After VXC_ERR_OVERFLOW *stage, which may
 * be NULL, is the first stage that had too many rows, after another fault the one that found it, and else -1.
 * The next frame is not affected. A frame that could not be queued gives that failure again. The fault
 * of an earlier frame that nobody waited for is left to vxc_context_synchronize(). */
VXC_API vxc_status vxc_plan_wait(vxc_plan *plan, int64_t *stage);

typedef struct vxc_stage_info {
    size_t struct_size;
    const char *name; /* "points", "input", or the node that makes the set; valid while the plan lives */
    int64_t capacity;
    /* As of vxc_plan_wait(). For a stage that overflowed, the rows that it needs at least; 0 for the stages
     * that derive from that one. */
    int64_t rows;
} vxc_stage_info;

#define VXC_STAGE_INFO_INIT                                                                                  \
    { sizeof(vxc_stage_info), NULL, 0, 0 }

VXC_API vxc_status vxc_plan_get_stage(const vxc_plan *plan, int64_t stage, vxc_stage_info *info);

/* What a frame left out of the model's input. No point is counted twice. */
typedef struct vxc_dropped {
    size_t struct_size;
    int64_t non_finite, cropped; /* points, by their position */
    int64_t voxels;              /* past the model's max_voxels */
    int64_t points_of_voxels;    /* in those */
    int64_t surplus_points;      /* past its max_points_per_voxel; they still get their voxel's outputs */
} vxc_dropped;

#define VXC_DROPPED_INIT                                                                                     \
    { sizeof(vxc_dropped), 0, 0, 0, 0, 0 }

/* As of vxc_plan_wait(); all 0 if that failed. */
VXC_API vxc_status vxc_plan_get_dropped(const vxc_plan *plan, vxc_dropped *dropped);

#endif
