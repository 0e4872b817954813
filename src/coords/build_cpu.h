/* The loops of coords/build_loops.h that the CPU runs in a way of its own. */
#ifndef VXC_COORDS_BUILD_CPU_H
#define VXC_COORDS_BUILD_CPU_H

#include "coords/build_loops.h"

/* vxc_insert(), then vxc_reserve_cells(). */
vxc_status vxc_make_bricks_on_cpu(vxc_context *ctx, const vxc_build_args *args, int64_t count);

#endif
