/* Pins the tests' own references to values that follow from the definitions. */
#include "support/shapes.h"

TEST(rounds_to_nearest_even, ON_CPU) {
    assert_equal("f16",
                 rounded(MATRIX(1, 2049, 2051, -65519, 65520, 0x1p-25, 0x3p-25, 0x7FFp-25, NAN), VXC_F16),
                 MATRIX(1, 2048, 2052, -65504, INFINITY, 0, 0x1p-23, 0x1p-14, NAN));
    assert_equal("bf16", rounded(MATRIX(1, 257, 259, -0x1.FEp127, 0x1.FFp127, 0x3p-134), VXC_BF16),
                 MATRIX(1, 256, 260, -0x1.FEp127, INFINITY, 0x1p-132));
    assert_equal("tf32", rounded_to_tf32(MATRIX(1, 2049, -2051, 0x1p100)), MATRIX(1, 2048, -2052, 0x1p100));
    uint16_t code = 0;
    encode(-1.5, VXC_F16, &code);
    ck_assert_uint_eq(code, 0xBE00);
    encode(-1.5, VXC_BF16, &code);
    ck_assert_uint_eq(code, 0xBFC0);
}

TEST(orders_offsets, ON_CPU) {
    vxc_kernel_shape shape = {.size = {3, 2}, .dilation = {1, 5}};
    assert_equal("cube", oracle_offsets(&shape, 2), MATRIX(2, -1, 0, 0, 0, 1, 0, -1, 5, 0, 5, 1, 5));
    shape = (vxc_kernel_shape){.region = VXC_REGION_CROSS, .size = {5, 3}, .dilation = {1, 1}};
    assert_equal("cross", oracle_offsets(&shape, 2), MATRIX(2, 0, 0, 1, 0, 2, 0, -2, 0, -1, 0, 0, 1, 0, -1));
}

TEST(orders_derived_rows, ON_CPU) {
    oracle_set set = set_of(MATRIX(2, 0, 3, 0, -1, 0, 2));
    assert_equal("strided", oracle_stride(set, STRIDE(2)).rows, MATRIX(2, 0, 2, 0, -2));
    assert_equal("expanded", oracle_expand(set, CUBE(3, 2)).rows, MATRIX(2, 0, 4, 0, 2, 0, 0, 0, -2));
    assert_equal("generated", oracle_generate(set, CUBE(2, 1)).rows,
                 MATRIX(2, 0, 3, 0, 4, 0, -1, 0, 0, 0, 2));
}
