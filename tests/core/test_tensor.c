#include "support/layers.h"

TEST(sizes_types_and_views, ON_CPU) {
    static const size_t sizes[] = {4, 8, 2, 2, 4, 1, 0};
    for (int dtype = 0; dtype < COUNT(sizes); dtype++) ck_assert_uint_eq(vxc_dtype_size(dtype), sizes[dtype]);
    double values[15];
    vxc_tensor part = vxc_tensor_columns(vxc_tensor_view(values, 3, 5, VXC_F64), 2, 1);
    ck_assert(part.data == values + 2 && part.rows == 3 && part.channels == 1 && part.stride == 5);
}

TEST(allocates_and_frees, ON_BOTH) {
    size_t before = usage_of(&fx.counting).live_bytes;
    vxc_tensor tensor, forgotten;
    OK(vxc_tensor_alloc(fx.ctx, 10, 7, VXC_F64, &tensor));
    ck_assert(tensor.data && tensor.rows == 10 && tensor.channels == 7 && tensor.stride == 7);
    ck_assert_uint_ge(usage_of(&fx.counting).live_bytes, before + 560);
    vxc_tensor part = vxc_tensor_columns(tensor, 1, 2);
    vxc_tensor_free(fx.ctx, &part);
    ck_assert_ptr_nonnull(part.data);
    vxc_tensor_free(fx.ctx, &tensor);
    ck_assert_ptr_null(tensor.data);
    ck_assert_uint_eq(usage_of(&fx.counting).live_bytes, before);
    /* The fixture checks that the context frees this one. */
    OK(vxc_tensor_alloc(fx.ctx, 1, 1, VXC_U8, &forgotten));
}

TEST(transfers_strided_rows, ON_BOTH) {
    const int32_t sent[] = {1, -2, 3, 4, INT32_MIN, INT32_MAX};
    int32_t received[7] = {[6] = 99};
    const vxc_tensor *tensor = output_with(3, 2, VXC_I32, (layout){3, 1});
    OK(vxc_tensor_upload(fx.ctx, sent, tensor));
    assert_equal("uploaded", fetch(tensor), MATRIX(2, 1, -2, 3, 4, INT32_MIN, INT32_MAX));
    OK(vxc_tensor_download(fx.ctx, tensor, received));
    ck_assert_mem_eq(received, sent, sizeof sent);
    ck_assert_int_eq(received[6], 99);
}

/* Random values of many sizes; then ties, doubles just past a tie, and the ends of each format. */
static matrix hard_values(void) {
    matrix edges =
        MATRIX(1, 2049, 2051, 257, 259, 2049 + 0x1p-30, 257 + 0x1p-30, 65504, 65519.99, 65520, -1e39,
               0x1.FEFFFFp127, 0x1p-25, 0x1.00001p-25, 0x3p-25, 0x3p-134, 1e-300, 0, -INFINITY, NAN);
    matrix values = random_matrix(edges.rows, 60);
    for (int64_t i = 0; i < values.rows * values.cols; i++)
        values.values[i] = ldexp(values.values[i], random_int(-28, 18));
    return side_by_side(edges, values);
}

TEST(converts_to_nearest_even, ON_BOTH) {
    for (vxc_dtype from = VXC_F32; from <= VXC_BF16; from++) {
        for (vxc_dtype to = VXC_F32; to <= VXC_BF16; to++) {
            matrix values = rounded(hard_values(), from);
            const vxc_tensor *out = output_with(values.rows, values.cols, to, (layout){2, 1});
            OK(vxc_tensor_copy(fx.ctx, input_with(values, from, values.rows, (layout){1, 3}), out));
            assert_equal(text("%s to %s", dtype_name(from), dtype_name(to)), fetch(out), rounded(values, to));
        }
    }
}

TEST(copies_wide_rows_at_every_alignment, ON_BOTH) {
    const matrix values = random_matrix(9, 21);
    for (vxc_dtype from = VXC_F32; from <= VXC_BF16; from++) {
        for (int shift = 0; shift < 8; shift++) {
            const vxc_dtype to = shift % 2 ? VXC_F32 : VXC_F16;
            const vxc_tensor *out = output_with(values.rows, values.cols, to, (layout){1, shift});
            OK(vxc_tensor_copy(fx.ctx, input(rounded(values, from), from), out));
            assert_equal(dtype_name(from), fetch(out), rounded(rounded(values, from), to));
        }
    }
}

TEST(copies_integers, ON_BOTH) {
    for (vxc_dtype dtype = VXC_I32; dtype <= VXC_U8; dtype++) {
        matrix values = MATRIX(2, 0, 1, 2, dtype == VXC_I32 ? INT32_MAX : 255);
        const vxc_tensor *out = output_with(2, 2, dtype, (layout){1, 1});
        OK(vxc_tensor_copy(fx.ctx, input(values, dtype), out));
        assert_equal(dtype_name(dtype), fetch(out), values);
    }
}

TEST(refuses_bad_views, ON_BOTH) {
    const vxc_tensor *good = input(zeros(4, 2), VXC_F32), *out = output(4, 2, VXC_F32);
    const vxc_tensor bad[] = {{NULL, 4, 2, 2, VXC_F32},         {good->data, -4, 2, 2, VXC_F32},
                              {good->data, 4, -2, 2, VXC_F32},  {good->data, 4, 2, 1, VXC_F32},
                              {good->data, 4, 2, -2, VXC_F32},  {(char *)good->data + 1, 4, 2, 2, VXC_F32},
                              {good->data, 4, 2, 2, VXC_U8 + 1}};
    for (int i = 0; i < COUNT(bad); i++) {
        note(NOTE_CASE, "view %d", i);
        REFUSED(VXC_ERR_INVALID, "in", vxc_tensor_copy(fx.ctx, &bad[i], out));
        REFUSED(VXC_ERR_INVALID, "out", vxc_tensor_copy(fx.ctx, out, &bad[i]));
        REFUSED(VXC_ERR_INVALID, "tensor", vxc_tensor_download(fx.ctx, &bad[i], scratch(64)));
    }
    REFUSED(VXC_ERR_INVALID, "out", vxc_tensor_copy(fx.ctx, good, output(3, 2, VXC_F32)));
    REFUSED(VXC_ERR_INVALID, "out", vxc_tensor_copy(fx.ctx, good, output(4, 2, VXC_I32)));
    REFUSED(VXC_ERR_INVALID, "host", vxc_tensor_upload(fx.ctx, NULL, out));
    vxc_tensor made;
    REFUSED(VXC_ERR_INVALID, "rows", vxc_tensor_alloc(fx.ctx, -1, 1, VXC_F32, &made));
    REFUSED(VXC_ERR_RANGE, "rows", vxc_tensor_alloc(fx.ctx, INT64_MAX / 2, 4, VXC_F32, &made));
    fetch_rows(out, 0, 1);
}
