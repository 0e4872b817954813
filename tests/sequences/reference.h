/* The operators on features in float64, on top of support/oracle.h, each with a measure of its error. */
#ifndef VOXCONV_SEQUENCES_REFERENCE_H
#define VOXCONV_SEQUENCES_REFERENCE_H

#include "support/oracle.h"

/* An element's scale is the sum of the sizes of the terms that it is made of. Rounding errors go with that,
 * however much the terms cancel. With no scale the values are exact. */
typedef struct estimate {
    matrix value, scale;
} estimate;

/* An input, whose scale is its size. */
estimate estimate_of(matrix values);

/* Fails the sequence unless each element is within tolerance * scale + least. */
void compare_with(const char *name, matrix got, estimate expected, double tolerance, double least);

/* The way in which pooling, reductions and gathers join rows. Link i adds weight[i] times row from[i] to row
 * to[i], and the links of one row are in the order of the operator. */
typedef struct links {
    matrix from, to, weight;
    int64_t from_rows, to_rows;
} links;

/* Row r reads each row that row r of `table` names, of `rows`. `weights` is like `table`, or has no columns.
 */
links links_of(matrix table, matrix weights, int64_t rows);
links reversed(links forward);

estimate reduce_links(links along, vxc_reduction reduction, estimate in);
estimate reduce_links_backward(links along, vxc_reduction reduction, matrix in, matrix grad_out);

/* Row i is row index[i] of `in`, or zeros for -1. */
estimate take_rows_of(estimate in, matrix index);

/* [rows, 1]: 0, 1, 2, and so on. */
matrix counting_rows(int64_t rows);

estimate convolve(matrix kmap, estimate in, matrix weights, int64_t groups);

/* Gives the gradients of the input, the weights and the bias. */
void convolve_backward(matrix kmap, matrix in, matrix weights, int64_t groups, matrix grad_out,
                       estimate gradients[3]);

/* In place: x * factor + term, where each is [1, C] or has no rows. */
estimate affine(estimate x, matrix factor, matrix term);

estimate activate(vxc_activation activation, double alpha, estimate in);
estimate activate_backward(vxc_activation activation, double alpha, matrix in, matrix grad_out);

estimate combined(vxc_combination combination, estimate a, estimate b);

/* Norms. `group` sends each row to one of `groups`, or to -1. */
typedef struct statistics {
    matrix group, count;
    matrix mean, variance, largest; /* a row for each group; the last is the largest scale */
    double epsilon;
    int64_t width;  /* of the runs of channels that share their statistics */
    bool are_given; /* and so no function of the rows */
} statistics;

statistics statistics_of(estimate in, matrix group, int64_t groups, double epsilon);
statistics merged_in_groups(statistics by, int64_t channel_groups);
statistics given_statistics(int64_t rows, matrix mean, matrix variance, double epsilon);

/* `weight` and `bias` are as in affine(). */
estimate normalise(statistics by, estimate in, matrix weight, matrix bias);
void normalise_backward(statistics by, matrix in, matrix weight, matrix grad_out, estimate gradients[3]);

/* The rule of vxc_pool_window(). */
vxc_kernel_shape pooling_window(vxc_kernel_shape shape, int dims);

#endif
