/* Moves tensors of any floating type to and from the host as doubles, a block of rows at a time. */
#ifndef BENCH_VALUES_H
#define BENCH_VALUES_H

#include "common.h"

/* Random values in [-1, 1) that a format with `precision` bits holds exactly. Each is a function of its
 * index, so the reference needs no copy of a tensor. */
typedef struct value_source {
    uint64_t seed;
    int precision;
} value_source;

double value_at(value_source source, int64_t index);

/* These take packed tensors with at least one element. */

vxc_status values_fill(vxc_context *ctx, value_source source, const vxc_tensor *tensor);

/* Fills with NaN, so that an element that a kernel leaves out shows. */
vxc_status values_poison(vxc_context *ctx, const vxc_tensor *tensor);

typedef vxc_status (*row_visitor)(void *state, int64_t row, const double *values);

/* Calls `visit` on each row in order, until it fails. */
vxc_status values_visit(vxc_context *ctx, const vxc_tensor *tensor, row_visitor visit, void *state);

#endif
