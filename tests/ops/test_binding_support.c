/* The engine's calls that only the Python binding makes. */
#include <string.h>

#include "coords/sets/set.h"
#include "ops/binding_support.h"
#include "support/rowmaps.h"

TEST(fits_a_batch_size_in_the_wait_for_the_count, ON_BOTH) {
    oracle_set rows = random_set(3, 700, 5, STRIDE(1));
    rows.batch_size = INT32_MAX;
    twin_set set = make_roomy_set(NULL, rows);
    OK(vxc_fit_batch_size(set.handle));
    ck_assert_int_eq(info_of(set.handle).batch_size, 5);
    ck_assert_int_eq(info_of(set.handle).count, 700);
}

TEST(fetches_several_counts_with_one_wait, ON_BOTH) {
    twin_set fine = make_roomy_set(NULL, random_set(3, 700, 2, STRIDE(1)));
    twin_set coarse = make_strided(fine, STRIDE(2));
    uint64_t waits = diagnostics().waits;
    OK(vxc_fetch_counts(fx.ctx, (vxc_coords *[]){fine.handle, coarse.handle}, 2));
    ck_assert_uint_eq(diagnostics().waits, waits + fx.gpu);
    ck_assert_int_eq(info_of(fine.handle).count, 700);
    ck_assert_int_eq(info_of(coarse.handle).count, coarse.expected.rows.rows);
}

TEST(shrinks_a_set_and_keeps_its_rows, ON_BOTH) {
    twin_set fine = make_set(NULL, solid_cube(24, 0)), coarse = {fine.manager, NULL, {.batch_size = 0}};
    coarse.expected = oracle_expand(fine.expected, CUBE(3, 2));
    MAKE(coarse.handle, vxc_coords_expand(fine.handle, CUBE(3, 2), 0, &coarse.handle));
    ck_assert_int_eq(tensor_rows(coarse), 13 * 13 * 13);
    OK(vxc_shrink_set(coarse.handle));
    ck_assert_int_eq(coarse.handle->table.slots, 2 * 13 * 13 * 13);
    assert_map(make_map(coarse, CUBE(3, 1), TO_STRIDED, NULL));
}

TEST(finds_one_byte_that_differs, ON_BOTH) {
    enum { BYTES = 16 * 600 + 5 };
    const int64_t places[] = {-1, 0, 16 * 599, BYTES - 1};
    for (int i = 0; i < 2 * COUNT(places); i++) {
        matrix other = zeros(1, BYTES);
        if (places[i / 2] >= 0) other.values[places[i / 2]] = 1;
        vxc_span_pair pair = {input(zeros(1, BYTES), VXC_U8)->data,
                              input_with(other, VXC_U8, 1, (layout){0, i % 2})->data, BYTES};
        matrix bytes = zeros(1, sizeof pair);
        uint8_t raw[sizeof pair];
        memcpy(raw, &pair, sizeof pair);
        for (size_t b = 0; b < sizeof pair; b++) bytes.values[b] = raw[b];
        const vxc_tensor *differs = input(zeros(1, 1), VXC_I32);
        OK(vxc_compare_spans(fx.ctx, input(bytes, VXC_U8)->data, 1, differs->data));
        assert_equal("differs", fetch(differs), filled(1, 1, places[i / 2] >= 0));
    }
}

TEST(weighs_the_rows_of_given_corners, ON_BOTH) {
    const vxc_tensor *index = input(MATRIX(1, 2, 0, -1, 1), VXC_I32), *out = output(2, 1, VXC_F32);
    vxc_rowmap *map = NULL;
    MAKE(map, vxc_weighted_rowmap(fx.ctx, index, input(MATRIX(2, 0.5, 3, 7, -1), VXC_F32), 3, &map));
    OK(vxc_gather(fx.ctx, map, input(LINE_FEATURES, VXC_F32), out));
    assert_equal("out", fetch(out), MATRIX(1, 5, -2));
    REFUSED(VXC_ERR_INVALID, "not a power of 2",
            vxc_weighted_rowmap(fx.ctx, index, input(zeros(1, 3), VXC_F32), 3, &map));
}
