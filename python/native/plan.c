/* voxconv/runtime/plan.h */
#include "model.h"

/* Zeroed room for each item of a tuple, which the caller frees. NULL after a failure. */
static void *room_for(vxp_call *call, PyObject *tuple, size_t size, int64_t *count) {
    *count = call->failed ? -1 : PyTuple_Size(tuple);
    void *room = *count < 0 ? NULL : PyMem_Calloc((size_t)*count + 1, size);
    if (*count >= 0 && !room) PyErr_NoMemory();
    call->failed = !room;
    return room;
}

/* A vxc_frame, and what it points to. */
typedef struct whole_frame {
    vxc_frame frame;
    vxc_point_buffer buffer;
    vxc_point_field *fields;
    vxc_frame_output *outputs;
    vxc_tensor *tensors;
} whole_frame;

static void free_frame(const whole_frame *whole) {
    PyMem_Free(whole->fields);
    PyMem_Free(whole->outputs);
    PyMem_Free(whole->tensors);
}

static void read_buffer(vxp_call *call, whole_frame *whole) {
    PyObject *given = vxp_any(call), *fields = NULL;
    if (!given || given == Py_None) return;
    unsigned long long address = 0, bytes = 0;
    long long points = 0;
    vxc_point_buffer *buffer = &whole->buffer;
    call->failed = !PyArg_ParseTuple(given, "KKLO!", &address, &bytes, &points, &PyTuple_Type, &fields);
    *buffer = (vxc_point_buffer){sizeof *buffer, vxp_address(address), bytes, points, 0, NULL, 0};
    buffer->fields = whole->fields = room_for(call, fields, sizeof *whole->fields, &buffer->field_count);
    for (int64_t i = 0; !call->failed && i < buffer->field_count; i++) {
        vxc_point_field *field = &whole->fields[i];
        long long offset = 0, step = 0;
        call->failed =
            !PyArg_ParseTuple(PyTuple_GetItem(fields, i), "sLiL", &field->name, &offset, &field->type, &step);
        field->offset = offset, field->step = step;
    }
    whole->frame.buffer = buffer;
}

static void read_inputs(vxp_call *call, const vxc_tensor *(*input)(vxp_call *), whole_frame *whole) {
    vxc_frame *frame = &whole->frame;
    frame->points = input(call);
    frame->coordinates = input(call);
    read_buffer(call, whole);
    frame->features = input(call);
    frame->batch = input(call);
    frame->top_k = input(call);
}

/* Each output is a tuple of three tensors, which are read as a call of their own. */
static void read_outputs(vxp_call *call, whole_frame *whole) {
    enum { PARTS = 3 };
    PyObject *given = vxp_any(call), *parts[PARTS];
    int64_t *count = &whole->frame.output_count;
    whole->frame.outputs = whole->outputs = room_for(call, given, sizeof *whole->outputs, count);
    whole->tensors = room_for(call, given, PARTS * sizeof *whole->tensors, count);
    for (int64_t o = 0; !call->failed && o < *count; o++) {
        vxp_call own = {.args = parts, .count = PARTS, .context = call->context};
        own.failed = !PyArg_ParseTuple(PyTuple_GetItem(given, o), "OOO", &parts[0], &parts[1], &parts[2]);
        const vxc_tensor *kept[PARTS];
        for (int64_t p = 0; p < PARTS; p++) {
            const vxc_tensor *view = vxp_output(&own);
            kept[p] = view ? memcpy(&whole->tensors[o * PARTS + p], view, sizeof *view) : NULL;
        }
        whole->outputs[o] = (vxc_frame_output){kept[0], kept[1], kept[2]};
        call->failed = !vxp_close(&own);
    }
}

/* The caller frees options->capacities. */
static void read_options(vxp_call *call, vxc_plan_options *options) {
    options->max_points = vxp_int64(call);
    options->batch_size = vxp_int32(call);
    options->dtype = (vxc_dtype)vxp_int32(call);
    options->allow_tf32 = vxp_int32(call);
    options->per_voxel = vxp_int32(call);
    PyObject *given = vxp_any(call);
    int64_t *capacities = room_for(call, given, sizeof *capacities, &options->capacity_count);
    for (int64_t i = 0; !call->failed && i < options->capacity_count; i++) {
        capacities[i] = PyLong_AsLongLong(PyTuple_GetItem(given, i));
        call->failed = PyErr_Occurred() != NULL;
    }
    options->capacities = capacities;
}

static vxc_status create_bound(vxc_context *ctx, const vxc_model *model, const vxc_plan_options *options,
                               const vxc_frame *sample, double margin, vxc_plan **plan) {
    vxc_status status = sample ? vxc_plan_fit(ctx, model, options, &sample, 1, margin, plan)
                               : vxc_plan_create(ctx, model, options, plan);
    return status == VXC_OK ? vxc_plan_bind(*plan, NULL, 0) : status;
}

