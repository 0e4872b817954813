#include "sequences/reference.h"

#include "sequences/report.h"

static int64_t size_of(matrix m) { return m.rows * m.cols; }

static estimate zero_estimate(int64_t rows, int64_t cols) {
    return (estimate){zeros(rows, cols), zeros(rows, cols)};
}

static void add_term(estimate to, int64_t i, double term) {
    to.value.values[i] += term;
    to.scale.values[i] += fabs(term);
}

estimate estimate_of(matrix values) {
    matrix sizes = zeros(values.rows, values.cols);
    for (int64_t i = 0; i < size_of(values); i++) sizes.values[i] = fabs(values.values[i]);
    return (estimate){values, sizes};
}

void compare_with(const char *name, matrix got, estimate expected, double tolerance, double least) {
    int64_t wrong = 0, first = 0, last = 0;
    double limit = 0;
    for (int64_t i = size_of(got); i-- > 0;) {
        double allowed = expected.scale.values ? tolerance * expected.scale.values[i] + least : 0;
        double x = got.values[i], y = expected.value.values[i];
        if (x == y || fabs(x - y) <= allowed || (isnan(x) && isnan(y))) continue;
        if (!wrong++) last = i;
        first = i;
        limit = allowed;
    }
    report_compared(size_of(got));
    if (wrong)
        fail_sequence("%s has %" PRId64 " wrong of %" PRId64 " x %" PRId64 " values, the last at (%" PRId64
                      ", %" PRId64 "); (%" PRId64 ", %" PRId64 ") is %.12g, not %.12g within %.3g",
                      name, wrong, got.rows, got.cols, last / got.cols, last % got.cols, first / got.cols,
                      first % got.cols, got.values[first], expected.value.values[first], limit);
}

links links_of(matrix table, matrix weights, int64_t rows) {
    int64_t count = 0;
    links all = {zeros(size_of(table), 1), zeros(size_of(table), 1), zeros(size_of(table), 1), rows,
                 table.rows};
    for (int64_t i = 0; i < size_of(table); i++) {
        if (table.values[i] < 0) continue;
        int64_t row = i / table.cols;
        all.from.values[count] = table.values[i];
        all.to.values[count] = (double)row;
        all.weight.values[count++] = weights.cols ? weights.values[i] : 1;
    }
    all.from.rows = all.to.rows = all.weight.rows = count;
    return all;
}

links reversed(links forward) {
    return (links){forward.to, forward.from, forward.weight, forward.to_rows, forward.from_rows};
}

estimate take_rows_of(estimate in, matrix index) {
    estimate out = zero_estimate(index.rows, in.value.cols);
    for (int64_t r = 0; r < index.rows; r++) {
        int64_t from = (int64_t)index.values[r];
        for (int64_t c = 0; from >= 0 && c < in.value.cols; c++) {
            row_of(out.value, r)[c] = row_of(in.value, from)[c];
            row_of(out.scale, r)[c] = row_of(in.scale, from)[c];
        }
    }
    return out;
}

matrix counting_rows(int64_t rows) {
    matrix index = zeros(rows, 1);
    for (int64_t r = 0; r < rows; r++) index.values[r] = (double)r;
    return index;
}

/* A weight is a product of differences from 1, so a small one is off by more than its own rounding. */
estimate reduce_links(links along, vxc_reduction reduction, estimate in) {
    estimate terms = take_rows_of(in, along.from);
    for (int64_t r = 0; r < along.from.rows; r++) {
        double weight = along.weight.values[r];
        for (int64_t c = 0; weight != 1 && c < terms.value.cols; c++) {
            row_of(terms.value, r)[c] *= weight;
            row_of(terms.scale, r)[c] *= fabs(weight) + 0.01;
        }
    }
    return (estimate){oracle_reduce(along.to, along.to_rows, reduction, terms.value),
                      oracle_reduce(along.to, along.to_rows, reduction, terms.scale)};
}

estimate reduce_links_backward(links along, vxc_reduction reduction, matrix in, matrix grad_out) {
    if (reduction == VXC_REDUCE_SUM) return reduce_links(reversed(along), reduction, estimate_of(grad_out));
    int64_t channels = grad_out.cols;
    estimate grad_in = zero_estimate(along.from_rows, channels);
    matrix counts = oracle_reduce(along.to, along.to_rows, VXC_REDUCE_SUM, along.weight);
    matrix results = reduce_links(along, reduction, estimate_of(in)).value,
           won = zeros(along.to_rows, channels);
    for (int64_t i = 0; i < along.from.rows; i++) {
        int64_t from = (int64_t)along.from.values[i], to = (int64_t)along.to.values[i];
        for (int64_t c = 0; c < channels; c++) {
            double share = 1 / counts.values[to];
            if (reduction != VXC_REDUCE_MEAN)
                share = row_of(in, from)[c] == row_of(results, to)[c] && row_of(won, to)[c]++ == 0;
            add_term(grad_in, from * channels + c, share * row_of(grad_out, to)[c]);
        }
    }
    return grad_in;
}

static matrix convolve_groups(matrix kmap, matrix in, matrix weights, int64_t groups) {
    if (groups == 1) return oracle_conv(kmap, in, weights);
    matrix out = zeros(kmap.rows, weights.cols);
    int64_t cin = in.cols / groups, cout = weights.cols / groups;
    for (int64_t g = 0; g < groups; g++) {
        size_t mark = scope_mark();
        matrix part = oracle_conv(kmap, columns(in, g * cin, cin), columns(weights, g * cout, cout));
        for (int64_t i = 0; i < size_of(part); i++)
            row_of(out, i / cout)[g * cout + i % cout] = part.values[i];
        unwind(mark);
    }
    return out;
}

