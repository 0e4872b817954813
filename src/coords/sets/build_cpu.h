/* The loops of coords/sets/build_loops.h that the CPU runs in a way of its own. */
#ifndef VXC_COORDS_SETS_BUILD_CPU_H
#define VXC_COORDS_SETS_BUILD_CPU_H

#include "coords/sets/build_loops.h"

/* vxc_insert(), vxc_reserve_cells(), then vxc_elect(). */
vxc_status vxc_make_bricks_on_cpu(vxc_context *ctx, const vxc_build_args *args, int64_t count);

vxc_status vxc_emit_on_cpu(vxc_context *ctx, const vxc_build_args *args, int64_t count);

#endif
