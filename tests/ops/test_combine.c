#include "support/rowmaps.h"

static const char *const combinations[] = {"add", "subtract", "multiply", "concatenate"};

static combine_results expected_results(vxc_combination how, const combine_operand operands[2],
                                        matrix grad_out) {
    matrix x[2];
    for (int i = 0; i < 2; i++)
        x[i] =
            operands[i].map ? expected_gather(*operands[i].map, operands[i].features) : operands[i].features;
    bool joined = how == VXC_COMBINE_CONCATENATE;
    combine_results expected = {
        joined ? side_by_side(x[0], x[1]) : zeros(grad_out.rows, grad_out.cols),
        {columns(grad_out, 0, x[0].cols), columns(grad_out, joined ? x[0].cols : 0, x[1].cols)}};
    for (int64_t i = 0; i < grad_out.rows * grad_out.cols && !joined; i++) {
        double a = x[0].values[i], b = x[1].values[i], sign = how == VXC_COMBINE_SUBTRACT ? -1 : 1;
        bool product = how == VXC_COMBINE_MULTIPLY;
        expected.out.values[i] = product ? a * b : a + sign * b;
        expected.grads[0].values[i] *= product ? b : 1;
        expected.grads[1].values[i] *= product ? a : sign;
    }
    for (int i = 0; i < 2; i++)
        if (operands[i].map)
            expected.grads[i] = oracle_reduce(operands[i].map->targets, operands[i].map->rows, VXC_REDUCE_SUM,
                                              expected.grads[i]);
    return expected;
}

static void check(const char *name, const twin_set *set, int64_t rows, const twin_rowmap *a,
                  const twin_rowmap *b, vxc_dtype dtype) {
    static const int64_t channel_counts[] = {1, 8, 11};
    for (vxc_combination how = VXC_COMBINE_ADD; how <= VXC_COMBINE_CONCATENATE; how++) {
        size_t mark = scope_mark();
        bool joined = how == VXC_COMBINE_CONCATENATE;
        int64_t left = channel_counts[random_int(0, 2)],
                right = joined ? channel_counts[random_int(0, 2)] : left;
        note(NOTE_LAYER, "%s, %s of %" PRId64 " and %" PRId64 " channels", name, combinations[how], left,
             right);
        combine_operand operands[] = {{rounded(random_matrix(a ? a->rows : rows, left), dtype), a},
                                      {rounded(random_matrix(b ? b->rows : rows, right), dtype), b}};
        matrix grad_out = rounded(random_matrix(rows, joined ? left + right : left), dtype);
        combine_results got = combine_along(set, how, operands, grad_out, dtype),
                        expected = expected_results(how, operands, grad_out);
        double tolerance = tolerance_of(dtype, false);
        assert_close("out", got.out, expected.out, joined ? 0 : tolerance);
        assert_close("grad_a", got.grads[0], expected.grads[0], tolerance);
        assert_close("grad_b", got.grads[1], expected.grads[1], tolerance);
        unwind(mark);
    }
}

static void check_across(twin_set a, twin_set b, vxc_dtype dtype) {
    twin_set all = make_union_set((twin_set[]){a, b}, 2);
    twin_rowmap to_a = rowmap_by_match(all, a), to_b = rowmap_by_match(all, b);
    check("across sets", &all, all.expected.rows.rows, &to_a, &to_b, dtype);
}

TEST_EACH(matches_the_oracle, ON_BOTH, 8,
          text("%s%s", dtype_name(item / 2), item % 2 ? "-at_capacity" : "")) {
    enum { ROWS = 600 };
    vxc_dtype dtype = item / 2;
    seed_random((uint64_t)item);
    fx.at_capacity = item % 2;
    uint64_t waits = diagnostics().waits;
    oracle_set rows = random_set(item % VXC_MAX_DIMS + 1, ROWS, 2, STRIDE(2));
    rows.batch_size = 3;
    twin_set set = make_roomy_set(NULL, rows);
    twin_rowmap batch = rowmap_by_batch(set);
    check("plain", NULL, ROWS, NULL, NULL, dtype);
    check("on one set", &set, ROWS, NULL, NULL, dtype);
    check("broadcast", &set, ROWS, NULL, &batch, dtype);
    check("broadcast first, with no set", NULL, ROWS, &batch, NULL, dtype);
    check_across(set, make_roomy_set(set.manager, jittered(rows)), dtype);
    if (fx.at_capacity) ck_assert_uint_eq(diagnostics().waits, waits);
}

TEST(takes_an_operand_with_no_rows_as_zeros, ON_BOTH) {
    twin_set line = make_set(NULL, LINE), none = make_set(line.manager, set_of(zeros(0, 4)));
    check_across(line, none, VXC_F32);
    check_across(none, line, VXC_F32);
    twin_rowmap index = rowmap_by_index(MATRIX(1, 1, -1, 1), 2);
    check("an index on a counted set", &line, tensor_rows(line), NULL, &index, VXC_F32);
}

