/* The norms of reference.h. */
#include "sequences/reference.h"

statistics statistics_of(estimate in, matrix group, int64_t groups, double epsilon) {
    statistics by = {.group = group, .epsilon = epsilon};
    by.count = oracle_reduce(group, groups, VXC_REDUCE_SUM, filled(group.rows, 1, 1));
    by.mean = oracle_reduce(group, groups, VXC_REDUCE_MEAN, in.value);
    by.largest = oracle_reduce(group, groups, VXC_REDUCE_MAX, in.scale);
    estimate centred = combined(VXC_COMBINE_SUBTRACT, in, take_rows_of(estimate_of(by.mean), group));
    by.variance =
        oracle_reduce(group, groups, VXC_REDUCE_MEAN, combined(VXC_COMBINE_MULTIPLY, centred, centred).value);
    return by;
}

statistics given_statistics(int64_t rows, matrix mean, matrix variance, double epsilon) {
    return (statistics){
        .group = zeros(rows, 1), .mean = mean, .variance = variance, .epsilon = epsilon, .are_given = true};
}

/* The index of element i's statistics, or -1. */
static int64_t statistic_at(statistics by, int64_t i) {
    int64_t group = (int64_t)by.group.values[i / by.mean.cols];
    return group < 0 ? -1 : group * by.mean.cols + i % by.mean.cols;
}

static double inverse_deviation(statistics by, int64_t at) {
    return 1 / sqrt(by.variance.values[at] + by.epsilon);
}

/* An error in any row of a group moves its mean and its deviation by as much at most. */
static estimate standardised(statistics by, estimate in) {
    estimate out = {zeros(in.value.rows, in.value.cols), zeros(in.value.rows, in.value.cols)};
    for (int64_t i = 0; i < in.value.rows * in.value.cols; i++) {
        int64_t at = statistic_at(by, i);
        if (at < 0) continue;
        double factor = inverse_deviation(by, at), y = (in.value.values[i] - by.mean.values[at]) * factor;
        out.value.values[i] = y;
        out.scale.values[i] = factor * (by.are_given ? in.scale.values[i] + fabs(by.mean.values[at])
                                                     : by.largest.values[at] * (2 + fabs(y)));
    }
    return out;
}

estimate normalise(statistics by, estimate in, matrix weight, matrix bias) {
    matrix kept = counting_rows(by.group.rows);
    for (int64_t r = 0; r < kept.rows; r++)
        if (by.group.values[r] < 0) kept.values[r] = -1;
    return take_rows_of(affine(standardised(by, in), weight, bias), kept);
}

void normalise_backward(statistics by, matrix in, matrix weight, matrix grad_out, estimate gradients[3]) {
    estimate y = standardised(by, estimate_of(in)), grad = estimate_of(grad_out);
    estimate products = combined(VXC_COMBINE_MULTIPLY, grad, y), flow = grad;
    links groups = reversed(links_of(by.group, (matrix){0}, by.mean.rows));
    if (!by.are_given) {
        estimate shift = take_rows_of(reduce_links(groups, VXC_REDUCE_MEAN, grad), by.group);
        estimate stretch = take_rows_of(reduce_links(groups, VXC_REDUCE_MEAN, products), by.group);
        flow = combined(VXC_COMBINE_SUBTRACT, combined(VXC_COMBINE_SUBTRACT, grad, shift),
                        combined(VXC_COMBINE_MULTIPLY, y, stretch));
    }
    matrix factors = zeros(in.rows, in.cols);
    for (int64_t i = 0; i < in.rows * in.cols; i++)
        if (statistic_at(by, i) >= 0) factors.values[i] = inverse_deviation(by, statistic_at(by, i));
    gradients[0] = affine(combined(VXC_COMBINE_MULTIPLY, flow, estimate_of(factors)), weight, (matrix){0});

    links all = groups;
    all.to = zeros(groups.to.rows, 1);
    all.to_rows = 1;
    gradients[1] = reduce_links(all, VXC_REDUCE_SUM, products);
    gradients[2] = reduce_links(all, VXC_REDUCE_SUM, grad);
}
