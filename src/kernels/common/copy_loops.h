/* Copying rows, with a change of type, width or order. */
#ifndef VXC_KERNELS_COMMON_COPY_LOOPS_H
#define VXC_KERNELS_COMMON_COPY_LOOPS_H

#include "kernels/common/vector.h"

/* out[r] = in[index[r]], with zeros for a negative index and for channels that `in` lacks. */
typedef struct vxc_gather_rows_args {
    vxc_tensor in, out;
    const int32_t *index; /* NULL for r itself */
    vxc_rows rows;
} vxc_gather_rows_args;

VXC_GENERIC void vxc_gather_rows_at(const vxc_gather_rows_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->out.channels);
    if (at.row >= vxc_live(a->rows)) return;
    int64_t from = a->index ? a->index[at.row] : at.row;
    real v[VXC_VECTOR_WIDTH] = {0};
    if (from >= 0 && at.channel < a->in.channels) vxc_load(&a->in, from, at.channel, v);
    vxc_store(&a->out, at.row, at.channel, v);
}
VXC_REAL_LOOP(vxc_gather_rows, vxc_gather_rows_args)

/* The same for an `out` whose rows do not start on 16 bytes, with no index and no change of width. A GPU
 * stores single elements slowly, so the items are cut where `out` is aligned. A row has one more of them. */
VXC_GENERIC void vxc_realign_rows_at(const vxc_gather_rows_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->out.channels + VXC_VECTOR_WIDTH);
    if (at.row >= vxc_live(a->rows)) return;
    int32_t misfit =
        (int32_t)((uintptr_t)vxc_address(&a->out, at.row, 0) % 16) / vxc_element_size(a->out.dtype);
    int64_t begin = vxc_max(at.channel - misfit, 0);
    int64_t count = vxc_min(at.channel - misfit + VXC_VECTOR_WIDTH, a->out.channels) - begin;
    if (count <= 0) return;
    real v[VXC_VECTOR_WIDTH];
    vxc_load_at(vxc_address(&a->in, at.row, begin), a->in.dtype, count, v);
    vxc_store_at(vxc_address(&a->out, at.row, begin), a->out.dtype, count, v);
}
VXC_REAL_LOOP(vxc_realign_rows, vxc_gather_rows_args)

/* out[index[r]] += in[r], where no index occurs twice. */
VXC_GENERIC void vxc_scatter_add_at(const vxc_gather_rows_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->out.channels);
    int64_t to = a->index ? a->index[at.row] : at.row;
    real v[VXC_VECTOR_WIDTH];
    real sum[VXC_VECTOR_WIDTH];
    vxc_load(&a->in, at.row, at.channel, v);
    vxc_load(&a->out, to, at.channel, sum);
    VXC_EACH_ELEMENT(l) sum[l] += v[l];
    vxc_store(&a->out, to, at.channel, sum);
}
VXC_REAL_LOOP(vxc_scatter_add, vxc_gather_rows_args)

/* For the integer types; an item is one element. */
VXC_INLINE void vxc_copy_elements_at(const vxc_gather_rows_args *a, int64_t i) {
    int64_t row = vxc_div(i, a->out.channels);
    int64_t channel = i - row * a->out.channels;
    if (a->out.dtype == VXC_I32)
        vxc_int_row(&a->out, row)[channel] = vxc_int_row(&a->in, row)[channel];
    else
        *vxc_address(&a->out, row, channel) = *vxc_address(&a->in, row, channel);
}
VXC_LOOP(vxc_copy_elements, vxc_gather_rows_args)

#ifndef __CUDACC__
static inline bool vxc_stores_slowly(const vxc_tensor *out) {
    uint64_t misfit = (uintptr_t)out->data | (uint64_t)out->stride * (uint64_t)vxc_element_size(out->dtype);
    return misfit % 16 && out->channels >= 2 * (int64_t)VXC_VECTOR_WIDTH && out->dtype != VXC_F64;
}

/* Runs vxc_gather_rows over `rows` of `out`, which has channels. */
static inline vxc_status vxc_copy_rows(vxc_context *ctx, const vxc_tensor *in, const int32_t *index,
                                       vxc_rows rows, const vxc_tensor *out) {
    vxc_gather_rows_args args = {*in, *out, index, rows};
    if (!index && in->channels == out->channels && vxc_stores_slowly(out))
        return vxc_realign_rows(ctx, &args, vxc_item_count(rows.bound, out->channels + VXC_VECTOR_WIDTH),
                                in->dtype);
    return vxc_gather_rows(ctx, &args, vxc_item_count(rows.bound, out->channels), in->dtype);
}
#endif

#endif
