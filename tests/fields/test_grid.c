/* A grid's rows at the ends of their range, and its work inside the fused MLP. */
#include "core/context.h"
#include "fields/encoding/level.h"
#include "support/fields.h"
#include "support/tensors.h"

TEST(an_index_wraps_at_the_rows, ON_CPU) {
    static const uint32_t sizes[] = {1,        2, 3, 8, 4913, 65535, 1U << 19, 12168 * 4099, (1U << 30) + 1,
                                     INT32_MAX};
    for (size_t s = 0; s < COUNT(sizes); s++) {
        const uint32_t rows = sizes[s], last_turn = UINT32_MAX / rows * rows;
        const vxc_level level = {.first = 5, .rows = rows, .reciprocal = UINT32_MAX / rows, .factors = {1}};
        const uint32_t borders[] = {0, rows, 2 * rows, last_turn - rows, last_turn, 1U << 31};
        for (size_t b = 0; b < COUNT(borders); b++)
            for (uint32_t index = borders[b] - 2; index != borders[b] + 3; index++)
                ck_assert_uint_eq(vxc_table_row(&level, &index, 0, 1), 5 + index % rows);
    }
}

TEST(a_level_of_no_size_has_one_cell, ON_CPU) {
    vxc_field *field = NULL;
    OK(vxc_field_create(
        3, 0,
        "{\"otype\": \"HashGrid\", \"layout\": \"ObjectSDF++\", \"per_level_scale\": 1e-6, \"n_levels\": 60}",
        NULL, VXC_F32, &field));
    defer(release_field, field);
    ck_assert_int_eq(field_info(field).parameters, 2 * (16 * 16 * 16 + 59));
}

static const struct {
    const char *name;
    int64_t rows;
    int levels, width;
    vxc_dtype dtype;
    const char *settings;
} grids[] = {
    {"one-level", 1, 1, 16, VXC_F16, "\"type\": \"Dense\""},
    {"padded", 17, 5, 32, VXC_BF16, "\"interpolation\": \"Smoothstep\""},
    {"usual", 4500, 16, 64, VXC_F16, "\"type\": \"Hash\""},
    {"bounded", 300, 19, 16, VXC_F16, "\"layout\": \"torch-ngp\""},
    {"most-levels", 129, 32, 128, VXC_BF16, "\"type\": \"Tiled\""},
};

/* On a GPU with one multiprocessor, 4,500 rows take two turns. One with no cache looks the features up apart.
 */
TEST_TABLE(inside_the_mlp_it_gives_the_same_bits, ON_GPU, grids) {
    const int64_t rows = grids[item].rows;
    const vxc_dtype dtype = grids[item].dtype;
    vxc_field *field = NULL;
    OK(vxc_field_create(
        3, 4,
        text("{\"otype\": \"Grid\", \"n_levels\": %d, \"base_resolution\": 5, \"per_level_scale\": 1.2, "
             "\"log2_hashmap_size\": 9, %s}",
             grids[item].levels, grids[item].settings),
        text("{\"n_neurons\": %d, \"n_hidden_layers\": 1}", grids[item].width), dtype, &field));
    defer(release_field, field);
    const vxc_field_info info = field_info(field);
    const matrix points = random_matrix(rows, 3);
    for (int64_t i = 0; i < 3 * rows; i++) points.values[i] = 0.5 + 0.6 * points.values[i];
    if (rows > 9) row_of(points, 7)[1] = NAN, row_of(points, 9)[2] = INFINITY;
    const vxc_tensor *parameters = input(rounded(random_matrix(1, info.parameters), dtype), dtype),
                     *in = input_with(rounded(points, VXC_F32), VXC_F32, rows, (layout){2, 1});
    const vxc_tensor *outs[3],
        *saved[3] = {NULL, output(rows, info.encoded, dtype), output(rows, info.encoded, dtype)};
    fx.ctx->gpu.multiprocessors = 1;
    for (int run = 0; run < 3; run++) {
        if (run == 2) fx.ctx->gpu.l2_cache = 0;
        outs[run] = output(rows, 4, dtype);
        OK(vxc_field_forward(fx.ctx, field, NULL, parameters, in, saved[run], outs[run]));
    }
    assert_equal("the output", fetch(outs[0]), fetch(outs[2]));
    assert_equal("the output, with the features saved", fetch(outs[1]), fetch(outs[2]));
    assert_equal("the features", fetch(saved[1]), fetch(saved[2]));
}

/* The unit of the table's sums follows the gradient, whichever kernel finds its magnitude. */
TEST_EACH(a_tables_gradient_scales_exactly, ON_BOTH, 2, item ? "large" : "small") {
    enum { ROWS = 700 };
    const double factor = item ? 0x1p60 : 0x1p-60;
    vxc_field *field = NULL;
    OK(vxc_field_create(3, 3, "{\"otype\": \"Grid\", \"n_levels\": 8, \"log2_hashmap_size\": 6}",
                        "{\"n_neurons\": 32}", VXC_F16, &field));
    defer(release_field, field);
    const int64_t count = field_info(field).parameters;
    const vxc_tensor *parameters = input(rounded(random_matrix(1, count), VXC_F16), VXC_F16),
                     *in = input(rounded(random_matrix(ROWS, 3), VXC_F32), VXC_F32);
    const matrix grad_out = rounded(random_matrix(ROWS, 3), VXC_F32);
    matrix gradients[2];
    for (int run = 0; run < 2; run++) {
        const vxc_tensor *gradient = output(1, count, VXC_F32);
        OK(vxc_field_backward(fx.ctx, field, NULL, parameters, in, NULL, input(grad_out, VXC_F32), gradient,
                              NULL));
        gradients[run] = fetch(gradient);
        for (int64_t i = 0; i < ROWS * grad_out.cols; i++) grad_out.values[i] *= factor;
    }
    ck_assert(gradients[0].values[count - 1] != 0);
    for (int64_t i = 0; i < count; i++) gradients[0].values[i] *= factor;
    assert_equal("the gradient", gradients[1], gradients[0]);
}
