#include "alloc/graph_lease.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "core/gate/gpu.h"

struct vxc_lease {
    atomic_long references;
    atomic_bool live;
    uint64_t capture;
};

vxc_lease *vxc_lease_retain(vxc_lease *lease) {
    if (lease) atomic_fetch_add(&lease->references, 1);
    return lease;
}

void vxc_lease_release(vxc_lease *lease) {
    if (lease && atomic_fetch_sub(&lease->references, 1) == 1) free(lease);
}

bool vxc_lease_is_live(const vxc_lease *lease) { return lease && atomic_load(&lease->live); }

#if VXC_CUDA

/* CUDA calls this on a thread of its own. */
static void end_lease(void *lease) {
    atomic_store(&((vxc_lease *)lease)->live, false);
    vxc_lease_release(lease);
}

static vxc_status attach_lease(uint64_t capture, cudaGraph_t graph, vxc_lease **out) {
    vxc_lease *lease = malloc(sizeof *lease);
    VXC_REQUIRE_HOST_MEMORY(lease);
    atomic_init(&lease->references, 2); /* the graph's and the caller's */
    atomic_init(&lease->live, true);
    lease->capture = capture;
    cudaUserObject_t object = NULL;
    vxc_status status =
        vxc_cuda_check(cudaUserObjectCreate(&object, lease, end_lease, 1, cudaUserObjectNoDestructorSync),
                       "cudaUserObjectCreate");
    if (status != VXC_OK) {
        free(lease);
        return status;
    }
    status = vxc_cuda_check(cudaGraphRetainUserObject(graph, object, 1, 0), "cudaGraphRetainUserObject");
    (void)vxc_cuda_succeeded(cudaUserObjectRelease(object, 1));
    if (status == VXC_OK)
        *out = lease;
    else
        vxc_lease_release(lease);
    return status;
}

#endif

vxc_status vxc_lease_current(int32_t device, void *stream, vxc_lease *latest, vxc_lease **out) {
    *out = NULL;
#if VXC_CUDA
    if (device < 0) return VXC_OK;
    uint64_t capture = 0;
    cudaGraph_t graph = NULL;
    VXC_TRY(vxc_cuda_check(vxc_cuda_capture(stream, &capture, &graph), "querying the stream"));
    if (!capture) return VXC_OK;
    if (!latest || latest->capture != capture) return attach_lease(capture, graph, out);
    *out = vxc_lease_retain(latest);
#else
    (void)device, (void)stream, (void)latest;
#endif
    return VXC_OK;
}
