/* A kernel's offsets in coordinate units, and the recipe that names a derived set or a map. */
#ifndef VXC_COORDS_KMAP_WINDOW_H
#define VXC_COORDS_KMAP_WINDOW_H

#include "coords/hash/table.h"
#include "core/memory.h"
#include "voxconv/kmap.h"

/* A box, whose offsets on each axis are first + j * step with the first axis fastest, or else a list. */
typedef struct vxc_window {
    int32_t volume;
    int32_t listed;
    int32_t size[VXC_MAX_DIMS];
    int32_t first[VXC_MAX_DIMS];
    int32_t step[VXC_MAX_DIMS]; /* 0 where the size is 1 */
} vxc_window;

/* The places that a layer's outputs may have. */
typedef struct vxc_lattice {
    int32_t stride[VXC_MAX_DIMS];
    int32_t extent[VXC_MAX_DIMS]; /* in strides from 0, or 0 for no bounds */
} vxc_lattice;

VXC_INLINE bool vxc_lattice_has(const vxc_lattice *lattice, int a, int64_t x) {
    int64_t end = (int64_t)lattice->extent[a] * lattice->stride[a];
    return vxc_round_down(x, lattice->stride[a]) == x && (!end || (x >= 0 && x < end));
}

/* Adds offset j to *p. `list` is the window's list, if it has one. Returns false if the sum is outside int32.
 * If there is a `lattice`, a sum that is not on it gets the batch index -1. */
VXC_INLINE bool vxc_add_offset(const vxc_window *window, const vxc_point *list, int32_t j,
                               const vxc_lattice *lattice, vxc_point *p) {
    bool fits = true;
    int32_t rest = j;
    VXC_UNROLL
    for (int a = 0; a < VXC_MAX_DIMS; a++) {
        int64_t x = (int64_t)p->v[1 + a] + (window->listed ? list[j].v[1 + a] : window->first[a]);
        if (window->step[a]) {
            x += (int64_t)(rest % window->size[a]) * window->step[a];
            rest /= window->size[a];
        }
        if (lattice && !vxc_lattice_has(lattice, a, x)) p->v[0] = -1;
        fits = fits && vxc_fits_int32(x);
        p->v[1 + a] = (int32_t)x;
    }
    return fits;
}

typedef enum vxc_recipe_kind { VXC_RECIPE_MAP, VXC_RECIPE_STRIDE, VXC_RECIPE_REACH } vxc_recipe_kind;

#ifndef __CUDACC__

/* All that a cached object depends on besides its sets. It has no padding, and is compared as bytes. */
typedef struct vxc_recipe {
    int32_t kind;
    int32_t capacity;
    int32_t tensor_stride[VXC_MAX_DIMS]; /* of the layer's output; 0 in a map's recipe */
    int32_t extent[VXC_MAX_DIMS];        /* of an expanded set's grid; otherwise 0 */
    vxc_window window;
    vxc_point list[];
} vxc_recipe;

/* Checks the caller's `shape` on `dims` axes, and gives it in our version, with its number of offsets. */
vxc_status vxc_read_shape(const vxc_kernel_shape *shape, int32_t dims, vxc_kernel_shape *ours,
                          int64_t *volume);

static inline bool vxc_is_box(vxc_region region) {
    return region == VXC_REGION_CUBE || region == VXC_REGION_PADDED;
}

/* The size of the output grid of `shape`, which may have any region. Writes nothing if it fails. */
vxc_status vxc_output_extent(const vxc_kernel_shape *shape, int32_t dims, int32_t *extent);

size_t vxc_recipe_size(const vxc_recipe *recipe);

/* The recipes below are the caller's to free(), also after a failure. */
vxc_status vxc_recipe_copy(const vxc_recipe *recipe, vxc_recipe **out);

/* Checks `shape` and gives its offsets and output stride for a layer on `set`. */
vxc_status vxc_recipe_from_shape(const vxc_coords *set, const vxc_kernel_shape *shape, bool transposed,
                                 vxc_recipe **out);

void vxc_recipe_negate(vxc_recipe *recipe);

/* Adds room for the list to `layout`; once that is allocated, vxc_recipe_upload() fills it. */
void vxc_recipe_reserve(const vxc_recipe *recipe, vxc_layout *layout, vxc_point **list);
vxc_status vxc_recipe_upload(vxc_context *ctx, const vxc_recipe *recipe, vxc_point *list);

#endif

#endif
