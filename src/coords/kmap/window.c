#include "coords/kmap/window.h"

#include <stdlib.h>
#include <string.h>

#include "coords/sets/set.h"
#include "core/gate/gate.h"

static int32_t list_length(const vxc_recipe *recipe) {
    return recipe->window.listed ? recipe->window.volume : 0;
}

size_t vxc_recipe_size(const vxc_recipe *recipe) {
    return sizeof *recipe + (size_t)list_length(recipe) * sizeof *recipe->list;
}

vxc_status vxc_recipe_copy(const vxc_recipe *recipe, vxc_recipe **out) {
    *out = malloc(vxc_recipe_size(recipe));
    VXC_REQUIRE_HOST_MEMORY(*out);
    memcpy(*out, recipe, vxc_recipe_size(recipe));
    return VXC_OK;
}

static vxc_status check_positive(const char *name, const int32_t *values, int32_t dims) {
    for (int a = 0; a < dims; a++)
        VXC_REQUIRE(values[a] > 0, "shape->%s[%d] is %d, not positive", name, a, values[a]);
    return VXC_OK;
}

/* Padding on another region is refused, since ignoring it would shift every window unnoticed. */
static vxc_status check_padded_field(const char *name, const int32_t *values, int32_t dims,
                                     vxc_region region) {
    for (int a = 0; a < dims; a++) {
        VXC_REQUIRE(values[a] >= 0, "shape->%s[%d] is negative: %d", name, a, values[a]);
        VXC_REQUIRE(!values[a] || region == VXC_REGION_PADDED,
                    "shape->%s[%d] is %d, but shape->region is not VXC_REGION_PADDED", name, a, values[a]);
    }
    return VXC_OK;
}

static vxc_status count_offsets(const vxc_kernel_shape *shape, int32_t dims, int64_t *volume) {
    if (shape->region == VXC_REGION_LIST) {
        VXC_REQUIRE(shape->offset_count > 0, "shape->offset_count is %" PRId64 ", not positive",
                    shape->offset_count);
        VXC_REQUIRE_ARG(shape->offsets);
        *volume = shape->offset_count;
        return VXC_OK;
    }
    bool cross = shape->region == VXC_REGION_CROSS;
    VXC_REQUIRE(cross || vxc_is_box(shape->region), "shape->region is %d, no vxc_region", (int)shape->region);
    VXC_TRY(check_positive("size", shape->size, dims));
    *volume = 1;
    for (int a = 0; a < dims && *volume <= VXC_MAX_VOLUME; a++) {
        VXC_REQUIRE(!cross || shape->size[a] % 2, "shape->size[%d] is %d, but a cross needs odd sizes", a,
                    shape->size[a]);
        *volume = cross ? *volume + shape->size[a] - 1 : *volume * shape->size[a];
    }
    return VXC_OK;
}

vxc_status vxc_read_shape(const vxc_kernel_shape *shape, int32_t dims, vxc_kernel_shape *ours,
                          int64_t *volume) {
    VXC_REQUIRE_ARG(shape);
    VXC_REQUIRE(dims >= 1 && dims <= VXC_MAX_DIMS, "dims is %d, not 1 to %d", dims, VXC_MAX_DIMS);
    *ours = (vxc_kernel_shape)VXC_KERNEL_SHAPE_INIT(1, 1);
    VXC_TRY(vxc_read_struct("shape", shape, ours));
    VXC_TRY(check_positive("stride", ours->stride, dims));
    VXC_TRY(check_positive("dilation", ours->dilation, dims));
    VXC_TRY(count_offsets(ours, dims, volume));
    VXC_ENSURE(*volume <= VXC_MAX_VOLUME, VXC_ERR_RANGE, "shape has more than VXC_MAX_VOLUME (%d) offsets",
               VXC_MAX_VOLUME);
    VXC_TRY(check_padded_field("padding", ours->padding, dims, ours->region));
    return check_padded_field("extent", ours->extent, dims, ours->region);
}

vxc_status vxc_output_extent(const vxc_kernel_shape *shape, int32_t dims, int32_t *extent) {
    vxc_kernel_shape ours;
    int64_t volume = 0;
    int32_t result[VXC_MAX_DIMS] = {0};
    VXC_TRY(vxc_read_shape(shape, dims, &ours, &volume));
    VXC_REQUIRE_ARG(extent);
    for (int a = 0; a < dims; a++) {
        if (!ours.extent[a]) continue;
        int64_t padded = ours.extent[a] + 2 * (int64_t)ours.padding[a];
        int64_t span = (int64_t)ours.dilation[a] * (ours.size[a] - 1) + 1;
        VXC_REQUIRE(span <= padded,
                    "shape->extent[%d] is %" PRId64 " with its padding, less than the window's %" PRId64
                    " cells",
                    a, padded, span);
        int64_t cells = (padded - span) / ours.stride[a] + 1;
        VXC_ENSURE(vxc_fits_int32(cells), VXC_ERR_RANGE,
                   "shape->extent[%d] and its padding give an output extent outside int32", a);
        result[a] = (int32_t)cells;
    }
    memcpy(extent, result, (size_t)dims * sizeof *extent);
    return VXC_OK;
}

