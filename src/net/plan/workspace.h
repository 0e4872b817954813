/* A plan's workspace. Every frame asks for the same blocks in the same order, so one recorded frame shows
 * when each lives, and blocks that never live together can share memory. */
#ifndef VXC_NET_PLAN_WORKSPACE_H
#define VXC_NET_PLAN_WORKSPACE_H

#include "core/status.h"
#include "voxconv/allocator.h"

typedef struct vxc_workspace_block vxc_workspace_block;

typedef struct vxc_workspace {
    const vxc_allocator *lender; /* the context's own, which serves the recorded frame */
    vxc_workspace_block *blocks; /* in the order of allocation */
    int64_t count, room;
    int64_t next;   /* in a frame, the block to come */
    bool on_branch; /* what is freed now may be in use until the next join */
    size_t bytes;
    char *memory;
} vxc_workspace;

/* The allocator for the recorded frame, after which vxc_workspace_lay_out() sets `bytes`. */
vxc_allocator vxc_workspace_recorder(vxc_workspace *workspace, int32_t device);
void vxc_workspace_join(vxc_workspace *workspace);
vxc_status vxc_workspace_lay_out(vxc_workspace *workspace);

/* The allocator for one later frame, out of `memory`. */
vxc_allocator vxc_workspace_server(vxc_workspace *workspace, int32_t device);

void vxc_workspace_free(vxc_workspace *workspace);

#endif
