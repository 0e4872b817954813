/* The extension module voxconv._native, whose functions _native.pyi declares. It uses Python's stable ABI,
 * and reaches PyTorch only through Python calls. */
#ifndef VOXCONV_BINDING_H
#define VOXCONV_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <voxconv/voxconv.h>

#include "ops/binding_support.h"

/* ---- Exceptions that are put aside while other Python calls are made ---- */

typedef struct vxp_exception {
    PyObject *type, *value, *traceback;
} vxp_exception;

static inline vxp_exception vxp_take_exception(void) {
    vxp_exception taken;
    PyErr_Fetch(&taken.type, &taken.value, &taken.traceback);
    return taken;
}

static inline void vxp_restore_exception(vxp_exception taken) {
    PyErr_Restore(taken.type, taken.value, taken.traceback);
}

static inline void vxp_drop_exception(vxp_exception *taken) {
    Py_CLEAR(taken->type);
    Py_CLEAR(taken->value);
    Py_CLEAR(taken->traceback);
}

/* ---- Objects (objects.c) ---- */

typedef enum vxp_kind {
    VXP_CONTEXT,
    VXP_MANAGER,
    VXP_COORDS,
    VXP_KMAP,
    VXP_ROWMAP,
    VXP_PLAN,
    VXP_BLOCK,
    VXP_KINDS
} vxp_kind;

typedef struct vxp_context vxp_context;

/* Every object starts so. `owner` is a strong reference, except in a context, where it is itself. */
typedef struct vxp_handle {
    PyObject base;
    vxp_context *owner;
    void *pointer;
    vxp_kind kind;
} vxp_handle;

/* An object of the library whose handle is gone. */
typedef struct vxp_orphan {
    struct vxp_orphan *next;
    void *pointer;
    vxp_kind kind;
} vxp_orphan;

/* The library lets one thread at a time into a context, for releases too. Python may switch threads or
 * collect a handle inside any call, since a call lets go of the GIL. So a call holds `lock`, and a handle
 * that finds it taken leaves its object among the orphans, which the holder releases on its way out. */
struct vxp_context {
    vxp_handle handle;
    PyThread_type_lock lock;
    unsigned long holder; /* a thread, or 0 */
    vxp_orphan *orphans;
    vxp_context *younger; /* in the list of all */
    bool held_for_fork;
    PyObject *device;
    PyObject *allocate, *free;                                 /* NULL for the library's own allocator */
    PyObject *current_stream, *select_device, *restore_device; /* NULL on the CPU */
    void *stream;                           /* of the last call. Its owner may have destroyed it since. */
    PyObject *live_blocks, *waiting_blocks; /* for each address, the stream that took it */
    vxp_exception allocator_error;
};

extern PyTypeObject *vxp_types[VXP_KINDS];
int vxp_add_types(PyObject *module);

/* Raises voxconv.Error with this thread's message, and returns NULL. */
PyObject *vxp_raise(vxc_status status);

/* Takes over `pointer`. The context's lock is not held. */
PyObject *vxp_wrap(vxp_context *owner, vxp_kind kind, void *pointer);

/* Releases `pointer`, now or when the call under way ends. The context's lock is not held. */
void vxp_abandon(vxp_context *context, vxp_kind kind, void *pointer);

/* Returns false, with an exception, if this thread has the lock already. */
bool vxp_lock(vxp_context *context);
void vxp_unlock(vxp_context *context);

void vxp_release_block(void *pointer); /* blocks.c */

/* ---- Forks (fork.c) ---- */

int vxp_watch_for_fork(void);
void vxp_track(vxp_context *context);
void vxp_untrack(const vxp_context *context);

/* ---- PyTorch's memory (memory.c) ---- */

vxc_status vxp_allocator(vxp_context *context, int32_t device, vxc_allocator *out);

/* Gives PyTorch the freed blocks that no other stream can still be using. The context's lock is held. */
void vxp_return_blocks(vxp_context *context);

