/* The CPU's 16-bit conversions, against encode() and decode(). Layers reach only the best converter that the
 * processor has, so each is called here. */
#include <float.h>

#include "kernels/common/half.h"
#include "kernels/common/half_arrays.h"
#include "support/matrix.h"

enum { CODES = 1 << 16, LONGEST_RUN = 41, UNTOUCHED = 0x1234 };

static const struct {
    const char *name;
    vxc_isa isa;
    vxc_dtype dtype;
} converters[] = {{"base-f16", VXC_ISA_BASE, VXC_F16},
                  {"base-bf16", VXC_ISA_BASE, VXC_BF16},
                  {"avx2-f16", VXC_ISA_AVX2, VXC_F16},
                  {"avx2-bf16", VXC_ISA_AVX2, VXC_BF16}};

static const vxc_converter *converter_of(int item) {
    if (converters[item].isa > vxc_best_isa()) skip_test("the processor lacks the instruction set");
    return vxc_converter_for(converters[item].isa, converters[item].dtype);
}

static bool is_same(float a, float b) { return isnan(a) ? isnan(b) : vxc_float_bits(a) == vxc_float_bits(b); }

TEST_TABLE(widens_every_code, ON_CPU, converters) {
    const vxc_converter *converter = converter_of(item);
    vxc_dtype dtype = converters[item].dtype;
    uint16_t *codes = scratch(CODES * sizeof *codes);
    for (int i = 0; i < CODES; i++) codes[i] = (uint16_t)i;
    for (int run = 1; run <= LONGEST_RUN; run++)
        for (int first = 0; first < CODES; first += run) {
            float got[LONGEST_RUN + 1];
            int count = (int)vxc_min(run, CODES - first);
            got[count] = UNTOUCHED;
            converter->widen(codes + first, count, got);
            if (got[count] != UNTOUCHED) ck_abort_msg("a run of %d wrote past its end", count);
            for (int i = 0; i < count; i++)
                if (!is_same(got[i], (float)decode(&codes[first + i], dtype)) ||
                    !is_same(got[i], vxc_widen_half(codes[first + i], dtype == VXC_BF16)))
                    ck_abort_msg("0x%04X gave %a in a run of %d", first + i, got[i], count);
        }
}

/* Narrows `inputs`, which stand for `values`, in runs of several lengths. */
static void check_narrowing(int item, const float *inputs, const double *values, int total) {
    const vxc_converter *converter = converter_of(item);
    vxc_dtype dtype = converters[item].dtype;
    for (int run = 1; run <= LONGEST_RUN; run = run == 1 ? 8 : run + 11)
        for (int first = 0; first < total; first += run) {
            uint16_t got[LONGEST_RUN + 1], expected;
            int count = (int)vxc_min(run, total - first);
            got[count] = UNTOUCHED;
            converter->narrow(inputs + first, count, got);
            if (got[count] != UNTOUCHED) ck_abort_msg("a run of %d wrote past its end", count);
            for (int i = 0; i < count; i++) {
                encode(values[first + i], dtype, &expected);
                if (got[i] != expected ||
                    vxc_narrow_by_bits(inputs[first + i], dtype == VXC_BF16) != expected)
                    ck_abort_msg("%a gave 0x%04X in a run of %d, not 0x%04X", values[first + i], got[i],
                                 count, expected);
            }
        }
}

/* With every high half, these give each tie of both types and its neighbours: subnormal, at the edge of
 * overflow, and among the NaNs. */
TEST_TABLE(narrows_floats_around_every_tie, ON_CPU, converters) {
    float *inputs = scratch(CODES * sizeof *inputs);
    double *values = scratch(CODES * sizeof *values);
    for (uint32_t low = 0; low < CODES; low += 0x1000)
        for (int step = -1; step <= 1; step++) {
            for (uint32_t high = 0; high < CODES; high++)
                values[high] = inputs[high] = vxc_bits_float((high << 16) + low + (uint32_t)step);
            check_narrowing(item, inputs, values, CODES);
        }
}

/* The nearest float to a double beside a tie is the tie itself, which would then go the wrong way. */
TEST_TABLE(rounds_doubles_once, ON_CPU, converters) {
    static const double extremes[] = {0,       DBL_TRUE_MIN,    DBL_MIN, 0x1.0000001p-150, 0x1.FFFFFFFp-138,
                                      FLT_MAX, 0x1.FFFFFFFp127, 0x1p128, DBL_MAX,          INFINITY,
                                      NAN};
    vxc_dtype dtype = converters[item].dtype;
    double *values = scratch((size_t)3 * CODES * sizeof *values);
    int count = 0;
    for (int i = 0; i < COUNT(extremes); i++) values[count++] = extremes[i];
    double gap = 0;
    for (uint16_t code = 0; isfinite(decode(&code, dtype)); code++) {
        double value = decode(&code, dtype), next = decode(&(uint16_t){code + 1}, dtype);
        if (isfinite(next)) gap = next - value;
        values[count++] = value + gap / 2;
        values[count++] = nextafter(value + gap / 2, 0);
        values[count++] = nextafter(value + gap / 2, INFINITY);
    }
    for (int i = 0; i < count; i++) values[count + i] = -values[i];
    float *inputs = scratch((size_t)(2 * count) * sizeof *inputs);
    for (int i = 0; i < 2 * count; i++) inputs[i] = vxc_round_to_odd(values[i]);
    check_narrowing(item, inputs, values, 2 * count);
}