vxc_status vxc_kernel_output_extent(const vxc_kernel_shape *shape, int32_t dims, int32_t *extent) {
    return vxc_blame(__func__, vxc_output_extent(shape, dims, extent));
}

/* `taps` times `unit`, which must also fit when negated. */
static vxc_status scale(int64_t taps, int64_t unit, int32_t *out) {
    int64_t offset = 0;
    VXC_ENSURE(!__builtin_mul_overflow(taps, unit, &offset) && offset >= -INT32_MAX && offset <= INT32_MAX,
               VXC_ERR_RANGE,
               "shape has an offset that, times the dilation and tensor stride, is outside int32");
    *out = (int32_t)offset;
    return VXC_OK;
}

static vxc_status fill_box_axis(const vxc_kernel_shape *shape, int a, int64_t cell, vxc_window *window) {
    int32_t size = shape->size[a];
    int64_t dilation = shape->dilation[a];
    bool centred = shape->region == VXC_REGION_CUBE && size % 2;
    int64_t lowest = centred ? -(size / 2) * dilation : -shape->padding[a];
    int32_t last = 0;
    window->size[a] = size;
    VXC_TRY(scale(lowest + (size - 1) * dilation, cell, &last));
    VXC_TRY(scale(lowest, cell, &window->first[a]));
    return scale(size > 1 ? dilation : 0, cell, &window->step[a]);
}

static vxc_status fill_axis(const vxc_kernel_shape *shape, int32_t dims, int a, int64_t cell,
                            vxc_recipe *recipe) {
    if (!recipe->window.listed) return fill_box_axis(shape, a, cell, &recipe->window);
    int64_t unit = cell * shape->dilation[a];
    if (shape->region == VXC_REGION_LIST) {
        for (int64_t j = 0; j < shape->offset_count; j++)
            VXC_TRY(scale(shape->offsets[j * dims + a], unit, &recipe->list[j].v[1 + a]));
        return VXC_OK;
    }
    vxc_point *arm = recipe->list; /* its entries for this axis start at 1 */
    for (int before = 0; before < a; before++) arm += shape->size[before] - 1;
    int32_t size = shape->size[a];
    for (int32_t j = 1; j < size; j++) VXC_TRY(scale(j <= size / 2 ? j : j - size, unit, &arm[j].v[1 + a]));
    return VXC_OK;
}

static vxc_status output_stride(int a, int32_t in, int32_t stride, bool transposed, int32_t *out) {
    VXC_REQUIRE(!transposed || in % stride == 0,
                "the input's tensor stride on axis %d is %d, not a multiple of shape->stride, %d", a, in,
                stride);
    int64_t result = transposed ? in / stride : (int64_t)in * stride;
    VXC_ENSURE(vxc_fits_int32(result), VXC_ERR_RANGE,
               "the tensor stride on axis %d, %d, times the stride, %d, is outside int32", a, in, stride);
    *out = (int32_t)result;
    return VXC_OK;
}

vxc_status vxc_recipe_from_shape(const vxc_coords *set, const vxc_kernel_shape *shape, bool transposed,
                                 vxc_recipe **out) {
    int32_t dims = set->info.dims;
    vxc_kernel_shape ours;
    int64_t volume = 0;
    VXC_TRY(vxc_read_shape(shape, dims, &ours, &volume));

    bool listed = !vxc_is_box(ours.region);
    vxc_recipe *recipe = *out =
        calloc(1, sizeof *recipe + (listed ? (size_t)volume : 0) * sizeof *recipe->list);
    VXC_REQUIRE_HOST_MEMORY(recipe);
    recipe->window = (vxc_window){.volume = (int32_t)volume, .listed = listed, .size = VXC_EVERY_AXIS(1)};
    for (int a = 0; a < VXC_MAX_DIMS; a++) recipe->tensor_stride[a] = 1;
    for (int a = 0; a < dims; a++) {
        int32_t in = set->info.tensor_stride[a];
        VXC_TRY(output_stride(a, in, ours.stride[a], transposed, &recipe->tensor_stride[a]));
        VXC_TRY(fill_axis(&ours, dims, a, vxc_min(in, recipe->tensor_stride[a]), recipe));
    }
    return VXC_OK;
}

void vxc_recipe_negate(vxc_recipe *recipe) {
    for (int a = 0; a < VXC_MAX_DIMS; a++) {
        recipe->window.first[a] *= -1;
        recipe->window.step[a] *= -1;
        for (int32_t j = 0; j < list_length(recipe); j++) recipe->list[j].v[1 + a] *= -1;
    }
}

void vxc_recipe_reserve(const vxc_recipe *recipe, vxc_layout *layout, vxc_point **list) {
    VXC_LAYOUT_ADD(layout, *list, list_length(recipe));
}

vxc_status vxc_recipe_upload(vxc_context *ctx, const vxc_recipe *recipe, vxc_point *list) {
    if (!recipe->window.listed) return VXC_OK;
    return vxc_put(ctx, (int32_t *)list, (const int32_t *)recipe->list,
                   (int64_t)list_length(recipe) * VXC_POINT_WIDTH);
}
