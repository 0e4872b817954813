/* A plan's workspace. Every frame asks for the same blocks in the same order, so one traced frame shows when
 * each lives, and blocks that never live together can share memory. */
#ifndef VXC_NET_WORKSPACE_H
#define VXC_NET_WORKSPACE_H

#include "core/status.h"
#include "voxconv/allocator.h"

typedef struct vxc_tenant vxc_tenant;

typedef struct vxc_workspace {
    const vxc_allocator *lender; /* the context's own, which serves the traced frame */
    vxc_tenant *tenants;         /* in the order of allocation */
    int64_t count, room;
    int64_t next; /* in a frame, the tenant to come */
    size_t bytes;
    char *memory;
} vxc_workspace;

/* The allocator for the traced frame, after which vxc_workspace_lay_out() sets `bytes`. */
vxc_allocator vxc_workspace_tracer(vxc_workspace *workspace, int32_t device);
vxc_status vxc_workspace_lay_out(vxc_workspace *workspace);

/* The allocator for one later frame, out of `memory`. */
vxc_allocator vxc_workspace_server(vxc_workspace *workspace, int32_t device);

void vxc_workspace_free(vxc_workspace *workspace);

#endif
