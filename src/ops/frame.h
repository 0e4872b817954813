/* What a plan needs of the engine beyond its public API. These are exported for voxconv_runtime of the same
 * version alone, and no promise covers them. */
#ifndef VXC_OPS_FRAME_H
#define VXC_OPS_FRAME_H

#include "voxconv/conv.h"
#include "voxconv/rowmap.h"

/* What decides the sizes and places of a frame's memory. With 0 threads the context keeps its own number. */
typedef struct vxc_frame_setting {
    vxc_allocator allocator;
    int32_t threads;
} vxc_frame_setting;

/* Until the end call, the context works in `setting`, whose threads are then filled in, caches nothing, and
 * learns no count, on the CPU either. The same calls then ask for the same memory whatever the data. *saved
 * receives what the context had. */
VXC_API vxc_status vxc_private_begin_frame(vxc_context *ctx, vxc_frame_setting *setting,
                                           vxc_frame_setting *saved);
VXC_API void vxc_private_end_frame(vxc_context *ctx, const vxc_frame_setting *saved);

/* A tensor argument, and the shape that it must have: -1 for any size. */
typedef enum vxc_frame_types { VXC_FRAME_POINTS, VXC_FRAME_FEATURES, VXC_FRAME_INDEX } vxc_frame_types;
VXC_API vxc_status vxc_private_check_tensor(vxc_context *ctx, const char *name, const vxc_tensor *tensor,
                                            vxc_frame_types types, int64_t rows, int64_t channels);

/* Points with their features and batch indices. The last may have no data. */
typedef struct vxc_point_batch {
    vxc_tensor positions, features, batch;
} vxc_point_batch;

/* A stage's record on the device is a row of this many int32. */
enum { VXC_STAGE_WORDS = 6 };

/* Copies the points to `to`, whose other rows get NaN positions, and records their number as stage 0. That
 * number is *count, or with no `count` all the rows. If it does not fit, no point is copied. */
VXC_API vxc_status vxc_private_load_points(vxc_context *ctx, const vxc_point_batch *from,
                                           const int32_t *count, const vxc_point_batch *to,
                                           const vxc_tensor *stages);

VXC_API vxc_status vxc_private_record_stage(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *stages,
                                            int64_t stage);

/* Waits, gives each stage's rows, and returns the first fault, with its stage. */
VXC_API vxc_status vxc_private_read_stages(vxc_context *ctx, const vxc_tensor *stages, int64_t *rows,
                                           int64_t *faulty);

/* Copies the rows of `set`, or with NULL all rows, between any floating types. */
VXC_API vxc_status vxc_private_copy_rows(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                         const vxc_tensor *out);

/* vxc_gather() between any floating types, for any number of rows of `out`: those past the map's items get 0.
 */
VXC_API vxc_status vxc_private_store_points(vxc_context *ctx, const vxc_rowmap *map, const vxc_tensor *in,
                                            const vxc_tensor *out);

/* Likewise vxc_rowmap_read(), with -1 past the map's items. */
VXC_API vxc_status vxc_private_store_rows(vxc_context *ctx, const vxc_rowmap *map, const vxc_tensor *out);

/* vxc_filter_apply() for a linear layer. */
VXC_API vxc_status vxc_private_apply_by_row(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                            const vxc_filter *filter, const vxc_epilogue *epilogue,
                                            const vxc_tensor *out);

/* Captures what `work` queues on a GPU context as a graph. */
VXC_API vxc_status vxc_private_capture(vxc_context *ctx, vxc_status (*work)(void *), void *argument,
                                       void **graph);

/* Sets *count, on the device, and launches the graph if there is one. */
VXC_API vxc_status vxc_private_replay(vxc_context *ctx, void *graph, int32_t *count, int32_t value);
VXC_API void vxc_private_release_graph(vxc_context *ctx, void *graph);

#endif
