/* Tensors that are large enough for every operator on a scene, so that they are filled only once. */
#ifndef VXC_BENCH_WORKLOADS_OPERANDS_H
#define VXC_BENCH_WORKLOADS_OPERANDS_H

#include "bench/harness/names.h"
#include "bench/workloads/operators.h"

/* `count` runs of `width` adjacent channels, spread evenly from the first of `total` channels to the last. */
typedef struct channel_choice {
    int64_t total, width, count;
} channel_choice;

/* The channel that is number `index` of those chosen. */
static inline int64_t chosen_channel(channel_choice choice, int64_t index) {
    int64_t run = index / choice.width, runs = choice.total / choice.width;
    return (choice.count == 1 ? 0 : run * (runs - 1) / (choice.count - 1)) * choice.width +
           index % choice.width;
}

typedef struct operands {
    scene_routes *routes;
    channel_choice choice;
    vxc_tensor tensors[OPERATOR_SLOTS];
} operands;

/* Holds the chosen channels of values that `format` has exactly, as `dtype`. Unless all channels are chosen,
 * that must be VXC_F64 on the CPU. Close *out after a failure too. */
vxc_status operands_open(scene_routes *routes, const number_format *format, vxc_dtype dtype,
                         channel_choice choice, operands *out);
void operands_close(operands *all);

/* Cuts the tensors to the operator's rows. */
vxc_status operands_call(const operands *all, const bench_operator *op, operator_call *out);

#endif
