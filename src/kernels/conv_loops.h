/* The loops around a convolution's product: packing weights, the epilogue of the unfused paths, and the
 * channel-wise layer, which needs no product. */
#ifndef VXC_KERNELS_CONV_LOOPS_H
#define VXC_KERNELS_CONV_LOOPS_H

#include "kernels/conv.h"
#include "kernels/lanes.h"

typedef struct vxc_pack_args {
    vxc_plain_weights plain;
    vxc_packed_weights weights;
} vxc_pack_args;

/* `matrix` counts the offsets of every group. */
VXC_INLINE const char *vxc_plain_weight(const vxc_pack_args *a, int64_t matrix, int64_t in, int64_t out) {
    const vxc_packed_weights *w = &a->weights;
    int64_t group = vxc_div(matrix, w->volume);
    int64_t j = matrix - group * w->volume;
    if (a->plain.mirrored) j = w->volume - 1 - j;
    return a->plain.transposed
               ? vxc_address(&a->plain.values, j * w->out_channels + out, group * w->in_channels + in)
               : vxc_address(&a->plain.values, j * w->in_channels + in, group * w->out_channels + out);
}

VXC_GENERIC void vxc_pack_explicit_at(const vxc_pack_args *a, int64_t i) {
    const vxc_packed_weights *w = &a->weights;
    vxc_place at = vxc_place_of(i, w->out_channels);
    int64_t matrix = vxc_div(at.row, w->in_channels);
    real v[VXC_LANES];
    VXC_EACH_LANE(l) {
        real one[VXC_LANES];
        int64_t out = vxc_min(at.channel + l, w->out_channels - 1);
        vxc_load_at(vxc_plain_weight(a, matrix, at.row - matrix * w->in_channels, out), w->dtype, 1, one);
        v[l] = one[0];
    }
    vxc_store(&w->packed, at.row, at.channel, v);
}
VXC_REAL_LOOP(vxc_pack_explicit, vxc_pack_args)

typedef struct __attribute__((aligned(VXC_PIECE_BYTES))) vxc_piece {
    uint64_t halves[2];
} vxc_piece;

/* The first `count` elements of `size` bytes, `pitch` bytes apart. `size` is a constant at each call. */
VXC_INLINE vxc_piece vxc_gather_piece(const char *from, int64_t pitch, int64_t count, int size) {
    vxc_piece piece = {{0, 0}};
    VXC_UNROLL
    for (int e = 0; e < VXC_PIECE_BYTES / size; e++) {
        const void *at = from + (e < count ? e * pitch : 0);
        uint64_t bits = size == 2   ? *(const uint16_t *)at
                        : size == 4 ? *(const uint32_t *)at
                                    : *(const uint64_t *)at;
        piece.halves[e * size / 8] |= (e < count ? bits : 0) << e * size % 8 * 8;
    }
    return piece;
}

/* The tensor cores would cut the low 13 bits off; rounding halves that error and removes its bias. */
VXC_INLINE uint64_t vxc_round_to_tf32(uint64_t bits) {
    return (bits & 0x7FFFFFFF) < 0x7F7FF000 ? (bits + 0x1000) & 0xFFFFE000 : bits & 0xFFFFFFFF;
}

VXC_INLINE void vxc_pack_fused_at(const vxc_pack_args *a, int64_t i) {
    const vxc_packed_weights *w = &a->weights;
    int64_t columns = vxc_round_up(w->out_channels, VXC_COLUMN_GROUP);
    int64_t pieces = vxc_div(w->in_channels + w->packed.channels - 1, w->packed.channels);
    int64_t plane = vxc_div(i, columns);
    int64_t matrix = vxc_div(plane, pieces);
    int64_t in_channel = (plane - matrix * pieces) * w->packed.channels;
    int64_t out_channel = vxc_channel_of_column(i - plane * columns);
    vxc_piece piece = {{0, 0}};
    if (out_channel < w->out_channels) {
        int size = vxc_element_size(w->dtype);
        const char *from = vxc_plain_weight(a, matrix, in_channel, out_channel);
        int64_t pitch = (a->plain.transposed ? 1 : a->plain.values.stride) * size;
        int64_t count = w->in_channels - in_channel;
        if (size == 2) piece = vxc_gather_piece(from, pitch, count, 2);
        if (size == 4) piece = vxc_gather_piece(from, pitch, count, 4);
        if (size == 8) piece = vxc_gather_piece(from, pitch, count, 8);
    }
    VXC_UNROLL
    for (int h = 0; h < 2; h++)
        if (w->tf32)
            piece.halves[h] = vxc_round_to_tf32(piece.halves[h]) | vxc_round_to_tf32(piece.halves[h] >> 32)
                                                                       << 32;
    ((vxc_piece *)w->packed.data)[i] = piece;
}
VXC_LOOP(vxc_pack_fused, vxc_pack_args)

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
    if (finish->relu) vxc_rectify(v, (real)finish->negative_slope);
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

VXC_GENERIC void vxc_channelwise_at(const vxc_product *p, int64_t i) {
    const vxc_schedule *s = &p->schedule;
    const vxc_tensor *weights = p->plain.values.data ? &p->plain.values : &p->weights.packed;
    vxc_place at = vxc_place_of(i, p->in.channels);
    vxc_tile tile = vxc_queued_tile(s, at.row / VXC_TILE_ROWS);
    int32_t slot = (int32_t)(at.row % VXC_TILE_ROWS);
    int32_t row = vxc_tile_row(s, tile.index, slot);
    if (row < 0) return;
    real sum[VXC_LANES] = {0};
    for (int32_t n = 0; n < tile.used; n++) {
        int32_t source = vxc_tile_source(s, tile.index, n, slot);
        if (source < 0) continue;
        int32_t j = vxc_tile_offset(s, tile.index, n);
        real v[VXC_LANES];
        real w[VXC_LANES];
        vxc_load(&p->in, source, at.channel, v);
        vxc_load(weights, p->plain.mirrored ? s->volume - 1 - j : j, at.channel, w);
        VXC_EACH_LANE(l) sum[l] += v[l] * w[l];
    }
    vxc_finish_lanes(&p->finish, row, at.channel, sum);
}
VXC_REAL_LOOP(vxc_channelwise, vxc_product)

#endif
