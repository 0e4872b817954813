/* voxconv/fields/rays.h */
#include <voxconv/fields.h>

#include "binding.h"

VXP_FUNCTION(ray_intersect_boxes) {
    vxp_call call = vxp_open(module, args, count);
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    const vxc_tensor *origins = vxp_input(&call);
    const vxc_tensor *directions = vxp_input(&call);
    const vxc_tensor *boxes = vxp_input(&call);
    const vxc_tensor *t_enter = vxp_output(&call);
    const vxc_tensor *t_exit = vxp_output(&call);
    return vxp_none_if(
        VXP_RUN(&call, vxc_ray_intersect_boxes(ctx, origins, directions, boxes, t_enter, t_exit)));
}

/* The space is a set, its grid and the rays' batch items, or else an occupancy, its boxes and its resolution.
 */
static vxc_march read_march(vxp_call *call, vxc_voxel_grid *grid) {
    vxc_march march = VXC_MARCH_INIT(0);
    if (vxp_next_is(call, VXP_COORDS)) {
        march.set = vxp_object(call, VXP_COORDS);
        *grid = vxp_voxel_grid(call);
        march.grid = grid;
        march.batch = vxp_input(call);
    } else {
        int32_t resolution[VXC_MAX_DIMS] = {0};
        march.occupancy = vxp_input(call);
        march.boxes = vxp_input(call);
        vxp_axes(call, resolution);
        for (int d = 0; d < 3; d++) march.resolution[d] = resolution[d];
    }
    march.origins = vxp_input(call);
    march.directions = vxp_input(call);
    march.t_min = vxp_input(call);
    march.t_max = vxp_input(call);
    march.near_plane = vxp_double(call);
    march.far_plane = vxp_double(call);
    march.step = vxp_double(call);
    march.cone_angle = vxp_double(call);
    march.max_samples = vxp_int64(call);
    return march;
}

VXP_FUNCTION(march_count) {
    vxp_call call = vxp_open(module, args, count);
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    const vxc_tensor *t_stop = vxp_output(&call);
    vxc_voxel_grid grid;
    const vxc_march march = read_march(&call, &grid);
    vxc_coords *samples = NULL;
    if (!VXP_RUN(&call, vxc_march_count(ctx, &march, VXC_MAX_ROWS, t_stop, &samples))) return NULL;
    return vxp_wrap(call.context, VXP_COORDS, samples);
}

VXP_FUNCTION(march_fill) {
    vxp_call call = vxp_open(module, args, count);
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    const vxc_coords *samples = vxp_object(&call, VXP_COORDS);
    const vxc_tensor *t_starts = vxp_output(&call);
    const vxc_tensor *t_ends = vxp_output(&call);
    const vxc_tensor *cells = vxp_output(&call);
    vxc_voxel_grid grid;
    const vxc_march march = read_march(&call, &grid);
    return vxp_none_if(VXP_RUN(&call, vxc_march_fill(ctx, &march, samples, t_starts, t_ends, cells)));
}

static PyObject *scan_rays(vxp_call call, bool backward) {
    const vxc_coords *samples = vxp_object(&call, VXP_COORDS);
    const vxc_ray_scan scan = (vxc_ray_scan)vxp_int32(&call);
    const vxc_tensor *in = vxp_input(&call);
    const vxc_tensor *grad_out = backward ? vxp_input(&call) : NULL;
    const vxc_tensor *out = vxp_output(&call);
    return vxp_none_if(VXP_RUN(&call, backward
                                          ? vxc_ray_scan_backward(call.ctx, samples, scan, in, grad_out, out)
                                          : vxc_ray_scan_forward(call.ctx, samples, scan, in, out)));
}

VXP_FUNCTION(ray_scan_forward) { return scan_rays(vxp_open(module, args, count), false); }

VXP_FUNCTION(ray_scan_backward) { return scan_rays(vxp_open(module, args, count), true); }

typedef const vxc_tensor *tensor_reader(vxp_call *call);

static vxc_sample_values read_values(vxp_call *call, tensor_reader *read) {
    vxc_sample_values values = VXC_SAMPLE_VALUES_INIT;
    const vxc_tensor **members[] = {&values.t_starts, &values.t_ends, &values.densities, &values.alphas,
                                    &values.colors};
    for (size_t i = 0; i < sizeof members / sizeof *members; i++) *members[i] = read(call);
    return values;
}

static vxc_rendering read_rendering(vxp_call *call, tensor_reader *read) {
    vxc_rendering r = VXC_RENDERING_INIT;
    const vxc_tensor **members[] = {&r.alphas, &r.transmittance, &r.weights, &r.colors, &r.opacity, &r.depth};
    for (size_t i = 0; i < sizeof members / sizeof *members; i++) *members[i] = read(call);
    return r;
}

VXP_FUNCTION(composite_forward) {
    vxp_call call = vxp_open(module, args, count);
    const vxc_coords *samples = vxp_object(&call, VXP_COORDS);
    const vxc_sample_values in = read_values(&call, vxp_input);
    const vxc_rendering out = read_rendering(&call, vxp_output);
    return vxp_none_if(VXP_RUN(&call, vxc_composite_forward(call.ctx, samples, &in, &out)));
}

VXP_FUNCTION(composite_backward) {
    vxp_call call = vxp_open(module, args, count);
    const vxc_coords *samples = vxp_object(&call, VXP_COORDS);
    const vxc_sample_values in = read_values(&call, vxp_input);
    const vxc_rendering grad_out = read_rendering(&call, vxp_input);
    const vxc_sample_values grad_in = read_values(&call, vxp_output);
    return vxp_none_if(VXP_RUN(&call, vxc_composite_backward(call.ctx, samples, &in, &grad_out, &grad_in)));
}

VXP_FUNCTION(importance_sample) {
    vxp_call call = vxp_open(module, args, count);
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    const vxc_coords *edge_set = vxp_object_or_none(&call, VXP_COORDS);
    const vxc_tensor *edges = vxp_input(&call);
    const vxc_tensor *cdf = vxp_input(&call);
    const vxc_tensor *jitter = vxp_input(&call);
    const vxc_coords *samples = vxp_object_or_none(&call, VXP_COORDS);
    const vxc_tensor *centers = vxp_output(&call);
    const vxc_tensor *t_starts = vxp_output(&call);
    const vxc_tensor *t_ends = vxp_output(&call);
    return vxp_none_if(VXP_RUN(
        &call, vxc_importance_sample(ctx, edge_set, edges, cdf, jitter, samples, centers, t_starts, t_ends)));
}

VXP_FUNCTION(ray_search) {
    vxp_call call = vxp_open(module, args, count);
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    const vxc_coords *key_set = vxp_object_or_none(&call, VXP_COORDS);
    const vxc_tensor *keys = vxp_input(&call);
    const vxc_coords *query_set = vxp_object_or_none(&call, VXP_COORDS);
    const vxc_tensor *queries = vxp_input(&call);
    const vxc_tensor *out = vxp_output(&call);
    return vxp_none_if(VXP_RUN(&call, vxc_ray_search(ctx, key_set, keys, query_set, queries, out)));
}

PyMethodDef vxp_ray_methods[] = {VXP_METHOD(ray_intersect_boxes), VXP_METHOD(march_count),
                                 VXP_METHOD(march_fill),          VXP_METHOD(ray_scan_forward),
                                 VXP_METHOD(ray_scan_backward),   VXP_METHOD(composite_forward),
                                 VXP_METHOD(composite_backward),  VXP_METHOD(importance_sample),
                                 VXP_METHOD(ray_search),          {0}};
