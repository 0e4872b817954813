/* What a plan needs of the engine beyond its public API. These are exported for voxconv_runtime of the same
 * version alone, and no promise covers them. */
#ifndef VXC_OPS_PLAN_SUPPORT_H
#define VXC_OPS_PLAN_SUPPORT_H

#include "coords/rows.h"
#include "kernels/rowwise/chain.h"
#include "voxconv/combine.h"
#include "voxconv/conv.h"
#include "voxconv/dense.h"
#include "voxconv/runtime/points.h"

/* What decides the sizes and places of a frame's memory. With 0 threads the context keeps its own number. */
typedef struct vxc_frame_setting {
    vxc_allocator allocator;
    int32_t threads;
    vxc_allocator displaced; /* the context's own, while the frame runs */
} vxc_frame_setting;

/* A frame as a CUDA graph, or with no executable none. */
typedef struct vxc_frame_graph {
    void *executable;
    void (*release)(vxc_context *ctx, void *executable);
} vxc_frame_graph;

/* Calls `work`. Meanwhile the context works in `setting`, whose threads are then filled in, caches nothing,
 * and learns no count, on the CPU either. The same calls then ask for the same memory whatever the data.
 *
 * With `graph`, which needs a GPU context, what `work` queues is captured in it rather than run. */
VXC_API vxc_status vxc_private_run_frame(vxc_context *ctx, vxc_frame_setting *setting,
                                         vxc_status (*work)(void *), void *argument, vxc_frame_graph *graph);

/* In a frame that is being captured, what `work` queues follows the earlier work, and runs beside the later
 * work until the next call with no `work`. That one joins all branches, and must come after a failure too. */
VXC_API vxc_status vxc_private_branch(vxc_context *ctx, vxc_status (*work)(void *), void *argument);

/* Sets *count, on the device, and launches the graph if there is one. */
VXC_API vxc_status vxc_private_replay(vxc_context *ctx, const vxc_frame_graph *graph, int32_t *count,
                                      int32_t value);

/* A tensor argument, and the shape that it must have: -1 for any size. */
typedef enum vxc_frame_types {
    VXC_FRAME_POINTS,
    VXC_FRAME_FEATURES,
    VXC_FRAME_INDEX,
    VXC_FRAME_BYTES
} vxc_frame_types;
VXC_API vxc_status vxc_private_check_tensor(vxc_context *ctx, const char *name, const vxc_tensor *tensor,
                                            vxc_frame_types types, int64_t rows, int64_t channels);

/* Points with their features and batch indices. The last may have no data. */
typedef struct vxc_point_batch {
    vxc_tensor positions, features, batch;
} vxc_point_batch;

/* Point i has the number at first + i * step, times `scale`. With no `first` that number is 1. */
typedef struct vxc_point_column {
    const uint8_t *first;
    int64_t step;
    vxc_field_type type;
    double scale;
} vxc_point_column;

/* In bytes, or 0 for no vxc_field_type. */
VXC_INLINE int32_t vxc_field_size(vxc_field_type type) {
    switch (type) {
    case VXC_FIELD_INT8:
    case VXC_FIELD_UINT8: return 1;
    case VXC_FIELD_INT16:
    case VXC_FIELD_UINT16:
    case VXC_FIELD_FLOAT16: return 2;
    case VXC_FIELD_INT32:
    case VXC_FIELD_UINT32:
    case VXC_FIELD_FLOAT32: return 4;
    case VXC_FIELD_INT64:
    case VXC_FIELD_UINT64:
    case VXC_FIELD_FLOAT64: return 8;
    }
    return 0;
}

/* `tensors.positions` has the number of rows even if it has no data. */
typedef struct vxc_point_source {
    vxc_point_batch tensors;
    const int32_t *count; /* on the device, or NULL for all the rows */
    int64_t column_count; /* 0; or those of the axes; or those and the features */
    vxc_point_column *columns;
    bool big_endian;
    const vxc_coords *set; /* if not NULL, its voxels are the points, and nothing else is read or recorded */
} vxc_point_source;

/* What a frame leaves for the host: this, and then the state of each stage. */
typedef struct vxc_frame_record {
    uint64_t fault;                                   /* of the voxels before their cap */
    int32_t voxels, points_of_voxels, surplus_points; /* as in vxc_dropped */
} vxc_frame_record;

