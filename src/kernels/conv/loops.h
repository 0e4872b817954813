/* The loops around a convolution's product: packing weights, the epilogue of the unfused paths, and the
 * channel-wise layer, which needs no product. */
#ifndef VXC_KERNELS_CONV_LOOPS_H
#define VXC_KERNELS_CONV_LOOPS_H

#include "kernels/common/emulation.h"
#include "kernels/common/window_walk.h"
#include "kernels/conv/conv.h"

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
    real v[VXC_VECTOR_WIDTH];
    VXC_EACH_ELEMENT(l) {
        real one[VXC_VECTOR_WIDTH];
        int64_t out = vxc_min(at.channel + l, w->out_channels - 1);
        vxc_load_at(vxc_plain_weight(a, matrix, at.row - matrix * w->in_channels, out), w->dtype, 1, one);
        v[l] = one[0];
    }
    vxc_store(&w->packed, at.row, at.channel, v);
}
VXC_REAL_LOOP(vxc_pack_explicit, vxc_pack_args)

typedef struct __attribute__((aligned(VXC_VEC16_BYTES))) vxc_vec16 {
    uint64_t halves[2];
} vxc_vec16;

/* The first `count` elements of `size` bytes, `pitch` bytes apart. `size` is a constant at each call. */
VXC_INLINE vxc_vec16 vxc_gather_vec16(const char *from, int64_t pitch, int64_t count, int size) {
    vxc_vec16 vec16 = {{0, 0}};
    VXC_UNROLL
    for (int e = 0; e < VXC_VEC16_BYTES / size; e++) {
        const void *at = from + (e < count ? e * pitch : 0);
        uint64_t bits = size == 2   ? *(const uint16_t *)at
                        : size == 4 ? *(const uint32_t *)at
                                    : *(const uint64_t *)at;
        vec16.halves[e * size / 8] |= (e < count ? bits : 0) << e * size % 8 * 8;
    }
    return vec16;
}

/* The tensor cores would cut the low 13 bits off; rounding halves that error and removes its bias. */
VXC_INLINE uint64_t vxc_round_to_tf32(uint64_t bits) {
    return (bits & 0x7FFFFFFF) < 0x7F7FF000 ? (bits + 0x1000) & VXC_TF32_BITS : bits & 0xFFFFFFFF;
}

/* Stores the parts of four fp32 weights, for the i-th column. */
VXC_INLINE void vxc_store_split(vxc_vec16 *packed, int64_t i, vxc_vec16 values) {
    vxc_vec16 high = {{0, 0}};
    vxc_vec16 brackets = {{0, 0}};
    VXC_UNROLL
    for (int e = 0; e < 4; e++) {
        vxc_split_value split =
            vxc_split(vxc_bits_float((uint32_t)(values.halves[e / 2] >> e % 2 * 32)), VXC_SIDE_B);
        high.halves[e / 2] |= (uint64_t)split.high << e % 2 * 32;
        brackets.halves[e / 2] |= (uint64_t)split.bracket << e % 2 * 32;
    }
    packed[2 * i - i % 8] = high;
    packed[2 * i - i % 8 + 8] = brackets;
}

