/* Small cases, with answers worked out on paper, for the faults that users of other engines have met. */
#ifndef VOXCONV_TESTS_HAZARD_H
#define VOXCONV_TESTS_HAZARD_H

#include "support/child.h"
#include "support/layers.h"

/* As TEST_EACH and its like, followed by assert_unharmed(). */
#define HAZARD_EACH(name, where, count, label)                                                               \
    static void hazard_##name(int item);                                                                     \
    TEST_EACH(name, where, count, label) {                                                                   \
        hazard_##name(item);                                                                                 \
        assert_unharmed();                                                                                   \
    }                                                                                                        \
    static void hazard_##name(__attribute__((unused)) int item)

#define HAZARD_TABLE(test, where, table) HAZARD_EACH(test, where, COUNT(table), (table)[item].name)
#define HAZARD(name, where) HAZARD_EACH(name, where, 1, NULL)

/* The stream synchronises, no CUDA error is pending, and a convolution on LINE is still right. */
void assert_unharmed(void);

/* Convolves to one channel, with every weight 1. */
matrix ones_over(twin_map map, matrix in);

/* `count` voxels along x from the origin, in order, made on the device. */
vxc_coords *make_long_line(int64_t count);

#endif
