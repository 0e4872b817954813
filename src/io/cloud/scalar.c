#include "io/cloud/scalar.h"

#include <math.h>
#include <string.h>

#include "kernels/common/half.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the decoder assumes a little-endian host");

bool vxc_scalar_exists(char kind, uint64_t size) {
    if (kind == 'f') return size == 2 || size == 4 || size == 8 || size == sizeof(long double);
    return (kind == 'i' || kind == 'u') && (size == 1 || size == 2 || size == 4 || size == 8);
}

uint64_t vxc_load_unsigned(const char *bytes, int size, bool big_endian) {
    uint64_t bits = 0;
    for (int i = 0; i < size; i++) bits = bits << 8 | (unsigned char)bytes[big_endian ? i : size - 1 - i];
    return bits;
}

/* NumPy stores the long double of the machine that wrote the file, without saying which that was. */
static double decode_long_double(const char *bytes, bool big_endian) {
    char ordered[sizeof(long double)];
    for (size_t i = 0; i < sizeof ordered; i++) ordered[i] = bytes[big_endian ? sizeof ordered - 1 - i : i];
    long double value;
    memcpy(&value, ordered, sizeof value);
    return (double)value;
}

double vxc_decode(vxc_scalar type, const char *bytes) {
    if (type.size > 8) return decode_long_double(bytes, type.big_endian);
    uint64_t bits = vxc_load_unsigned(bytes, type.size, type.big_endian);
    if (type.kind == 'u' || bits == 0) return (double)bits;
    if (type.kind == 'i') {
        uint64_t sign = UINT64_C(1) << (8 * type.size - 1);
        return (double)(int64_t)((bits ^ sign) - sign);
    }
    if (type.size == 2) return vxc_widen_half((uint16_t)bits, false);
    if (type.size == 4) return vxc_bits_float((uint32_t)bits);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Rounding makes a text file equal its binary twin. From 8192 up it would cost survey coordinates, which
 * writers often declare as float, their millimetres. */
double vxc_as_declared(vxc_scalar type, double written) {
    return type.kind == 'f' && type.size == 4 && fabs(written) < 8192 ? (float)written : written;
}
