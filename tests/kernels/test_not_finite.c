/* Where an infinity or a NaN in a layer's operands goes. It must never turn into a wrong finite number. */
#include "support/backprop.h"
#include "support/shapes.h"

enum { CIN = 5, COUT = 11, BAD_IN = 2, BAD_OUT = 3, BAD_OFFSET = 4 };

/* Sums of these are exact in every type, and no product has a factor of 0. */
static matrix random_signs(int64_t rows, int64_t cols) {
    matrix m = zeros(rows, cols);
    for (int64_t i = 0; i < rows * cols; i++) m.values[i] = 2 * random_int(0, 1) - 1;
    return m;
}

/* The fused kernels multiply absent neighbours as zeros, so a bad weight may make NaN of its whole channel.
 */
static void excuse_nans(matrix got, matrix expected, int channel) {
    for (int64_t r = 0; r < got.rows; r++)
        if (isnan(row_of(got, r)[channel])) row_of(expected, r)[channel] = NAN;
}

static void check_layer_with(twin_map map, int operand, double value) {
    backprop net = make_backprop(map, (backprop_spec){.cin = CIN, .cout = COUT});
    for (int i = IN; i < OUT; i++) {
        matrix values = (i == BIAS ? zeros : random_signs)(net.host[i].rows, net.host[i].cols);
        int64_t row = i == WEIGHTS ? BAD_OFFSET * CIN + BAD_IN : 0;
        if (i == operand) row_of(values, row)[i == IN ? BAD_IN : BAD_OUT] = value;
        set_values(&net, i, values);
    }
    OK(run_forward(&net));
    OK(run_backward(&net));

    matrix sources = oracle_kmap(map.in.expected, map.out.expected.rows, &map.shape, false);
    const matrix sums[] = {[OUT] = zeros(sources.rows, COUT),
                           [GRAD_IN] = zeros(net.host[IN].rows, CIN),
                           [GRAD_WEIGHTS] = zeros(sources.cols * CIN, COUT)};
    sum_over_pairs(sources, net.host, sums);
    bool fused = fx.gpu && fx.variant.path != VXC_PATH_EXPLICIT;
    for (int i = OUT; i <= GRAD_WEIGHTS; i++) {
        matrix got = fetch_rows(net.tensors[i], sums[i].rows, 1);
        if (fused && operand == WEIGHTS && i != GRAD_WEIGHTS)
            excuse_nans(got, sums[i], i == OUT ? BAD_OUT : BAD_IN);
        assert_equal(layer_tensor_names[i], got, sums[i]);
    }
}

TEST(reaches_every_sum_that_has_it_and_no_other_channel, ON_BOTH | EACH_VARIANT) {
    static const int operands[] = {IN, WEIGHTS, GRAD_OUT};
    const double values[] = {INFINITY, -INFINITY, NAN};
    twin_map map = make_cube_map(solid_cube(4, 0));
    for (int i = 0; i < COUNT(operands); i++)
        for (int v = 0; v < COUNT(values); v++) {
            note(NOTE_CASE, "%g in %s", values[v], layer_tensor_names[operands[i]]);
            check_layer_with(map, operands[i], values[v]);
        }
}
