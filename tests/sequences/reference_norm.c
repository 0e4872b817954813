/* The norms of reference.h. */
#include "sequences/reference.h"

statistics statistics_of(estimate in, matrix group, int64_t groups, double epsilon) {
    statistics by = {.group = group, .epsilon = epsilon, .width = 1};
    by.count = oracle_reduce(group, groups, VXC_REDUCE_SUM, filled(group.rows, 1, 1));
    by.mean = oracle_reduce(group, groups, VXC_REDUCE_MEAN, in.value);
    by.largest = oracle_reduce(group, groups, VXC_REDUCE_MAX, in.scale);
    estimate centred = combined(VXC_COMBINE_SUBTRACT, in, take_rows_of(estimate_of(by.mean), group));
    by.variance =
        oracle_reduce(group, groups, VXC_REDUCE_MEAN, combined(VXC_COMBINE_MULTIPLY, centred, centred).value);
    return by;
}

/* Gives each element the mean, or the largest, of its run of `width` channels. */
static matrix over_runs(matrix m, int64_t width, vxc_reduction reduction) {
    int64_t count = m.rows * m.cols;
    matrix run = counting_rows(count);
    for (int64_t i = 0; i < count; i++) run.values[i] = floor(run.values[i] / (double)width);
    matrix reduced = oracle_reduce(run, count / width, reduction, (matrix){count, 1, m.values});
    return (matrix){m.rows, m.cols, take_rows_of(estimate_of(reduced), run).value.values};
}

static estimate mean_over_runs(estimate in, int64_t width) {
    return (estimate){over_runs(in.value, width, VXC_REDUCE_MEAN),
                      over_runs(in.scale, width, VXC_REDUCE_MEAN)};
}

statistics merged_in_groups(statistics by, int64_t channel_groups) {
    matrix own_mean = by.mean;
    by.width = own_mean.cols / channel_groups;
    by.mean = over_runs(own_mean, by.width, VXC_REDUCE_MEAN);
    by.largest = over_runs(by.largest, by.width, VXC_REDUCE_MAX);
    for (int64_t i = 0; i < own_mean.rows * own_mean.cols; i++)
        by.variance.values[i] += pow(own_mean.values[i] - by.mean.values[i], 2);
    by.variance = over_runs(by.variance, by.width, VXC_REDUCE_MEAN);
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
    estimate products = combined(VXC_COMBINE_MULTIPLY, grad, y),
             flow = affine(estimate_of(columns(grad_out, 0, grad_out.cols)), weight, (matrix){0});
    links groups = reversed(links_of(by.group, (matrix){0}, by.mean.rows));
    if (!by.are_given) {
        estimate shift =
            take_rows_of(mean_over_runs(reduce_links(groups, VXC_REDUCE_MEAN, flow), by.width), by.group);
        estimate weighted = combined(VXC_COMBINE_MULTIPLY, flow, y);
        estimate stretch =
            take_rows_of(mean_over_runs(reduce_links(groups, VXC_REDUCE_MEAN, weighted), by.width), by.group);
        flow = combined(VXC_COMBINE_SUBTRACT, combined(VXC_COMBINE_SUBTRACT, flow, shift),
                        combined(VXC_COMBINE_MULTIPLY, y, stretch));
    }
    matrix factors = zeros(in.rows, in.cols);
    for (int64_t i = 0; i < in.rows * in.cols; i++)
        if (statistic_at(by, i) >= 0) factors.values[i] = inverse_deviation(by, statistic_at(by, i));
    gradients[0] = combined(VXC_COMBINE_MULTIPLY, flow, estimate_of(factors));

    links all = groups;
    all.to = zeros(groups.to.rows, 1);
    all.to_rows = 1;
    gradients[1] = reduce_links(all, VXC_REDUCE_SUM, products);
    gradients[2] = reduce_links(all, VXC_REDUCE_SUM, grad);
}