static inline vxc_set_state *vxc_recorded_stages(vxc_frame_record *record) {
    return (vxc_set_state *)(record + 1);
}

static inline size_t vxc_record_bytes(int64_t stages) {
    return sizeof(vxc_frame_record) + (size_t)stages * sizeof(vxc_set_state);
}

/* Copies the points to `to`, whose other rows get NaN positions, and starts the record with their number as
 * stage 0. If that does not fit, no point is copied. */
VXC_API vxc_status vxc_private_load_points(vxc_context *ctx, const vxc_point_source *from,
                                           const vxc_point_batch *to, vxc_frame_record *record);

VXC_API vxc_status vxc_private_record_stage(vxc_context *ctx, const vxc_coords *set, vxc_set_state *stage);

/* Waits, copies the record of `count` stages to the host, and returns the first fault, with its stage. The
 * copy's counts are then as in vxc_stage_info. */
VXC_API vxc_status vxc_private_read_record(vxc_context *ctx, const vxc_frame_record *record, int64_t count,
                                           vxc_frame_record *copy, int64_t *faulty);

/* Gives a NaN position to each point that `map`, from vxc_voxelize(), sends to a voxel past the first `most`
 * of its batch item. */
VXC_API vxc_status vxc_private_cap_voxels(vxc_context *ctx, const vxc_rowmap *map, int64_t most,
                                          const vxc_tensor *positions, vxc_frame_record *record);

/* vxc_reduce() of only the first `most` items of each row. */
VXC_API vxc_status vxc_private_reduce_first(vxc_context *ctx, vxc_rowmap *map, vxc_reduction reduction,
                                            int64_t most, const vxc_tensor *in, const vxc_tensor *out,
                                            vxc_frame_record *record);

/* Copies rows between any floating types. With no `map` they are the rows of `set`, or with NULL all rows.
 *
 * With a `map` this is vxc_gather(), or with no `in` vxc_rowmap_read(), except that `out` may have any number
 * of rows. Those past the map's items count as items that go nowhere. With no `in`, `out` may also have all
 * of the columns below, each of which is -1 for such an item. */
enum { VXC_COLUMN_OF_ROW, VXC_COLUMN_OF_ITEM, VXC_COLUMN_OF_BATCH_ITEM, VXC_MAP_COLUMNS };
VXC_API vxc_status vxc_private_copy_rows(vxc_context *ctx, const vxc_coords *set, const vxc_rowmap *map,
                                         const vxc_tensor *in, const vxc_tensor *out);

/* vxc_filter_apply() for a linear layer. */
VXC_API vxc_status vxc_private_apply_by_row(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                            const vxc_filter *filter, const vxc_epilogue *epilogue,
                                            const vxc_tensor *out);

/* Runs a chain on the rows of `set`, or with NULL on all. A function along channels is the only link. */
VXC_API vxc_status vxc_private_compute_rows(vxc_context *ctx, const vxc_coords *set, const vxc_link *links,
                                            int32_t count, const vxc_tensor *in, const vxc_tensor *out);

/* Fills a mask for vxc_coords_prune() as VXC_OP_PRUNE says. If `ks` has data, it has each batch item's k. */
VXC_API vxc_status vxc_private_select(vxc_context *ctx, const vxc_coords *set, vxc_operand scores, int64_t k,
                                      const vxc_tensor *ks, const vxc_tensor *mask);

/* As in VXC_OP_DENSE. */
typedef struct vxc_folding {
    const int32_t *axes;
    bool reversed;
} vxc_folding;

/* vxc_to_dense(), except that a row at no cell is a fault of the set's stage, which has been recorded. With
 * `folding`, `dense` has a row for each cell. */
VXC_API vxc_status vxc_private_to_dense(vxc_context *ctx, const vxc_coords *set, const vxc_dense_grid *grid,
                                        const vxc_folding *folding, const vxc_tensor *in,
                                        const vxc_tensor *dense, vxc_set_state *stage);

/* For the engine's side of these. It is like VXC_RETURN_CALL, but leaves the message for the public call to
 * put its name on. */
#define VXC_RETURN_IN_SCOPE(ctx, work)                                                                       \
    do {                                                                                                     \
        vxc_status scope_status = vxc_enter(ctx);                                                            \
        if (scope_status == VXC_OK) scope_status = (work);                                                   \
        return vxc_leave(ctx, NULL, scope_status);                                                           \
    } while (0)

#endif