VXC_INLINE void vxc_pack_fused_at(const vxc_pack_args *a, int64_t i) {
    const vxc_packed_weights *w = &a->weights;
    int64_t columns = vxc_round_up(w->out_channels, VXC_COLUMN_GROUP);
    int64_t vec16s = vxc_div(w->in_channels + w->packed.channels - 1, w->packed.channels);
    int64_t plane = vxc_div(i, columns);
    int64_t matrix = vxc_div(plane, vec16s);
    int64_t in_channel = (plane - matrix * vec16s) * w->packed.channels;
    int64_t out_channel = vxc_channel_of_column(i - plane * columns);
    bool across = w->path == VXC_PATH_FUSED_FMA;
    if (across) {
        int64_t place = out_channel % VXC_VECTOR_WIDTH * w->packed.channels;
        in_channel += place / VXC_VECTOR_WIDTH;
        out_channel += place % VXC_VECTOR_WIDTH - out_channel % VXC_VECTOR_WIDTH;
    }
    vxc_vec16 vec16 = {{0, 0}};
    if (out_channel < w->out_channels && in_channel < w->in_channels) {
        int size = vxc_element_size(w->dtype);
        const char *from = vxc_plain_weight(a, matrix, in_channel, out_channel);
        int64_t pitch = (a->plain.transposed != across ? 1 : a->plain.values.stride) * size;
        int64_t count = across ? w->out_channels - out_channel : w->in_channels - in_channel;
        if (size == 2) vec16 = vxc_gather_vec16(from, pitch, count, 2);
        if (size == 4) vec16 = vxc_gather_vec16(from, pitch, count, 4);
        if (size == 8) vec16 = vxc_gather_vec16(from, pitch, count, 8);
    }
    VXC_UNROLL
    for (int h = 0; h < 2; h++)
        if (across && w->dtype == VXC_F32)
            vec16.halves[h] = vec16.halves[h] << 32 | vec16.halves[h] >> 32;
        else if (w->tf32)
            vec16.halves[h] = vxc_round_to_tf32(vec16.halves[h]) | vxc_round_to_tf32(vec16.halves[h] >> 32)
                                                                       << 32;
    if (w->emulated)
        vxc_store_split((vxc_vec16 *)w->packed.data, i, vec16);
    else
        ((vxc_vec16 *)w->packed.data)[i] = vec16;
}
VXC_LOOP(vxc_pack_fused, vxc_pack_args)

VXC_GENERIC void vxc_apply_epilogue(const vxc_epilogue_args *epilogue, int64_t row, int64_t channel,
                                    real *v) {
    real part[VXC_VECTOR_WIDTH];
    if (epilogue->scale.data) {
        vxc_load(&epilogue->scale, 0, channel, part);
        VXC_EACH_ELEMENT(l) v[l] *= part[l];
    }
    if (epilogue->bias.data) {
        vxc_load(&epilogue->bias, 0, channel, part);
        VXC_EACH_ELEMENT(l) v[l] += part[l];
    }
    if (epilogue->residual.data) {
        vxc_load(&epilogue->residual, row, channel, part);
        VXC_EACH_ELEMENT(l) v[l] += part[l];
    }
    if (epilogue->relu) vxc_rectify(v, (real)epilogue->negative_slope);
    vxc_store(&epilogue->out, row, channel, v);
}

typedef struct vxc_epilogue_loop_args {
    vxc_tensor sums;
    vxc_rows rows;
    vxc_epilogue_args epilogue;
} vxc_epilogue_loop_args;

VXC_GENERIC void vxc_epilogue_loop_at(const vxc_epilogue_loop_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->epilogue.out.channels);
    if (at.row >= vxc_live(a->rows)) return;
    real v[VXC_VECTOR_WIDTH] = {0};
    if (a->sums.data) vxc_load(&a->sums, at.row, at.channel, v);
    vxc_apply_epilogue(&a->epilogue, at.row, at.channel, v);
}
VXC_REAL_LOOP(vxc_epilogue_loop, vxc_epilogue_loop_args)

VXC_GENERIC void vxc_channelwise_at(const vxc_conv_problem *p, int64_t i) {
    const vxc_tensor *weights = p->plain.values.data ? &p->plain.values : &p->weights.packed;
    vxc_walk walk = vxc_begin_walk(&p->schedule, i, p->in.channels);
    real sums[VXC_BUNDLE][VXC_VECTOR_WIDTH] = {{0}};
    while (vxc_next_offset(&p->schedule, p->plain.mirrored, &walk)) {
        real v[VXC_BUNDLE][VXC_VECTOR_WIDTH], w[VXC_VECTOR_WIDTH];
        vxc_load_bundle(&p->in, walk.sources, walk.channel, v);
        vxc_load(weights, walk.offset, walk.channel, w);
        VXC_EACH_SOURCE(n, walk) { VXC_EACH_ELEMENT(l) sums[n][l] += v[n][l] * w[l]; }
    }
    VXC_EACH_OF_BUNDLE(n)
    if (walk.rows[n] >= 0) vxc_apply_epilogue(&p->epilogue, walk.rows[n], walk.channel, sums[n]);
}
VXC_REAL_LOOP(vxc_channelwise, vxc_conv_problem)

#endif
