/* voxconv/runtime/plan.h */
#include "model.h"

/* The caller frees them. */
static int64_t *read_capacities(vxp_call *call, int64_t *count) {
    PyObject *given = vxp_any(call);
    *count = given ? PyTuple_Size(given) : -1;
    int64_t *capacities = *count < 0 ? NULL : PyMem_Calloc((size_t)*count + 1, sizeof *capacities);
    if (*count >= 0 && !capacities) PyErr_NoMemory();
    for (int64_t i = 0; capacities && i < *count && !PyErr_Occurred(); i++)
        capacities[i] = PyLong_AsLongLong(PyTuple_GetItem(given, i));
    call->failed = PyErr_Occurred() != NULL;
    return capacities;
}

static vxc_status create_bound(vxc_context *ctx, const vxc_model *model, const vxc_plan_options *options,
                               vxc_plan **plan) {
    vxc_status status = vxc_plan_create(ctx, model, options, plan);
    return status == VXC_OK ? vxc_plan_bind(*plan, NULL, 0) : status;
}

VXP_FUNCTION(plan_create) {
    vxp_call call = vxp_open(module, args, count);
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    PyObject *capsule = vxp_any(&call);
    vxc_model *model = NULL;
    call.failed = !capsule || !vxp_to_model(capsule, (void *)&model);
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(0);
    options.max_points = vxp_int64(&call);
    options.batch_size = vxp_int32(&call);
    options.dtype = (vxc_dtype)vxp_int32(&call);
    options.allow_tf32 = vxp_int32(&call);
    options.per_voxel = vxp_int32(&call);
    int64_t *capacities = read_capacities(&call, &options.capacity_count);
    options.capacities = capacities;
    vxc_plan *plan = NULL;
    bool done = VXP_RUN(&call, create_bound(ctx, model, &options, &plan));
    PyMem_Free(capacities);
    if (done) return vxp_wrap(call.context, VXP_PLAN, plan);
    if (plan) vxp_abandon(call.context, VXP_PLAN, plan);
    return NULL;
}

VXP_FUNCTION(plan_get_info) {
    vxp_call call = vxp_open(module, args, count);
    vxc_plan *plan = vxp_object(&call, VXP_PLAN);
    vxc_plan_info info = VXC_PLAN_INFO_INIT;
    if (!VXP_RUN(&call, vxc_plan_get_info(plan, &info))) return NULL;
    return Py_BuildValue("KLLLLii", (unsigned long long)info.workspace_bytes, (long long)info.stages,
                         (long long)info.steps, (long long)info.out_capacity, (long long)info.out_channels,
                         (int)info.out_rows, info.out_stage);
}

VXP_FUNCTION(plan_get_stage) {
    vxp_call call = vxp_open(module, args, count);
    vxc_plan *plan = vxp_object(&call, VXP_PLAN);
    int64_t stage = vxp_int64(&call);
    vxc_stage_info info = VXC_STAGE_INFO_INIT;
    if (!VXP_RUN(&call, vxc_plan_get_stage(plan, stage, &info))) return NULL;
    return Py_BuildValue("sLL", info.name, (long long)info.capacity, (long long)info.rows);
}

static PyObject *take_frame(vxp_call call, bool capture) {
    vxc_plan *plan = vxp_object(&call, VXP_PLAN);
    /* A recording reads the caller's own memory, so it takes no copy. */
    const vxc_tensor *(*input)(vxp_call *) = capture ? vxp_output : vxp_input;
    vxc_frame frame = VXC_FRAME_INIT;
    frame.points = input(&call);
    frame.features = input(&call);
    frame.batch = input(&call);
    frame.count = input(&call);
    frame.out = vxp_output(&call);
    frame.voxels = vxp_output(&call);
    frame.rows = vxp_output(&call);
    return vxp_none_if(VXP_RUN(&call, (capture ? vxc_plan_capture : vxc_plan_run)(plan, &frame)));
}

VXP_FUNCTION(plan_run) { return take_frame(vxp_open(module, args, count), false); }

VXP_FUNCTION(plan_capture) { return take_frame(vxp_open(module, args, count), true); }

VXP_FUNCTION(plan_replay) {
    vxp_call call = vxp_open(module, args, count);
    vxc_plan *plan = vxp_object(&call, VXP_PLAN);
    int64_t points = vxp_int64(&call);
    return vxp_none_if(VXP_RUN(&call, vxc_plan_replay(plan, points)));
}

VXP_FUNCTION(plan_wait) {
    vxp_call call = vxp_open(module, args, count);
    vxc_plan *plan = vxp_object(&call, VXP_PLAN);
    return vxp_none_if(VXP_RUN(&call, vxc_plan_wait(plan, NULL)));
}

PyMethodDef vxp_plan_methods[] = {
    VXP_METHOD(plan_create),  VXP_METHOD(plan_get_info), VXP_METHOD(plan_get_stage), VXP_METHOD(plan_run),
    VXP_METHOD(plan_capture), VXP_METHOD(plan_replay),   VXP_METHOD(plan_wait),      {0}};
