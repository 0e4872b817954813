/* A plan, and the running of one frame. */
#ifndef VXC_NET_PLAN_PLAN_H
#define VXC_NET_PLAN_PLAN_H

#include "core/context.h"
#include "net/plan/program.h"
#include "net/plan/workspace.h"
#include "ops/plan_support.h"

typedef struct vxc_output_views {
    vxc_tensor out, voxels, rows;
} vxc_output_views;

/* A checked vxc_frame, by value. What is absent has no data. It owns its two arrays. */
typedef struct vxc_frame_views {
    vxc_point_source in;
    bool of_voxels; /* the points are coordinates */
    vxc_tensor top_k;
    vxc_output_views *outputs;
} vxc_frame_views;

/* What an axis or a feature is made of. */
typedef struct vxc_wanted_field {
    char *name;
    double scale;
} vxc_wanted_field;

struct vxc_plan {
    vxc_context *ctx;
    vxc_manager *manager; /* keeps the context alive */
    vxc_plan_options options;
    vxc_voxel_grid grid;
    vxc_reduction reduction;
    int64_t max_points_per_voxel, max_voxels;
    int32_t tensor_stride[VXC_MAX_DIMS];
    int64_t field_count;
    vxc_wanted_field *fields; /* the axes, then the features */
    vxc_program program;
    vxc_workspace workspace;
    vxc_tensor own_memory;
    vxc_frame_setting setting;

    vxc_tensor record;       /* on the device: the vxc_frame_record of the latest frame */
    vxc_frame_record *known; /* its copy as of the latest wait */
    vxc_dropped dropped;     /* likewise */
    vxc_status queued;       /* what became of the latest call for a frame */

    vxc_frame_views latest;
    bool has_recording;
    vxc_frame_views recorded;
    vxc_tensor replay_count;
    vxc_frame_graph graph;
};

static inline int64_t vxc_stage_rows(const vxc_plan *plan, int64_t stage) {
    return vxc_recorded_stages(plan->known)[stage].count;
}

/* These two make and release the resources that are fixed. */
vxc_status vxc_make_fixed(vxc_plan *plan);
void vxc_release_fixed(vxc_plan *plan);

/* Compiles the model and loads its weights. Release *out after a failure too. */
vxc_status vxc_plan_compile(vxc_context *ctx, const vxc_model *model, const vxc_plan_options *options,
                            vxc_plan **out);

/* Lays out the workspace for options.max_points and the stages' limits, and drops any earlier one. */
vxc_status vxc_plan_lay_out(vxc_plan *plan);

vxc_output_info vxc_describe_output(const vxc_plan *plan, int32_t index);

/* Checks `frame` into plan->latest. Without `with_outputs` it has none. */
vxc_status vxc_read_frame(vxc_plan *plan, const vxc_frame *frame, bool with_outputs);

/* For that: finds plan->fields in `buffer`, and checks its bytes. */
vxc_status vxc_read_buffer(const vxc_plan *plan, const vxc_point_buffer *buffer, vxc_point_source *source,
                           vxc_tensor *bytes);

/* Queues a frame whose memory all comes from `allocator`, and returns it all, after a failure too. With
 * `graph` it captures the frame instead. */
vxc_status vxc_run_frame(vxc_plan *plan, const vxc_frame_views *frame, const vxc_allocator *allocator,
                         vxc_frame_graph *graph);

/* The same with the memory that the plan is bound to. */
vxc_status vxc_run_in_workspace(vxc_plan *plan, const vxc_frame_views *views, vxc_frame_graph *graph);

#endif
