#include "support/functions.h"

#include <math.h>

static double sign_of(double x) { return x > 0 ? 1 : x < 0 ? -1 : 0; }
static double square_of(double x) { return pow(x, 2); }
static double softplus_of(double x) { return x > 40 ? x : log1p(exp(x)); }

static double of_one(vxc_function function, double x) {
    static double (*const table[])(double) = {[VXC_FUNCTION_ABS] = fabs,
                                              [VXC_FUNCTION_SIGN] = sign_of,
                                              [VXC_FUNCTION_FLOOR] = floor,
                                              [VXC_FUNCTION_CEIL] = ceil,
                                              [VXC_FUNCTION_ROUND] = nearbyint,
                                              [VXC_FUNCTION_TRUNC] = trunc,
                                              [VXC_FUNCTION_SQUARE] = square_of,
                                              [VXC_FUNCTION_SQRT] = sqrt,
                                              [VXC_FUNCTION_EXP] = exp,
                                              [VXC_FUNCTION_EXPM1] = expm1,
                                              [VXC_FUNCTION_LOG] = log,
                                              [VXC_FUNCTION_LOG1P] = log1p,
                                              [VXC_FUNCTION_SIN] = sin,
                                              [VXC_FUNCTION_COS] = cos,
                                              [VXC_FUNCTION_TAN] = tan,
                                              [VXC_FUNCTION_ASIN] = asin,
                                              [VXC_FUNCTION_ACOS] = acos,
                                              [VXC_FUNCTION_ATAN] = atan,
                                              [VXC_FUNCTION_TANH] = tanh,
                                              [VXC_FUNCTION_ERF] = erf,
                                              [VXC_FUNCTION_SOFTPLUS] = softplus_of};
    return (int)function < COUNT(table) ? table[function](x) : NAN;
}

static double of_two(vxc_function function, double a, double b) {
    switch (function) {
    case VXC_FUNCTION_ADD: return a + b;
    case VXC_FUNCTION_SUBTRACT: return a - b;
    case VXC_FUNCTION_MULTIPLY: return a * b;
    case VXC_FUNCTION_DIVIDE: return a / b;
    case VXC_FUNCTION_POWER: return pow(a, b);
    case VXC_FUNCTION_MINIMUM: return isunordered(a, b) ? NAN : fmin(a, b);
    case VXC_FUNCTION_MAXIMUM: return isunordered(a, b) ? NAN : fmax(a, b);
    case VXC_FUNCTION_ATAN2: return atan2(a, b);
    case VXC_FUNCTION_LESS: return isless(a, b) != 0;
    case VXC_FUNCTION_LESS_EQUAL: return islessequal(a, b) != 0;
    case VXC_FUNCTION_EQUAL: return a == b;
    case VXC_FUNCTION_NOT_EQUAL: return !(a == b);
    case VXC_FUNCTION_MASK: return b == 0 ? 0 : a;
    default: return NAN;
    }
}

static double spread(matrix m, int64_t row, int64_t column) {
    return row_of(m, row % m.rows)[column % m.cols];
}

matrix expected_elementwise(const vxc_node *node, matrix first, matrix second) {
    matrix out = zeros(first.rows, first.cols > second.cols ? first.cols : second.cols);
    for (int64_t r = 0; r < out.rows; r++) {
        for (int64_t c = 0; c < out.cols; c++) {
            const double a = spread(first, r, c), b = second.cols ? spread(second, r, c) : 0;
            row_of(out, r)[c] = !second.cols     ? of_one(node->function, a)
                                : node->reversed ? of_two(node->function, b, a)
                                                 : of_two(node->function, a, b);
        }
    }
    return out;
}

/* Long doubles have the range for the plain formulas. */
static long double of_row(const vxc_node *node, const double *row, int64_t count) {
    long double sum = 0, exponentials = 0, powers = 0;
    double most = -INFINITY, least = INFINITY;
    for (int64_t c = 0; c < count; c++) {
        sum += row[c];
        exponentials += expl(row[c]);
        powers += powl(fabs(row[c]), node->alpha);
        most = of_two(VXC_FUNCTION_MAXIMUM, most, row[c]);
        least = of_two(VXC_FUNCTION_MINIMUM, least, row[c]);
    }
    switch (node->function) {
    case VXC_FUNCTION_SUM: return sum;
    case VXC_FUNCTION_MEAN: return sum / (long double)count;
    case VXC_FUNCTION_MAX: return most;
    case VXC_FUNCTION_MIN: return least;
    case VXC_FUNCTION_NORM:
    case VXC_FUNCTION_NORMALIZE: return powl(powers, 1.0L / node->alpha);
    default: return logl(exponentials);
    }
}

matrix expected_along_channels(const vxc_node *node, matrix in) {
    const vxc_function function = node->function;
    matrix out = zeros(in.rows, function >= VXC_FUNCTION_SOFTMAX ? in.cols : 1);
    for (int64_t r = 0; r < in.rows; r++) {
        const long double whole = of_row(node, row_of(in, r), in.cols);
        for (int64_t c = 0; c < out.cols; c++) {
            const long double x = row_of(in, r)[c];
            long double y = function == VXC_FUNCTION_LOG_SOFTMAX ? x - whole : whole;
            if (function == VXC_FUNCTION_SOFTMAX) y = expl(x - whole);
            if (function == VXC_FUNCTION_NORMALIZE) y = x / (whole < node->epsilon ? node->epsilon : whole);
            row_of(out, r)[c] = (double)y;
        }
    }
    return out;
}

static bool beats(double a, double b) { return isnan(a) ? !isnan(b) : a > b; }

matrix expected_mask(int64_t k, matrix scores, matrix items) {
    const double *score = scores.values;
    matrix mask = zeros(scores.rows, 1);
    for (int64_t r = 0; r < mask.rows; r++) {
        int64_t ahead = 0;
        for (int64_t s = 0; k && s < mask.rows; s++)
            ahead += items.values[s] == items.values[r] &&
                     (s < r ? !beats(score[r], score[s]) : beats(score[s], score[r]));
        mask.values[r] = k ? ahead < k : score[r] != 0;
    }
    return mask;
}
