/* Work along a row's channels. On a GPU a team of adjacent lanes shares the row, and takes its vectors in
 * turn, so that loads coalesce. A loop has 2^bits items for each row. */
#ifndef VXC_KERNELS_COMMON_TEAM_H
#define VXC_KERNELS_COMMON_TEAM_H

#include "kernels/common/vector.h"

VXC_INLINE int32_t vxc_team_bits(bool on_gpu, int64_t channels) {
    int32_t bits = 0;
    while (on_gpu && bits < 5 && VXC_VECTOR_WIDTH << bits < channels) bits++;
    return bits;
}

/* A NaN wins. */
VXC_GENERIC real vxc_greater(real a, real b) { return a > b || isnan(a) ? a : b; }

/* The sum of the lanes' values, or the greatest. The whole team calls it, and gets the same number. */
VXC_GENERIC real vxc_team_join(int32_t bits, bool greatest, real value) {
#ifdef __CUDA_ARCH__
    const unsigned lanes = 1U << bits;
    const unsigned team = ~0U >> (32 - lanes) << (threadIdx.x % 32 & ~(lanes - 1));
    for (unsigned step = 1; step < lanes; step *= 2) {
        const real other = __shfl_xor_sync(team, value, step);
        value = greatest ? vxc_greater(value, other) : value + other;
    }
#else
    (void)bits, (void)greatest;
#endif
    return value;
}

/* In these two, `a` points to arguments that have `team_bits` and the tensor `in`. The second runs the
 * statement for the first channel of each vector that `item` takes of its row. */
#define VXC_FIRST_OWN_CHANNEL(a, item) (((item) & ((1 << (a)->team_bits) - 1)) * VXC_VECTOR_WIDTH)
#define VXC_EACH_OWN_VECTOR(c, a, item)                                                                      \
    for (int64_t c = VXC_FIRST_OWN_CHANNEL(a, item); (c) < (a)->in.channels;                                 \
         (c) += VXC_VECTOR_WIDTH << (a)->team_bits)

#endif
