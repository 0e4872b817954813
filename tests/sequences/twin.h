/* Checks a fuzzed call against the same call in its plainest form: on the CPU, in fp64, with packed tensors
 * and exact counts. That form has oracles of its own in the other tests. */
#ifndef VOXCONV_SEQUENCES_TWIN_H
#define VOXCONV_SEQUENCES_TWIN_H

#include "sequences/steps.h"

/* A tensor of the call. One with no name is passed as NULL. */
typedef struct twin_slot {
    const char *name;
    extent rows;
    int64_t columns;
    double low,
        high; /* of an input's random values, which ascend along a row if low > high; 0 for an output */
    vxc_dtype dtype;
    int freedom;
} twin_slot;

enum { MOST_SLOTS = 17 };

typedef struct twin_call {
    const char *function;
    vxc_status (*run)(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *const *tensors,
                      const void *detail);
    const live_set *set;
    bool needs_set;
    const void *detail, *plain_detail;
    double tolerance; /* as a share of an output's largest value, where its type allows less */
    twin_slot slots[MOST_SLOTS];
} twin_call;

/* The call has begun. */
void run_twins(const twin_call *call);

/* Lasts until its scope unwinds. */
vxc_context *plain_context(void);

/* Every element's scale is the largest value, or `least` if that is more. */
estimate relative_to_largest(matrix m, double least);

#endif
