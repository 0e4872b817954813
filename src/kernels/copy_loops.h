/* Copying rows, with a change of type, width or order. */
#ifndef VXC_KERNELS_COPY_LOOPS_H
#define VXC_KERNELS_COPY_LOOPS_H

#include "kernels/lanes.h"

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
    real v[VXC_LANES] = {0};
    if (from >= 0 && at.channel < a->in.channels) vxc_load(&a->in, from, at.channel, v);
    vxc_store(&a->out, at.row, at.channel, v);
}
VXC_REAL_LOOP(vxc_gather_rows, vxc_gather_rows_args)

/* out[index[r]] += in[r], where no index occurs twice. */
VXC_GENERIC void vxc_scatter_add_at(const vxc_gather_rows_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->out.channels);
    int64_t to = a->index ? a->index[at.row] : at.row;
    real v[VXC_LANES];
    real sum[VXC_LANES];
    vxc_load(&a->in, at.row, at.channel, v);
    vxc_load(&a->out, to, at.channel, sum);
    VXC_EACH_LANE(l) sum[l] += v[l];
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
/* Runs vxc_gather_rows over `rows` of `out`, which has channels. */
static inline vxc_status vxc_copy_rows(vxc_context *ctx, const vxc_tensor *in, const int32_t *index,
                                       vxc_rows rows, const vxc_tensor *out) {
    vxc_gather_rows_args args = {*in, *out, index, rows};
    return vxc_gather_rows(ctx, &args, vxc_item_count(rows.bound, out->channels), in->dtype);
}
#endif

#endif
