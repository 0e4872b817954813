/* The one function of shapes.h that calls the library. */
#include "support/shapes.h"

/* Moves each axis to the middle or near an end of int32, leaving room for every derived row. */
static void move_randomly(oracle_set set) {
    for (int axis = 0; axis < dims_of(set); axis++) {
        int32_t steps = random_int(-1, 1) * ((INT32_MAX - 8192) / set.stride[axis]);
        for (int64_t r = 0; r < set.rows.rows; r++) row_of(set.rows, r)[1 + axis] += steps * set.stride[axis];
    }
}

twin_map random_map(int dims, output_rule rule, int64_t entries) {
    bool grows = rule == TO_EXPANDED || rule == TO_GENERATED;
    vxc_kernel_shape shape = random_shape(dims, grows ? (int64_t)sqrt((double)entries / 4) : entries / 50);
    int64_t volume = oracle_offsets(&shape, dims).rows, most = entries / (grows ? volume * volume : volume);
    int32_t stride[VXC_MAX_DIMS] = VXC_EVERY_AXIS(1), rows = most < 600 ? (int32_t)most : 600;
    for (int axis = 0; axis < dims; axis++)
        stride[axis] = random_factor(dims) * (rule == TO_GENERATED ? shape.stride[axis] : 1);
    rows = random_int(rows / 2, rows);
    oracle_set drawn = random_set(dims, rows, random_int(1, 3), stride);
    if (random_int(0, 1)) move_randomly(drawn);

    twin_set set = make_set(NULL, drawn);
    if (rule == TRANSPOSED_TO_GIVEN) {
        twin_set target = random_int(0, 1) ? set : make_set(set.manager, jittered(drawn));
        return make_map(make_strided(set, shape.stride), &shape, rule, &target);
    }
    if (rule != TO_GIVEN) return make_map(set, &shape, rule, NULL);
    twin_set target = make_set(set.manager, jittered(oracle_stride(drawn, shape.stride)));
    return make_map(set, &shape, rule, &target);
}