/* ---- Calls and their arguments (call.c, tensors.c) ---- */

enum { VXP_MAX_TENSORS = 14 };

/* One call from Python. Each reader takes the next argument; after a failure they return zeros, and the call
 * is not made. The first argument is an object, and names the context. */
typedef struct vxp_call {
    PyObject *const *args;
    Py_ssize_t count, next;
    bool failed;
    vxp_context *context;
    vxc_context *ctx;
    PyThreadState *saved_thread;
    PyObject *saved_device;
    int32_t tensor_count;
    vxc_tensor tensors[VXP_MAX_TENSORS];
    PyObject *copies[VXP_MAX_TENSORS];
    int32_t *offsets;
} vxp_call;

#define VXP_FUNCTION(name) static PyObject *name(PyObject *module, PyObject *const *args, Py_ssize_t count)
#define VXP_METHOD(name)                                                                                     \
    { #name, (PyCFunction)(void (*)(void))(name), METH_FASTCALL, NULL }

int vxp_intern_names(void);
vxp_call vxp_open(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* A borrowed reference, or NULL. */
PyObject *vxp_any(vxp_call *call);
bool vxp_next_is(const vxp_call *call, vxp_kind kind);
void *vxp_pointer_of(vxp_call *call, PyObject *object, vxp_kind kind);
void *vxp_object(vxp_call *call, vxp_kind kind);
void *vxp_object_or_none(vxp_call *call, vxp_kind kind);
int64_t vxp_int64(vxp_call *call);
int32_t vxp_int32(vxp_call *call);
double vxp_double(vxp_call *call);

/* Each gives NULL for None. A vector is a column, except with `vxp_row`, which is for inputs and packed
 * outputs. Inputs are copied if their layout needs it. A tuple is a view of memory that PyTorch does not
 * know. */
const vxc_tensor *vxp_input(vxp_call *call);
const vxc_tensor *vxp_output(vxp_call *call);
const vxc_tensor *vxp_row(vxp_call *call);

/* Each reads a value for each axis into an array of VXC_MAX_DIMS, and returns their number. */
int32_t vxp_axes(vxp_call *call, int32_t *values);
int32_t vxp_shape(vxp_call *call, vxc_kernel_shape *shape);
vxc_dense_grid vxp_dense_grid(vxp_call *call);
vxc_voxel_grid vxp_voxel_grid(vxp_call *call);
vxc_center_decoder vxp_decoder(vxp_call *call);

/* A tuple of the first `dims` values. */
PyObject *vxp_axes_tuple(const int32_t *values, int32_t dims);

/* Takes the context, makes its device PyTorch's current one, moves it to PyTorch's current stream, and lets
 * other Python threads run. */
bool vxp_enter(vxp_call *call);
void vxp_leave(vxp_call *call, vxc_status status);

/* Ends the call, and returns whether it succeeded. */
bool vxp_close(vxp_call *call);

/* Makes the library call `expression`, unless an argument was bad, and ends the call. */
#define VXP_RUN(call, expression) (vxp_enter(call) ? vxp_leave(call, expression) : (void)0, vxp_close(call))

static inline void *vxp_address(unsigned long long number) {
    return (void *)(uintptr_t)number; // NOLINT(performance-no-int-to-ptr): Python has addresses as numbers
}

static inline PyObject *vxp_none_if(bool succeeded) { return succeeded ? Py_NewRef(Py_None) : NULL; }

/* ---- The functions, by the headers that they cover ---- */

extern PyMethodDef vxp_tensor_methods[], vxp_context_methods[], vxp_coords_methods[], vxp_map_methods[],
    vxp_feature_methods[], vxp_model_methods[], vxp_block_methods[], vxp_box_methods[],
    vxp_reference_methods[], vxp_field_methods[], vxp_ray_methods[], vxp_survey_methods[];

#endif