TEST(multiplies_to_0_where_either_side_is_absent, ON_BOTH) {
    twin_set sets[2] = {make_set(NULL, set_of(MATRIX(2, 0, 0, 0, 1)))};
    sets[1] = make_set(sets[0].manager, set_of(MATRIX(2, 0, 2, 0, 1)));
    twin_set all = make_union_set(sets, 2);
    twin_rowmap a = rowmap_by_match(all, sets[0]), b = rowmap_by_match(all, sets[1]);
    combine_operand operands[] = {{MATRIX(1, 2, 3), &a}, {MATRIX(1, 5, 7), &b}};
    assert_equal("out", combine_along(&all, VXC_COMBINE_MULTIPLY, operands, zeros(3, 1), VXC_F32).out,
                 MATRIX(1, 0, 21, 0));
}

TEST(works_in_place_and_skips_unwanted_gradients, ON_BOTH) {
    vxc_operand a = {input(LINE_FEATURES, VXC_F32), NULL}, b = {input(LINE_SUMS, VXC_F32), NULL};
    OK(vxc_combine(fx.ctx, NULL, VXC_COMBINE_SUBTRACT, a, b, b.features));
    OK(vxc_combine(fx.ctx, NULL, VXC_COMBINE_MULTIPLY, a, a, a.features));
    assert_equal("difference", fetch(b.features), MATRIX(1, -2, -5, -2));
    assert_equal("squares", fetch(a.features), MATRIX(1, 1, 4, 16));
    const vxc_tensor *grad = output(3, 1, VXC_F32), *ones = input(filled(3, 1, 1), VXC_F32);
    OK(vxc_combine_backward(fx.ctx, NULL, VXC_COMBINE_MULTIPLY, a, b, ones, grad, NULL));
    assert_equal("grad_a", fetch(grad), fetch(b.features));
    OK(vxc_combine_backward(fx.ctx, NULL, VXC_COMBINE_MULTIPLY, a, b, ones, NULL, grad));
    assert_equal("grad_b", fetch(grad), fetch(a.features));
}

#define FORWARD(words, ...) REFUSED(VXC_ERR_INVALID, words, vxc_combine(fx.ctx, __VA_ARGS__))
#define BACKWARD(words, ...)                                                                                 \
    REFUSED(VXC_ERR_INVALID, words, vxc_combine_backward(fx.ctx, NULL, VXC_COMBINE_ADD, a, b, __VA_ARGS__))

TEST(refuses_bad_arguments, ON_BOTH) {
    twin_set line = make_set(NULL, LINE);
    vxc_operand a = {output(3, 1, VXC_F32), NULL}, b = {output(3, 1, VXC_F32), NULL};
    const vxc_tensor *out = output(3, 1, VXC_F32), *grad = output(3, 1, VXC_F32);
    FORWARD("combination", NULL, VXC_COMBINE_CONCATENATE + 1, a, b, out);
    FORWARD("a.features", NULL, VXC_COMBINE_ADD, (vxc_operand){output(3, 1, VXC_I32), NULL}, b, out);
    const vxc_tensor *misfits[] = {NULL, output(2, 1, VXC_F32), output(3, 2, VXC_F32), output(3, 1, VXC_F16)};
    for (int i = 0; i < COUNT(misfits); i++) {
        FORWARD("b.features", NULL, VXC_COMBINE_ADD, a, (vxc_operand){misfits[i], NULL}, out);
        FORWARD("out", NULL, VXC_COMBINE_ADD, a, b, misfits[i]);
        BACKWARD("grad_out", misfits[i], grad, NULL);
        if (misfits[i]) BACKWARD("grad_b", out, grad, misfits[i]);
    }
    FORWARD("out", NULL, VXC_COMBINE_CONCATENATE, a, b, out);
    vxc_tensor left = vxc_tensor_columns(*misfits[2], 0, 1);
    FORWARD("out overlaps a.features", NULL, VXC_COMBINE_CONCATENATE, (vxc_operand){&left, NULL}, b,
            misfits[2]);
    BACKWARD("grad_a overlaps grad_out", out, out, NULL);
    BACKWARD("grad_a overlaps b.features", out, b.features, NULL);
    BACKWARD("grad_b overlaps grad_a", out, grad, grad);

    b.map = rowmap_by_match(line, line).handle;
    FORWARD("out overlaps b.features", NULL, VXC_COMBINE_ADD, a, b, b.features);
    FORWARD("b.map", make_set(line.manager, LINE).handle, VXC_COMBINE_ADD, a, b, out);
    a.map = rowmap_by_index(zeros(2, 1), 3).handle;
    FORWARD("a.map", make_set(line.manager, LINE).handle, VXC_COMBINE_ADD, a, b, out);
    FORWARD("b.map", NULL, VXC_COMBINE_ADD, a, b, out);
    a.map = rowmap_by_points((point_cloud){zeros(3, 3), zeros(3, 1), VXC_F32, NULL}, line, true).handle;
    FORWARD("a.map is weighted", NULL, VXC_COMBINE_ADD, a, b, out);
    fetch_rows(out, 0, 1);
    fetch_rows(grad, 0, 1);
}
