/* Coordinate sets and the manager that caches what is derived from them. */
#ifndef VOXCONV_COORDS_H
#define VOXCONV_COORDS_H

#include <math.h>

#include "tensor.h"

#define VXC_MAX_DIMS 7         /* spatial axes */
#define VXC_MAX_ROWS (1 << 30) /* rows of a set, and points or candidate rows that go into one */
#define VXC_EVERY_AXIS(v)                                                                                    \
    { v, v, v, v, v, v, v }

/* Caches derived sets and kernel maps, and drops each when a set that it came from is released. */
typedef struct vxc_manager vxc_manager;

/* `dims` is D, the number of spatial axes of all its sets: 1 to VXC_MAX_DIMS. */
VXC_API vxc_status vxc_manager_create(vxc_context *ctx, int32_t dims, vxc_manager **out);
VXC_API void vxc_manager_release(vxc_manager *manager);

/* An immutable, reference-counted list of distinct int32 rows (batch, x1..xD). Each x is a multiple of its
 * axis's tensor stride; any int32 will do. Each batch index is in [0, batch size).
 *
 * The host knows a set's capacity; its count is on the device until vxc_coords_count() fetches it. A tensor
 * that goes with a set has as many rows as the fetched count, or as the capacity. Rows past the count are
 * neither read nor written.
 *
 * Faults that only the data can show are VXC_ERR_RANGE, VXC_ERR_DUPLICATE and VXC_ERR_OVERFLOW. On the CPU
 * the call that makes the set returns them. On a GPU the set, and every set derived from it, turns out empty,
 * and vxc_coords_count() returns the fault, or else the next vxc_context_synchronize() does.
 *
 * A set with D = 0 is ragged rows, which need not be distinct. See ragged.h. */
typedef struct vxc_coords vxc_coords;

/* Sends each of N items, such as points, to a row of a set or to none. See rowmap.h. */
typedef struct vxc_rowmap vxc_rowmap;

typedef struct vxc_coords_options {
    size_t struct_size;
    int32_t batch_size; /* items may have no rows */
    int32_t tensor_stride[VXC_MAX_DIMS];
    int64_t capacity; /* the most rows allowed; 0 for as many as the input could give */
} vxc_coords_options;

#define VXC_COORDS_OPTIONS_INIT                                                                              \
    { sizeof(vxc_coords_options), 1, VXC_EVERY_AXIS(1), 0 }

/* Copies `rows`, VXC_I32 [N, 1 + D], which must be distinct, and keeps their order. */
VXC_API vxc_status vxc_coords_create(vxc_manager *manager, const vxc_tensor *rows,
                                     const vxc_coords_options *options, vxc_coords **out);

/* Keeps the first occurrence of each row. `map`, which may be NULL, receives where each row went. */
VXC_API vxc_status vxc_coords_unique(vxc_manager *manager, const vxc_tensor *rows,
                                     const vxc_coords_options *options, vxc_coords **out, vxc_rowmap **map);

/* Rounding decides the voxel of a point on a border, and a scan that is stored in whole centimetres has many
 * there. These two say how (p - origin) / size is rounded, so that it can match a network's training code. */
typedef enum vxc_grid_precision {
    VXC_PRECISION_F64 = 0,
    VXC_PRECISION_F32 = 1,          /* p, the grid's numbers and each result are rounded to float */
    VXC_PRECISION_F64_THEN_F32 = 2, /* only the quotient is */
    VXC_PRECISION_OF_POINTS = 3,    /* VXC_PRECISION_F32 for VXC_F32 points, and else VXC_PRECISION_F64 */
    VXC_PRECISION_OF_POINTS_THEN_F32 = 4 /* the same, but else VXC_PRECISION_F64_THEN_F32 */
} vxc_grid_precision;

typedef enum vxc_grid_scaling {
    VXC_SCALING_DIVIDE = 0,
    VXC_SCALING_MULTIPLY = 1,    /* by 1 / size, computed in double and then rounded to the precision */
    VXC_SCALING_MULTIPLY_F32 = 2 /* the same, except that in float the size is rounded first */
} vxc_grid_scaling;

