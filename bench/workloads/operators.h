/* The table of memory-bound operators. */
#ifndef VXC_BENCH_WORKLOADS_OPERATORS_H
#define VXC_BENCH_WORKLOADS_OPERATORS_H

#include "bench/workloads/routes.h"

/* The tensors of a call, which all have the same channels. The results start at SLOT_OUT. */
typedef enum operator_slot {
    SLOT_IN,
    SLOT_GRAD_OUT,
    SLOT_FACTOR, /* a row for each offset of a kernel, or else for each item of the batch */
    SLOT_SCALE,  /* this and the next are a norm's */
    SLOT_BIAS,
    SLOT_OUT,
    SLOT_GRAD_IN,
    SLOT_GRAD_FACTOR,
    SLOT_GRAD_SCALE,
    SLOT_GRAD_BIAS,
    OPERATOR_SLOTS
} operator_slot;

typedef struct operator_call {
    vxc_context *ctx;
    const vxc_coords *set;
    route route;
    int mode;
    int64_t group_width; /* adjacent channels that depend on each other */
    vxc_tensor tensors[OPERATOR_SLOTS];
} operator_call;

typedef struct bench_operator {
    const char *name;
    vxc_status (*run)(const operator_call *call);
    route_kind route;
    int mode;   /* a vxc_reduction, a vxc_combination or the kind of norm */
    int groups; /* the most groups of channels that share statistics, or 0 if channels do not mix */
    /* How often each tensor must be read or written. A result with 0 is not written. */
    int passes[OPERATOR_SLOTS];
} bench_operator;

extern const bench_operator operators[];
extern const int operator_count;

/* Whether `word` is "all" or the start of the operator's name. */
bool operator_matches(const bench_operator *op, const char *word);

int64_t operator_group_width(const bench_operator *op, int64_t channels);

/* What the call must move: its passes over tensors, and 4 bytes an index for each direction that it runs. */
double operator_bytes(const bench_operator *op, const operator_call *call);

#endif
