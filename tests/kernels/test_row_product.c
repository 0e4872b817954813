/* The CPU's multipliers. Layers reach only the best one that the processor has, so each is called here. */
#include "kernels/common/row_product.h"
#include "support/matrix.h"

static const struct {
    const char *name;
    vxc_isa isa;
    vxc_dtype dtype;
} multipliers[] = {{"base-f32", VXC_ISA_BASE, VXC_F32},     {"base-f64", VXC_ISA_BASE, VXC_F64},
                   {"avx2-f32", VXC_ISA_AVX2, VXC_F32},     {"avx2-f64", VXC_ISA_AVX2, VXC_F64},
                   {"avx512-f32", VXC_ISA_AVX512, VXC_F32}, {"avx512-f64", VXC_ISA_AVX512, VXC_F64}};

/* Small integers, whose sums are exact. */
static matrix random_integers(int64_t rows, int64_t cols) {
    matrix m = zeros(rows, cols);
    for (int64_t i = 0; i < rows * cols; i++) m.values[i] = random_int(-9, 9);
    return m;
}

/* The copy is aligned only to its elements. */
static char *encoded(matrix m, vxc_dtype dtype) {
    size_t size = vxc_dtype_size(dtype);
    char *data = (char *)scratch((size_t)(m.rows * m.cols + 1) * size) + size;
    for (int64_t i = 0; i < m.rows * m.cols; i++) encode(m.values[i], dtype, data + i * size);
    return data;
}

/* Input row r goes to every other row of the sums, from the last to the first. */
static void check_product(vxc_multiplier multiplier, vxc_dtype dtype, int64_t rows, int64_t depth,
                          int64_t panels, int64_t step) {
    size_t size = vxc_dtype_size(dtype);
    int64_t width = multiplier.panel_width;
    matrix in = random_integers(rows, depth * step), weights = random_integers(panels * depth, width);
    matrix expected = random_integers(2 * rows, panels * width), got = zeros(expected.rows, expected.cols);
    char *in_data = encoded(in, dtype), *sums = encoded(expected, dtype);
    const void **in_rows = scratch((size_t)rows * sizeof *in_rows);
    void **sum_rows = scratch((size_t)rows * sizeof *sum_rows);
    for (int64_t r = 0; r < rows; r++) {
        int64_t target = 2 * (rows - 1 - r);
        in_rows[r] = in_data + r * in.cols * size;
        sum_rows[r] = sums + target * expected.cols * size;
        for (int64_t c = 0; c < expected.cols; c++)
            for (int64_t k = 0; k < depth; k++)
                row_of(expected, target)[c] +=
                    row_of(in, r)[k * step] * row_of(weights, c / width * depth + k)[c % width];
    }
    multiplier.run(&(vxc_row_product){in_rows, sum_rows, encoded(weights, dtype), rows, depth, panels, step});
    for (int64_t i = 0; i < got.rows * got.cols; i++) got.values[i] = decode(sums + i * size, dtype);
    assert_equal(text("%" PRId64 " rows", rows), got, expected);
}

TEST_TABLE(adds_to_the_listed_rows, ON_CPU, multipliers) {
    if (multipliers[item].isa > vxc_best_isa()) skip_test("the processor lacks the instruction set");
    vxc_dtype dtype = multipliers[item].dtype;
    for (int64_t rows = 1; rows <= 3 * VXC_ROWS_AT_ONCE; rows++)
        check_product(vxc_multiplier_for(multipliers[item].isa, dtype), dtype, rows, 1 + rows * 5 % 19,
                      1 + rows % 3, 1 + rows % 4);
}
