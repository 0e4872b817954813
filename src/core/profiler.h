/* Named ranges for profilers: NVTX's, in the domain "voxconv". */
#ifndef VXC_CORE_PROFILER_H
#define VXC_CORE_PROFILER_H

#include "core/status.h"

VXC_BEGIN_C

/* Ranges nest on each thread. Both libraries reach them through the context, and so share one domain. */
typedef struct vxc_profiler {
    void (*open)(const char *name);
    void (*close)(void);
} vxc_profiler;

/* NULL if no tool is attached to the process, and in a build without CUDA. */
const vxc_profiler *vxc_find_profiler(void);

/* Returns `profiler`, which may be NULL, for vxc_close_range(): the context may be gone by then. */
static inline const vxc_profiler *vxc_open_range(const vxc_profiler *profiler, const char *name) {
    if (profiler) profiler->open(name);
    return profiler;
}

/* Returns `status`. */
static inline vxc_status vxc_close_range(const vxc_profiler *profiler, vxc_status status) {
    if (profiler) profiler->close();
    return status;
}

VXC_END_C

#endif
