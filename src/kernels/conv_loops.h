/* The loops around a convolution's product: packing weights, and the epilogue of the unfused paths. */
#ifndef VXC_KERNELS_CONV_LOOPS_H
#define VXC_KERNELS_CONV_LOOPS_H

#include "kernels/conv.h"
#include "kernels/lanes.h"

typedef struct vxc_pack_args {
    vxc_tensor plain;
    vxc_packed_weights weights;
} vxc_pack_args;

/* Adjacent items take adjacent columns, so that they read adjacent weights. */
VXC_GENERIC void vxc_pack_fused_at(const vxc_pack_args *a, int64_t i) {
    const vxc_packed_weights *w = &a->weights;
    vxc_place group = vxc_place_of(i / VXC_COLUMN_GROUP, w->packed.channels);
    int64_t row = group.row * VXC_COLUMN_GROUP + i % VXC_COLUMN_GROUP;
    int64_t columns = vxc_round_up(w->out_channels, VXC_COLUMN_GROUP);
    int64_t j = vxc_div(row, columns);
    int64_t out_channel = vxc_channel_of_column(row - j * columns);
    real v[VXC_LANES] = {0};
    VXC_EACH_LANE(l) {
        if (out_channel < w->out_channels && group.channel + l < w->in_channels)
            vxc_load_one(&a->plain, j * w->in_channels + group.channel + l, out_channel, &v[l]);
        /* The tensor cores would cut the low 13 bits off; rounding halves that error and removes its bias. */
        if (w->tf32 && fabs(v[l]) < 0x1p127F)
            v[l] = vxc_bits_float((vxc_float_bits((float)v[l]) + 0x1000) & ~0x1FFFU);
    }
    vxc_store(&w->packed, row, group.channel, v);
}
VXC_REAL_LOOP(vxc_pack_fused, vxc_pack_args)

VXC_GENERIC void vxc_finish_lanes(const vxc_finish *finish, int64_t row, int64_t channel, real *v) {
    real part[VXC_LANES];
    if (finish->scale.data) {
        vxc_load(&finish->scale, 0, channel, part);
        VXC_EACH_LANE(l) v[l] *= part[l];
    }
    if (finish->bias.data) {
        vxc_load(&finish->bias, 0, channel, part);
        VXC_EACH_LANE(l) v[l] += part[l];
    }
    if (finish->residual.data) {
        vxc_load(&finish->residual, row, channel, part);
        VXC_EACH_LANE(l) v[l] += part[l];
    }
    VXC_EACH_LANE(l) v[l] = finish->relu && v[l] < 0 ? 0 : v[l];
    vxc_store(&finish->out, row, channel, v);
}

typedef struct vxc_finish_args {
    vxc_tensor sums;
    vxc_rows rows;
    vxc_finish finish;
} vxc_finish_args;

VXC_GENERIC void vxc_finish_sums_at(const vxc_finish_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->finish.out.channels);
    if (at.row >= vxc_live(a->rows)) return;
    real v[VXC_LANES] = {0};
    if (a->sums.data) vxc_load(&a->sums, at.row, at.channel, v);
    vxc_finish_lanes(&a->finish, at.row, at.channel, v);
}
VXC_REAL_LOOP(vxc_finish_sums, vxc_finish_args)

#endif
