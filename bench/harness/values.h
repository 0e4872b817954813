/* Fills and reads tensors of any floating type on the device. */
#ifndef VXC_BENCH_HARNESS_VALUES_H
#define VXC_BENCH_HARNESS_VALUES_H

#include "bench/harness/common.h"
#include "scans/random.h"

/* Random values within 1 of `mean` that a format with `precision` bits holds exactly. Each is a function of
 * its index, so the reference needs no copy of a tensor. */
typedef struct value_source {
    uint64_t seed;
    int precision;
    double mean; /* a multiple of 2^-7, from -1 to 1 */
} value_source;

static inline double value_at(value_source source, int64_t index) {
    int64_t bits = (int64_t)(random_at(source.seed, (uint64_t)index) >> (64 - source.precision));
    return (double)bits * (1 / (double)((int64_t)1 << (source.precision - 1))) - 1 + source.mean;
}

/* These take tensors with at least one element. */

vxc_status values_fill(vxc_context *ctx, value_source source, const vxc_tensor *tensor);

/* Fills with NaN, so that an element that a kernel leaves out shows. */
vxc_status values_poison(vxc_context *ctx, const vxc_tensor *tensor);
vxc_status values_check_finite(vxc_context *ctx, const vxc_tensor *tensor);

/* Writes `count` chosen rows to `out`, [count, channels]. */
vxc_status values_read_rows(vxc_context *ctx, const vxc_tensor *tensor, const int64_t *rows, int64_t count,
                            double *out);

/* Writes `count` chosen columns to `out`, [rows, count]. */
vxc_status values_read_columns(vxc_context *ctx, const vxc_tensor *tensor, const int64_t *columns,
                               int64_t count, double *out);

#endif
