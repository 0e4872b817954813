/* The state of one frame, and the making of its sets, maps and buffers. */
#ifndef VXC_NET_PLAN_RUNNER_H
#define VXC_NET_PLAN_RUNNER_H

#include "net/plan/plan.h"

typedef struct vxc_runner {
    vxc_plan *plan;
    vxc_context *ctx;
    const vxc_frame_views *frame;
    vxc_resource *resources;
    vxc_point_batch points; /* always max_points rows, so that no size depends on the frame */
    vxc_voxel_grid grid;
    vxc_tensor reduced, input;
    int32_t wanted; /* the resource that a branch makes */
} vxc_runner;

/* All are NULL for VXC_NONE and VXC_POINTS. */
static inline const vxc_handles *vxc_handles_at(const vxc_runner *r, int32_t index) {
    static const vxc_handles none;
    return index < 0 ? &none : &r->resources[index].live;
}

/* The record of a set's stage, on the device. What is no stage gets that of the points. */
static inline vxc_set_state *vxc_stage_record(const vxc_runner *r, int32_t set) {
    return vxc_recorded_stages(r->plan->record.data) + (set < 0 ? 0 : vxc_max(r->resources[set].stage, 0));
}

/* Makes the resource, unless it is there. A set that needs features must be there. */
vxc_status vxc_need(vxc_runner *r, int32_t index);

/* The same for a value's set and buffer. With no buffer *view has no data. */
vxc_status vxc_view_of(vxc_runner *r, vxc_value value, vxc_tensor *view);

/* For a set that has just been made: notes its capacity and, on the device, its count. */
vxc_status vxc_record_set(const vxc_runner *r, const vxc_resource *set);

/* Releases what no step after `step` uses. */
void vxc_release_done(vxc_runner *r, int32_t step);

/* The work of these two runs beside later work, until vxc_join(). That returns `status`, or its own failure.
 */
vxc_status vxc_on_branch(vxc_runner *r, vxc_status (*work)(void *runner));
vxc_status vxc_start_wave(vxc_runner *r, int32_t step);
vxc_status vxc_join(vxc_runner *r, vxc_status status);

#endif