estimate convolve(matrix kmap, estimate in, matrix weights, int64_t groups) {
    return (estimate){convolve_groups(kmap, in.value, weights, groups),
                      convolve_groups(kmap, in.scale, estimate_of(weights).scale, groups)};
}

void convolve_backward(matrix kmap, matrix in, matrix weights, int64_t groups, matrix grad_out,
                       estimate gradients[3]) {
    int64_t cin = in.cols / groups, cout = weights.cols / groups;
    gradients[0] = zero_estimate(in.rows, in.cols);
    gradients[1] = zero_estimate(weights.rows, weights.cols);
    gradients[2] = zero_estimate(1, weights.cols);
    for (int64_t i = 0; i < size_of(grad_out); i++)
        add_term(gradients[2], i % grad_out.cols, grad_out.values[i]);
    for (int64_t pair = 0; pair < size_of(kmap); pair++) {
        int64_t source = (int64_t)kmap.values[pair];
        const double *grad = row_of(grad_out, pair / kmap.cols);
        for (int64_t ci = 0; source >= 0 && ci < in.cols; ci++) {
            int64_t x = source * in.cols + ci, w = (pair % kmap.cols * cin + ci % cin) * weights.cols;
            for (int64_t co = ci / cin * cout, end = co + cout; co < end; co++) {
                add_term(gradients[0], x, grad[co] * weights.values[w + co]);
                add_term(gradients[1], w + co, grad[co] * in.values[x]);
            }
        }
    }
}

estimate affine(estimate x, matrix factor, matrix term) {
    for (int64_t i = 0; i < size_of(x.value); i++) {
        double by = factor.rows ? factor.values[i % factor.cols] : 1;
        x.value.values[i] *= by;
        x.scale.values[i] *= fabs(by);
        if (term.rows) add_term(x, i, term.values[i % term.cols]);
    }
    return x;
}

/* Each activation but the sigmoid is x times a gate. */
static double activation_at(vxc_activation activation, double alpha, double x, double *slope) {
    double logistic = 1 / (1 + exp(-x)), gate = x > 0 ? 1 : activation == VXC_ACTIVATION_RELU ? 0 : alpha;
    *slope = gate;
    switch (activation) {
    case VXC_ACTIVATION_ELU:
        if (x > 0) break;
        *slope = alpha * exp(x);
        return alpha * expm1(x);
    case VXC_ACTIVATION_GELU:
        gate = (1 + erf(x / sqrt(2))) / 2;
        *slope = gate + x * exp(-x * x / 2) / sqrt(2 * M_PI);
        break;
    case VXC_ACTIVATION_SILU:
        gate = logistic;
        *slope = gate + x * logistic * (1 - logistic);
        break;
    case VXC_ACTIVATION_SIGMOID: *slope = logistic * (1 - logistic); return logistic;
    default: break;
    }
    return x * gate;
}

/* With |alpha| <= 1, no slope is steeper than this. */
static const double STEEPEST = 1.13;

estimate activate(vxc_activation activation, double alpha, estimate in) {
    estimate out = zero_estimate(in.value.rows, in.value.cols);
    for (int64_t i = 0; i < size_of(in.value); i++) {
        double slope = 0, y = activation_at(activation, alpha, in.value.values[i], &slope);
        out.value.values[i] = y;
        out.scale.values[i] = fmax(fabs(y), STEEPEST * in.scale.values[i]);
    }
    return out;
}

estimate activate_backward(vxc_activation activation, double alpha, matrix in, matrix grad_out) {
    estimate grad_in = zero_estimate(in.rows, in.cols);
    for (int64_t i = 0; i < size_of(in); i++) {
        double slope = 0;
        activation_at(activation, alpha, in.values[i], &slope);
        grad_in.value.values[i] = slope * grad_out.values[i];
        grad_in.scale.values[i] = STEEPEST * fabs(grad_out.values[i]);
    }
    return grad_in;
}

estimate combined(vxc_combination combination, estimate a, estimate b) {
    if (combination == VXC_COMBINE_CONCATENATE)
        return (estimate){side_by_side(a.value, b.value), side_by_side(a.scale, b.scale)};
    estimate out = zero_estimate(a.value.rows, a.value.cols);
    bool product = combination == VXC_COMBINE_MULTIPLY;
    for (int64_t i = 0; i < size_of(out.value); i++) {
        double x = a.value.values[i], y = b.value.values[i], sx = a.scale.values[i], sy = b.scale.values[i];
        out.value.values[i] = product ? x * y : combination == VXC_COMBINE_ADD ? x + y : x - y;
        /* The last term is the product of the two errors, at a tolerance of up to 0.01. */
        out.scale.values[i] = product ? fabs(x) * sy + fabs(y) * sx + 0.01 * sx * sy : sx + sy;
    }
    return out;
}

vxc_kernel_shape pooling_window(vxc_kernel_shape shape, int dims) {
    bool tiles = shape.region == VXC_REGION_CUBE || shape.region == VXC_REGION_CROSS;
    for (int axis = 0; axis < dims; axis++) tiles = tiles && shape.size[axis] == shape.stride[axis];
    for (int axis = 0; tiles && axis < dims; axis++) shape.dilation[axis] = 1;
    if (tiles) shape.region = VXC_REGION_PADDED;
    return shape;
}
