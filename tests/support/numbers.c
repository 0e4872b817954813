/* The number formats of matrix.h, from their definitions. */
#include <string.h>

#include "support/matrix.h"

enum { F16_FRACTION_BITS = 10, BF16_FRACTION_BITS = 7, SIGN_BIT = 0x8000 };

/* Faster than ldexp(), which would dominate the large cases. */
static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

static int exponent_bias(int fraction_bits) { return (1 << (14 - fraction_bits)) - 1; }
static int infinity_code(int fraction_bits) { return 0x7FFF >> fraction_bits << fraction_bits; }

static uint16_t encode16(double value, int fraction_bits) {
    int bias = exponent_bias(fraction_bits), sign = signbit(value) ? SIGN_BIT : 0;
    double size = fabs(value);
    if (isnan(value)) return 0x7FFF;
    if (size >= power_of_two(bias + 1)) return (uint16_t)(sign | infinity_code(fraction_bits));
    int exponent = size < power_of_two(1 - bias) ? 1 - bias : ilogb(size);
    /* The leading 1 of `units`, and any carry from rounding, add to the exponent field. */
    int units = (int)rint(size * power_of_two(fraction_bits - exponent));
    return (uint16_t)(sign | (((exponent + bias - 1) << fraction_bits) + units));
}

static double decode16(uint16_t code, int fraction_bits) {
    int size = code & (SIGN_BIT - 1), field = size >> fraction_bits ? size >> fraction_bits : 1;
    int units = size - ((field - 1) << fraction_bits);
    double value = units * power_of_two(field - exponent_bias(fraction_bits) - fraction_bits);
    if (size >= infinity_code(fraction_bits)) value = size == infinity_code(fraction_bits) ? INFINITY : NAN;
    return code & SIGN_BIT ? -value : value;
}

void encode(double value, vxc_dtype dtype, void *to) {
    switch (dtype) {
    case VXC_F32: *(float *)to = (float)value; break;
    case VXC_F64: *(double *)to = value; break;
    case VXC_F16: *(uint16_t *)to = encode16(value, F16_FRACTION_BITS); break;
    case VXC_BF16: *(uint16_t *)to = encode16(value, BF16_FRACTION_BITS); break;
    case VXC_I32: *(int32_t *)to = (int32_t)value; break;
    case VXC_U8: *(uint8_t *)to = (uint8_t)value; break;
    }
}

double decode(const void *from, vxc_dtype dtype) {
    switch (dtype) {
    case VXC_F32: return *(const float *)from;
    case VXC_F64: return *(const double *)from;
    case VXC_F16: return decode16(*(const uint16_t *)from, F16_FRACTION_BITS);
    case VXC_BF16: return decode16(*(const uint16_t *)from, BF16_FRACTION_BITS);
    case VXC_I32: return *(const int32_t *)from;
    case VXC_U8: return *(const uint8_t *)from;
    }
    return NAN;
}

const char *dtype_name(vxc_dtype dtype) {
    static const char *const names[] = {"f32", "f64", "f16", "bf16", "i32", "u8"};
    return names[dtype];
}

matrix rounded(matrix m, vxc_dtype dtype) {
    void *element = scratch(sizeof(double));
    for (int64_t i = 0; i < m.rows * m.cols; i++) {
        encode(m.values[i], dtype, element);
        m.values[i] = decode(element, dtype);
    }
    return m;
}

/* tf32 has the fraction of fp16 and the range of fp32. */
matrix rounded_to_tf32(matrix m) {
    for (int64_t i = 0; i < m.rows * m.cols; i++) {
        if (!isnormal(m.values[i])) continue;
        double unit = power_of_two(ilogb(m.values[i]) - F16_FRACTION_BITS);
        m.values[i] = rint(m.values[i] / unit) * unit;
    }
    return m;
}

double tolerance_of(vxc_dtype dtype, bool tf32) {
    static const double tolerances[] = {
        [VXC_F32] = 1e-5, [VXC_F64] = 1e-12, [VXC_F16] = 1e-3, [VXC_BF16] = 8e-3};
    return tolerances[tf32 ? VXC_F16 : dtype];
}
