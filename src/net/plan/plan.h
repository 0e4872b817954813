/* A plan, and the running of one frame. */
#ifndef VXC_NET_PLAN_PLAN_H
#define VXC_NET_PLAN_PLAN_H

#include "core/context.h"
#include "net/plan/program.h"
#include "net/plan/workspace.h"
#include "ops/plan_support.h"

/* A checked vxc_frame, by value. What is absent has no data. */
typedef struct vxc_frame_views {
    vxc_point_batch in;
    const int32_t *count;
    vxc_tensor out, voxels, rows;
} vxc_frame_views;

struct vxc_plan {
    vxc_context *ctx;
    vxc_manager *manager; /* keeps the context alive */
    vxc_plan_options options;
    vxc_voxel_grid grid;
    vxc_reduction reduction;
    vxc_program program;
    vxc_workspace workspace;
    vxc_tensor own_memory;
    vxc_frame_setting setting;

    vxc_tensor stages; /* on the device, for the latest frame */
    int64_t *stage_rows;
    vxc_status queued; /* what became of the latest call for a frame */

    bool has_recording;
    vxc_frame_views recorded;
    vxc_tensor replay_count;
    vxc_frame_graph graph;
};

static inline vxc_output_rows vxc_plan_output_rows(const vxc_plan *plan) {
    if (plan->program.output.set == VXC_NONE) return VXC_PER_BATCH_ITEM;
    return plan->options.per_voxel ? VXC_PER_VOXEL : VXC_PER_POINT;
}

/* Queues a frame whose memory all comes from `allocator`, and returns it all, after a failure too. With
 * `graph` it captures the frame instead. */
vxc_status vxc_run_frame(vxc_plan *plan, const vxc_frame_views *frame, const vxc_allocator *allocator,
                         vxc_frame_graph *graph);

#endif
