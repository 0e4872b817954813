/* A CUDA graph goes on using the addresses that it was captured with, long after they were freed. A lease
 * says for how long. */
#ifndef VXC_ALLOC_GRAPH_LEASE_H
#define VXC_ALLOC_GRAPH_LEASE_H

#include "core/status.h"

typedef struct vxc_lease vxc_lease;

/* Gives a reference to the lease of the graph that `stream` is capturing, or NULL if there is none.
 * `latest`, which may be NULL, is reused if it is that lease. */
vxc_status vxc_lease_current(int32_t device, void *stream, vxc_lease *latest, vxc_lease **out);

/* These accept NULL. */
vxc_lease *vxc_lease_retain(vxc_lease *lease);
void vxc_lease_release(vxc_lease *lease);

/* False once the graph and all its executable copies are destroyed and have finished. */
bool vxc_lease_is_live(const vxc_lease *lease);

#endif
