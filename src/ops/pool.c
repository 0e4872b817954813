/* Local pooling and its gradient. */
#include "voxconv/pool.h"

#include "coords/kmap/kmap.h"
#include "kernels/common/copy_loops.h"
#include "kernels/reduce/pool_loops.h"

static vxc_status pool_window(vxc_kernel_shape *shape, int32_t dims) {
    vxc_kernel_shape ours;
    int64_t volume = 0;
    VXC_TRY(vxc_read_shape(shape, dims, &ours, &volume));
    if (ours.region != VXC_REGION_CUBE && ours.region != VXC_REGION_CROSS) return VXC_OK;
    for (int a = 0; a < dims; a++) {
        if (ours.size[a] != ours.stride[a]) return VXC_OK;
        ours.dilation[a] = 1;
    }
    ours.region = VXC_REGION_PADDED;
    return vxc_write_struct("shape", &ours, shape);
}

vxc_status vxc_pool_window(vxc_kernel_shape *shape, int32_t dims) {
    return vxc_blame(__func__, pool_window(shape, dims));
}

/* A tensor argument and the set whose rows it has. */
typedef struct operand {
    const char *name;
    const vxc_tensor *tensor;
    const vxc_coords *set;
} operand;

/* `read` may be any of the call's inputs, and `written` is sound. */
static vxc_status check_input(vxc_context *ctx, operand read, operand written) {
    VXC_TRY(vxc_check_like(ctx, read.name, read.tensor, written.name, written.tensor, VXC_ANY, VXC_ANY));
    VXC_REQUIRE(read.tensor->channels == written.tensor->channels,
                "%s has %" PRId64 " channels, but %s has %" PRId64, read.name, read.tensor->channels,
                written.name, written.tensor->channels);
    VXC_TRY(vxc_check_set_rows(read.name, read.tensor, read.set));
    return vxc_check_apart(written.name, written.tensor, read.name, read.tensor, false);
}

static vxc_status check_call(vxc_context *ctx, vxc_reduction reduction, operand read, operand written) {
    VXC_REQUIRE((uint32_t)reduction <= VXC_REDUCE_MAX, "reduction is %d, no vxc_reduction", (int)reduction);
    VXC_TRY(vxc_check_tensor(ctx, written.name, written.tensor, VXC_FLOAT_TYPES, VXC_ANY, VXC_ANY));
    VXC_TRY(vxc_check_set_rows(written.name, written.tensor, written.set));
    return check_input(ctx, read, written);
}

/* The result on a map that has no pair. */
static vxc_status write_zeros(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *out) {
    if (!set->bound || !out->channels) return VXC_OK;
    return vxc_copy_rows(ctx, &(vxc_tensor){.dtype = out->dtype}, NULL, vxc_set_rows(set), out);
}

static vxc_status forward(vxc_context *ctx, vxc_kmap *map, vxc_reduction reduction, const vxc_tensor *in,
                          const vxc_tensor *out) {
    VXC_TRY(vxc_check_kmap(ctx, map));
    VXC_TRY(check_call(ctx, reduction, (operand){"in", in, map->in}, (operand){"out", out, map->out}));
    if (vxc_kmap_is_empty(map) || !out->channels) return write_zeros(ctx, map->out, out);
    vxc_pool_args args = {.schedule = map->schedule, .reduction = reduction, .in = *in, .out = *out};
    bool picks = reduction == VXC_REDUCE_MAX || reduction == VXC_REDUCE_FIRST;
    return (picks ? vxc_pool_picks : vxc_pool_sums)(ctx, &args, vxc_walk_count(&args.schedule, out->channels),
                                                    out->dtype);
}

vxc_status vxc_pool_forward(vxc_context *ctx, vxc_kmap *map, vxc_reduction reduction, const vxc_tensor *in,
                            const vxc_tensor *out) {
    VXC_RETURN_CALL(ctx, ctx, forward(ctx, map, reduction, in, out));
}

static vxc_status take_notes(vxc_context *ctx, const vxc_kmap *map, vxc_pool_args *args) {
    vxc_layout scratch = {0};
    VXC_LAYOUT_ADD(&scratch, args->notes, map->out->bound);
    VXC_TRY(vxc_scratch(ctx, &scratch));
    return vxc_pool_notes(ctx, args, vxc_walk_count(&args->schedule, 1));
}

static vxc_status find_taken(vxc_context *ctx, const vxc_kmap *map, vxc_pool_args *args) {
    args->digits = 1;
    while ((int64_t)(map->schedule.volume - 1) >> 8 * args->digits) args->digits++;
    vxc_layout scratch = {0};
    VXC_LAYOUT_ADD(&scratch, args->taken, vxc_item_count(map->out->bound, args->in.channels) * args->digits);
    VXC_TRY(vxc_scratch(ctx, &scratch));
    return vxc_pool_taken(ctx, args, vxc_walk_count(&args->schedule, args->in.channels), args->in.dtype);
}

static vxc_status backward(vxc_context *ctx, vxc_kmap *map, vxc_reduction reduction, const vxc_tensor *in,
                           const vxc_tensor *grad_out, const vxc_tensor *grad_in) {
    VXC_TRY(vxc_check_kmap(ctx, map));
    operand written = {"grad_in", grad_in, map->in};
    VXC_TRY(check_call(ctx, reduction, (operand){"grad_out", grad_out, map->out}, written));
    if (reduction == VXC_REDUCE_MAX) VXC_TRY(check_input(ctx, (operand){"in", in, map->in}, written));
    if (vxc_kmap_is_empty(map) || !grad_in->channels) return write_zeros(ctx, map->in, grad_in);

    vxc_pool_args args = {.schedule = map->schedule, .reduction = reduction, .out = *grad_in};
    if (reduction == VXC_REDUCE_MAX) {
        args.in = *in;
        VXC_TRY(find_taken(ctx, map, &args));
    } else if (reduction != VXC_REDUCE_SUM) {
        VXC_TRY(take_notes(ctx, map, &args));
    }
    args.in = *grad_out;
    vxc_kmap *reverse = NULL;
    VXC_TRY(vxc_kmap_reverse(map, &reverse, &args.mirrored));
    args.schedule = reverse->schedule;
    vxc_status status = (reduction == VXC_REDUCE_MAX ? vxc_unpool_maxima : vxc_pool_sums)(
        ctx, &args, vxc_walk_count(&args.schedule, grad_in->channels), grad_in->dtype);
    vxc_kmap_release(reverse);
    return status;
}

vxc_status vxc_pool_backward(vxc_context *ctx, vxc_kmap *map, vxc_reduction reduction, const vxc_tensor *in,
                             const vxc_tensor *grad_out, const vxc_tensor *grad_in) {
    VXC_RETURN_CALL(ctx, ctx, backward(ctx, map, reduction, in, grad_out, grad_in));
}
