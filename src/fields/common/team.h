/* Items that work as a team: on a GPU the lanes of one warp, and on the CPU one item by itself. All of a warp
 * must reach each of these calls, so a loop that makes them has a whole number of warps. */
#ifndef VXC_FIELDS_COMMON_TEAM_H
#define VXC_FIELDS_COMMON_TEAM_H

#include "fields/common/view.h"

enum { VXC_WARP = 32 };

/* VXC_FROM_LANE(x, lane) is the x of that lane. A lane out of range gives one that is of no use. */
#ifdef __CUDA_ARCH__
#define VXC_TEAM VXC_WARP
#define VXC_FROM_LANE(x, lane) __shfl_sync(~0U, x, lane)
#define VXC_AWAIT_TEAM() __syncwarp()
#else
#define VXC_TEAM 1
#define VXC_FROM_LANE(x, lane) (x)
#define VXC_AWAIT_TEAM() (void)0
#endif

static inline int32_t vxc_team_size(const vxc_context *ctx) { return vxc_on_gpu(ctx) ? VXC_WARP : 1; }

/* The x of the lane before. The first lane gets *carry, which then becomes the last lane's x. */
VXC_GENERIC real vxc_team_previous(real *carry, int lane, real x) {
    const real before = VXC_FROM_LANE(x, lane - 1), first = *carry;
    *carry = VXC_FROM_LANE(x, VXC_TEAM - 1);
    return lane ? before : first;
}

/* In these three, each lane in turn changes *carry. They give its value before this lane's turn. */
VXC_GENERIC real vxc_team_add(real *carry, int lane, real term) {
    VXC_UNROLL
    for (int reach = 1; reach < VXC_TEAM; reach *= 2) {
        const real earlier = VXC_FROM_LANE(term, lane - reach);
        if (lane >= reach) term += earlier;
    }
    return vxc_team_previous(carry, lane, *carry + term);
}

VXC_GENERIC real vxc_team_multiply(real *carry, int lane, real factor) {
    if (!lane) factor *= *carry;
    VXC_UNROLL
    for (int reach = 1; reach < VXC_TEAM; reach *= 2) {
        const real earlier = VXC_FROM_LANE(factor, lane - reach);
        if (lane >= reach) factor *= earlier;
    }
    return vxc_team_previous(carry, lane, factor);
}

/* *carry becomes *carry * factor + term. */
VXC_GENERIC real vxc_team_recur(real *carry, int lane, real factor, real term) {
    if (!lane) term += *carry * factor;
    VXC_UNROLL
    for (int reach = 1; reach < VXC_TEAM; reach *= 2) {
        const real earlier_factor = VXC_FROM_LANE(factor, lane - reach),
                   earlier_term = VXC_FROM_LANE(term, lane - reach);
        if (lane >= reach) term += earlier_term * factor, factor *= earlier_factor;
    }
    return vxc_team_previous(carry, lane, term);
}

/* The sum over all lanes. */
VXC_GENERIC real vxc_team_total(int lane, real term) {
    VXC_UNROLL
    for (int reach = 1; reach < VXC_TEAM; reach *= 2) term += VXC_FROM_LANE(term, lane ^ reach);
    (void)lane;
    return term;
}

#endif
