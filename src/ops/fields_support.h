/* The engine's hidden functions that voxconv_fields calls, as one table. It is exported for the shared
 * voxconv_fields of the same version alone, and no promise covers it. */
#ifndef VXC_OPS_FIELDS_SUPPORT_H
#define VXC_OPS_FIELDS_SUPPORT_H

#include "coords/sets/set.h"
#include "core/gate/gpu.h"

/* Each has a name, parameters and their names. A CALL gives a status, and an ACTION nothing. */
// clang-format off
#define VXC_ENGINE_FUNCTIONS(CALL, ACTION) \
    CALL(vxc_enter, (vxc_context *ctx), (ctx)) \
    ACTION(vxc_enter_quietly, (vxc_context *ctx), (ctx)) \
    CALL(vxc_leave, (vxc_context *ctx, const char *call, vxc_status status), (ctx, call, status)) \
    CALL(vxc_parallel, (vxc_context *ctx, vxc_range_fn *work, const void *args, int64_t count, int64_t grain), \
         (ctx, work, args, count, grain)) \
    CALL(vxc_zero, (vxc_context *ctx, void *data, size_t bytes), (ctx, data, bytes)) \
    CALL(vxc_put, (vxc_context *ctx, int32_t *device, const int32_t *host, int64_t count), \
         (ctx, device, host, count)) \
    ACTION(vxc_layout_add, (vxc_layout *layout, void *pointer_address, int64_t count, size_t element_size), \
           (layout, pointer_address, count, element_size)) \
    ACTION(vxc_layout_tensor, \
           (vxc_layout *layout, vxc_tensor *tensor, int64_t rows, int64_t channels, vxc_dtype dtype), \
           (layout, tensor, rows, channels, dtype)) \
    CALL(vxc_allocate, (vxc_context *ctx, const vxc_layout *layout, vxc_block **list), (ctx, layout, list)) \
    ACTION(vxc_free_blocks, (vxc_context *ctx, vxc_block **list), (ctx, list)) \
    ACTION(vxc_scratch_rewind, (vxc_context *ctx, const vxc_block *mark), (ctx, mark)) \
    CALL(vxc_check_tensor, \
         (const vxc_context *ctx, const char *name, const vxc_tensor *tensor, int32_t types, int64_t rows, \
          int64_t channels), \
         (ctx, name, tensor, types, rows, channels)) \
    CALL(vxc_check_apart, \
         (const char *out_name, const vxc_tensor *out, const char *other_name, const vxc_tensor *other, \
          bool in_place), \
         (out_name, out, other_name, other, in_place)) \
    CALL(vxc_check_set, (vxc_context *ctx, const char *name, const vxc_coords *set), (ctx, name, set)) \
    CALL(vxc_check_set_rows, (const char *name, const vxc_tensor *tensor, const vxc_coords *set), \
         (name, tensor, set))
// clang-format on

// NOLINTBEGIN(bugprone-macro-parentheses): these are declarators
#define VXC_CALL_MEMBER(name, parameters, arguments) vxc_status(*name) parameters;
#define VXC_ACTION_MEMBER(name, parameters, arguments) void(*name) parameters;
// NOLINTEND(bugprone-macro-parentheses)

typedef struct vxc_engine {
    VXC_ENGINE_FUNCTIONS(VXC_CALL_MEMBER, VXC_ACTION_MEMBER)
#if VXC_CUDA
    vxc_status (*vxc_cuda_check)(cudaError_t error, const char *what);
    vxc_status (*vxc_cuda_launch_graph)(vxc_context *ctx, void *executable);
#endif
} vxc_engine;

VXC_API const vxc_engine *vxc_private_engine(void);

#endif