static PyObject *make_plan(vxp_call call, bool fitted) {
    vxc_context *ctx = vxp_object(&call, VXP_CONTEXT);
    PyObject *capsule = vxp_any(&call);
    vxc_model *model = NULL;
    call.failed = !capsule || !vxp_to_model(capsule, (void *)&model);
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(0);
    read_options(&call, &options);
    whole_frame sample = {.frame = VXC_FRAME_INIT};
    const double margin = fitted ? vxp_double(&call) : 0;
    if (fitted) read_inputs(&call, vxp_input, &sample);
    vxc_plan *plan = NULL;
    bool done =
        VXP_RUN(&call, create_bound(ctx, model, &options, fitted ? &sample.frame : NULL, margin, &plan));
    PyMem_Free((void *)options.capacities);
    free_frame(&sample);
    if (done) return vxp_wrap(call.context, VXP_PLAN, plan);
    if (plan) vxp_abandon(call.context, VXP_PLAN, plan);
    return NULL;
}

VXP_FUNCTION(plan_create) { return make_plan(vxp_open(module, args, count), false); }

VXP_FUNCTION(plan_fit) { return make_plan(vxp_open(module, args, count), true); }

VXP_FUNCTION(plan_get_info) {
    vxp_call call = vxp_open(module, args, count);
    vxc_plan *plan = vxp_object(&call, VXP_PLAN);
    vxc_plan_info info = VXC_PLAN_INFO_INIT;
    if (!VXP_RUN(&call, vxc_plan_get_info(plan, &info))) return NULL;
    return Py_BuildValue("KLLLL", (unsigned long long)info.workspace_bytes, (long long)info.stages,
                         (long long)info.steps, (long long)info.outputs, (long long)info.top_k_stages);
}

VXP_FUNCTION(plan_get_output) {
    vxp_call call = vxp_open(module, args, count);
    vxc_plan *plan = vxp_object(&call, VXP_PLAN);
    int64_t index = vxp_int64(&call);
    vxc_output_info info = VXC_OUTPUT_INFO_INIT;
    if (!VXP_RUN(&call, vxc_plan_get_output(plan, index, &info))) return NULL;
    return Py_BuildValue("sLLii", info.name, (long long)info.capacity, (long long)info.channels,
                         (int)info.rows, info.stage);
}

VXP_FUNCTION(plan_get_stage) {
    vxp_call call = vxp_open(module, args, count);
    vxc_plan *plan = vxp_object(&call, VXP_PLAN);
    int64_t stage = vxp_int64(&call);
    vxc_stage_info info = VXC_STAGE_INFO_INIT;
    if (!VXP_RUN(&call, vxc_plan_get_stage(plan, stage, &info))) return NULL;
    return Py_BuildValue("sLL", info.name, (long long)info.capacity, (long long)info.rows);
}

VXP_FUNCTION(plan_get_dropped) {
    vxp_call call = vxp_open(module, args, count);
    vxc_plan *plan = vxp_object(&call, VXP_PLAN);
    vxc_dropped dropped = VXC_DROPPED_INIT;
    if (!VXP_RUN(&call, vxc_plan_get_dropped(plan, &dropped))) return NULL;
    return Py_BuildValue("LLLLL", (long long)dropped.non_finite, (long long)dropped.cropped,
                         (long long)dropped.voxels, (long long)dropped.points_of_voxels,
                         (long long)dropped.surplus_points);
}

static PyObject *take_frame(vxp_call call, bool capture) {
    vxc_plan *plan = vxp_object(&call, VXP_PLAN);
    whole_frame whole = {.frame = VXC_FRAME_INIT};
    /* A recording reads the caller's own memory, so it takes no copy. */
    read_inputs(&call, capture ? vxp_output : vxp_input, &whole);
    read_outputs(&call, &whole);
    bool done = VXP_RUN(&call, (capture ? vxc_plan_capture : vxc_plan_run)(plan, &whole.frame));
    free_frame(&whole);
    return vxp_none_if(done);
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

PyMethodDef vxp_plan_methods[] = {VXP_METHOD(plan_create),
                                  VXP_METHOD(plan_fit),
                                  VXP_METHOD(plan_get_info),
                                  VXP_METHOD(plan_get_output),
                                  VXP_METHOD(plan_get_stage),
                                  VXP_METHOD(plan_run),
                                  VXP_METHOD(plan_capture),
                                  VXP_METHOD(plan_replay),
                                  VXP_METHOD(plan_wait),
                                  VXP_METHOD(plan_get_dropped),
                                  {0}};
