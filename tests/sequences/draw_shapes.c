/* The kernel shapes of draw.h. */
#include "sequences/draw.h"
#include "support/shapes.h"

vxc_kernel_shape draw_shape(int dims, const int32_t *tensor_stride, int64_t most_offsets, bool transposed) {
    int32_t size = ONE_OF(int32_t, 3, 3, 3, 2, 2, 1, 5), stride = size == 2 || one_in(4) ? 2 : 1;
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(size, stride);
    if (one_in(2) || pow(size, dims) > (double)most_offsets)
        shape = random_shape(dims, most_offsets > 30 ? 30 : most_offsets > 1 ? most_offsets : 1);
    bool divides = transposed && !one_in(20);
    for (int axis = 0; divides && axis < dims; axis++)
        if (tensor_stride[axis] % shape.stride[axis]) shape.stride[axis] = 1;
    return shape;
}

vxc_kernel_shape *shape_argument(const vxc_kernel_shape *shape, int dims) {
    vxc_kernel_shape *copy = scratch(sizeof *copy);
    bool listed = shape->region == VXC_REGION_LIST;
    *copy = *shape;
    say("region=%d", shape->region);
    if (listed)
        say("offsets=%" PRId64, shape->offset_count);
    else
        say_axes("size", shape->size, dims);
    say_axes("stride", shape->stride, dims);
    say_axes("dilation", shape->dilation, dims);
    if (shape->region == VXC_REGION_PADDED) {
        say_axes("padding", shape->padding, dims);
        say_axes("extent", shape->extent, dims);
    }

    int axis = random_int(0, dims - 1);
    if (spoil("a stride or dilation that is not positive"))
        (one_in(2) ? copy->stride : copy->dilation)[axis] = ONE_OF(int32_t, 0, -1, INT32_MIN);
    if (spoil("no offsets")) {
        copy->size[axis] = 0;
        if (one_in(2)) copy->offsets = NULL;
        if (copy->offsets) copy->offset_count = 0;
    }
    if (spoil("bad padding")) copy->padding[axis] = shape->region == VXC_REGION_PADDED ? -1 : 1;
    if (!listed && spoil_as(STATUS(RANGE), "too many offsets")) copy->size[axis] = INT32_MAX;
    if (spoil("no region")) copy->region = (vxc_region)4;
    return spoil("no shape") ? NULL : sized(copy);
}

void judge_shape(const vxc_kernel_shape *shape, int dims, const int32_t *tensor_stride, bool transposed) {
    matrix offsets = oracle_offsets(shape, dims);
    for (int axis = 0; axis < dims; axis++) {
        double in = tensor_stride[axis], unit = transposed ? in / shape->stride[axis] : in;
        if (unit != floor(unit)) refuse(STATUS(INVALID));
        if (!transposed && in * shape->stride[axis] > INT32_MAX) refuse(STATUS(RANGE));
        for (int64_t j = 0; j < offsets.rows; j++)
            if (fabs(row_of(offsets, j)[axis]) * unit > INT32_MAX) refuse(STATUS(RANGE));
        /* Two offsets that fit may be further apart than int32 holds. */
        if (unit * shape->dilation[axis] > INT32_MAX) may_refuse(STATUS(RANGE));
    }
}
