#include "kernels/conv/cpu_epilogue.h"

#include <string.h>

#include "kernels/common/half_arrays.h"
#include "kernels/conv/loops.h"

enum { STRIP_CHANNELS = 32 * VXC_VECTOR_WIDTH };

static bool is_f32_or_absent(const vxc_tensor *part) { return !part->data || part->dtype == VXC_F32; }

/* vxc_apply_epilogue() for a whole row in which all is fp32, as loops that the compiler vectorises. */
static void apply_f32_epilogue(const vxc_epilogue_args *epilogue, int64_t row, float *restrict v) {
    int64_t channels = epilogue->out.channels;
    const float *scale = epilogue->scale.data;
    const float *bias = epilogue->bias.data;
    const float *residual =
        epilogue->residual.data ? (const float *)vxc_address(&epilogue->residual, row, 0) : NULL;
    float slope = (float)epilogue->negative_slope;
    for (int64_t c = 0; scale && c < channels; c++) v[c] *= scale[c];
    for (int64_t c = 0; bias && c < channels; c++) v[c] += bias[c];
    for (int64_t c = 0; residual && c < channels; c++) v[c] += residual[c];
    if (epilogue->relu && slope == 0)
        for (int64_t c = 0; c < channels; c++) v[c] = v[c] < 0 ? 0 : v[c];
    else if (epilogue->relu)
        for (int64_t c = 0; c < channels; c++) v[c] = v[c] < 0 ? v[c] * slope : v[c];
    memcpy(vxc_address(&epilogue->out, row, 0), v, (size_t)channels * sizeof *v);
}

/* Some columns of an epilogue that ends in 16 bits. Absent parts are 1 and -0, which change no bit. */
typedef struct strip {
    double scale[STRIP_CHANNELS], bias[STRIP_CHANNELS];
    float residual[STRIP_CHANNELS]; /* of the current row */
    int64_t channels;               /* rounded up to whole vectors */
    double slope;                   /* 1 without a ReLU */
} strip;

static void load_strip(const vxc_epilogue_args *epilogue, int64_t first, int64_t channels, strip *s) {
    s->channels = vxc_round_up(channels, VXC_VECTOR_WIDTH);
    s->slope = epilogue->relu ? epilogue->negative_slope : 1;
    for (int64_t c = 0; c < s->channels; c++) s->scale[c] = 1, s->bias[c] = s->residual[c] = -0.0F;
    for (int64_t c = 0; c < channels; c += VXC_VECTOR_WIDTH) {
        if (epilogue->scale.data) vxc_load(&epilogue->scale, 0, first + c, s->scale + c);
        if (epilogue->bias.data) vxc_load(&epilogue->bias, 0, first + c, s->bias + c);
    }
}

/* The arithmetic of vxc_apply_epilogue(), in double like it, up to the narrowing. */
VXC_INLINE void apply_strip(const strip *s, float *restrict v) {
    for (int64_t c = 0; c < s->channels; c++) {
        double x = v[c] * s->scale[c] + s->bias[c] + s->residual[c];
        uint32_t above = vxc_float_bits(vxc_round_to_odd(x));
        uint32_t below = s->slope == 0 ? 0 : vxc_float_bits(vxc_round_to_odd(x * s->slope));
        v[c] = vxc_bits_float(vxc_select_bits(x < 0, below, above));
    }
}

static void apply_on_any(const strip *s, float *restrict v) { apply_strip(s, v); }
VXC_FOR_AVX2 static void apply_on_avx2(const strip *s, float *restrict v) { apply_strip(s, v); }

static void store_as_halves(const vxc_conv_problem *p, int32_t tile, vxc_tensor sums) {
    const vxc_epilogue_args *epilogue = &p->epilogue;
    vxc_isa isa = vxc_best_isa();
    const vxc_converter *converter = vxc_converter_for(isa, epilogue->out.dtype);
    for (int64_t first = 0; first < epilogue->out.channels; first += STRIP_CHANNELS) {
        int64_t channels = vxc_min(epilogue->out.channels - first, STRIP_CHANNELS);
        strip s;
        load_strip(epilogue, first, channels, &s);
        for (int32_t slot = 0; slot < VXC_TILE_ROWS; slot++) {
            int32_t row = vxc_tile_row(&p->schedule, tile, slot);
            if (row < 0) continue;
            float *v = (float *)vxc_address(&sums, slot, first);
            if (epilogue->residual.data)
                converter->widen((const uint16_t *)vxc_address(&epilogue->residual, row, first), channels,
                                 s.residual);
            (isa >= VXC_ISA_AVX2 ? apply_on_avx2 : apply_on_any)(&s, v);
            converter->narrow(v, channels, (uint16_t *)vxc_address(&epilogue->out, row, first));
        }
    }
}

void vxc_store_tile(const vxc_conv_problem *p, int32_t tile, vxc_tensor sums) {
    const vxc_epilogue_args *epilogue = &p->epilogue;
    if (vxc_element_size(epilogue->out.dtype) == 2) {
        store_as_halves(p, tile, sums);
        return;
    }
    bool all_f32 = epilogue->out.dtype == VXC_F32 && is_f32_or_absent(&epilogue->scale) &&
                   is_f32_or_absent(&epilogue->bias) && is_f32_or_absent(&epilogue->residual);
    for (int32_t slot = 0; slot < VXC_TILE_ROWS; slot++) {
        int32_t row = vxc_tile_row(&p->schedule, tile, slot);
        if (row < 0) continue;
        if (all_f32) {
            apply_f32_epilogue(epilogue, row, (float *)vxc_address(&sums, slot, 0));
            continue;
        }
        for (int64_t channel = 0; channel < epilogue->out.channels; channel += VXC_VECTOR_WIDTH) {
            real v[VXC_VECTOR_WIDTH];
            vxc_load(&sums, slot, channel, v);
            vxc_apply_epilogue(epilogue, row, channel, v);
        }
    }
}