typedef struct vxc_voxel_grid {
    size_t struct_size;
    double size[VXC_MAX_DIMS];
    double origin[VXC_MAX_DIMS];
    double lower[VXC_MAX_DIMS]; /* points are kept where lower <= p < upper */
    double upper[VXC_MAX_DIMS];
    vxc_grid_precision precision;
    vxc_grid_scaling scaling;
} vxc_voxel_grid;

#define VXC_VOXEL_GRID_INIT(size)                                                                            \
    {                                                                                                        \
        sizeof(vxc_voxel_grid), VXC_EVERY_AXIS((double)(size)), VXC_EVERY_AXIS(0),                           \
            VXC_EVERY_AXIS(-HUGE_VAL), VXC_EVERY_AXIS(HUGE_VAL), VXC_PRECISION_F64, VXC_SCALING_DIVIDE       \
    }

/* Puts point p in voxel floor((p - origin) / size), by default in double, then rounded down to the tensor
 * stride. Voxels come in order of their first point. Points that are cropped or not finite are dropped.
 *   points  VXC_F32 or VXC_F64 [N, D or more]; the first D columns are the position
 *   batch   VXC_I32 [N, 1], or NULL for item 0
 *   map     receives the point-to-voxel map for vxc_reduce(); may be NULL */
VXC_API vxc_status vxc_voxelize(vxc_manager *manager, const vxc_tensor *points, const vxc_tensor *batch,
                                const vxc_voxel_grid *grid, const vxc_coords_options *options,
                                vxc_coords **out, vxc_rowmap **map);

/* The distinct floor(x / T) * T, where T is the set's tensor stride times `stride` (D values), in order of
 * first occurrence. Cached. `capacity` is as in vxc_coords_options. A stride of 1 gives the set itself,
 * whatever the capacity. */
VXC_API vxc_status vxc_coords_stride(vxc_coords *set, const int32_t *stride, int64_t capacity,
                                     vxc_coords **out);

/* Keeps, in order, the rows where `mask`, VXC_U8 [rows, 1], is not 0. `map`, which may be NULL, sends each
 * kept row to its row in `set`: vxc_gather() along it prunes features. Not cached. */
VXC_API vxc_status vxc_coords_prune(vxc_coords *set, const vxc_tensor *mask, int64_t capacity,
                                    vxc_coords **out, vxc_rowmap **map);

/* The rows of `count` >= 1 sets of one manager and tensor stride, in order of first occurrence. The batch
 * size is the largest of theirs. See vxc_combine() for the features. Not cached. */
VXC_API vxc_status vxc_coords_union(vxc_coords *const *sets, int32_t count, int64_t capacity,
                                    vxc_coords **out);

/* Adds a reference and returns the set. */
VXC_API vxc_coords *vxc_coords_retain(vxc_coords *set);
VXC_API void vxc_coords_release(vxc_coords *set);

/* Waits for the count the first time, unless the host knows it. After VXC_ERR_OVERFLOW *count is the number
 * of rows that was needed, which the message also gives; after another failure it is 0. */
VXC_API vxc_status vxc_coords_count(vxc_coords *set, int64_t *count);

typedef struct vxc_coords_info {
    size_t struct_size;
    uint64_t id;     /* never 0, and never reused by the manager */
    uint64_t parent; /* the id of the set that this one was derived from, or 0 */
    int64_t capacity;
    int64_t count;      /* this and the next two are -1 until the host knows the count */
    int64_t non_finite; /* points that vxc_voxelize() dropped for a NaN or infinite position */
    int64_t cropped;    /* and for lying outside the grid's range */
    int32_t dims;
    int32_t batch_size;
    int32_t tensor_stride[VXC_MAX_DIMS];
    int32_t reserved;
} vxc_coords_info;

#define VXC_COORDS_INFO_INIT                                                                                 \
    { sizeof(vxc_coords_info), 0, 0, 0, 0, 0, 0, 0, 0, {0}, 0 }

/* Does not wait. */
VXC_API vxc_status vxc_coords_get_info(const vxc_coords *set, vxc_coords_info *info);

/* Writes the rows to `out`, VXC_I32 [rows, 1 + D], on the context's device. */
VXC_API vxc_status vxc_coords_read(const vxc_coords *set, const vxc_tensor *out);

#endif
