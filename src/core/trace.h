/* Named ranges for profilers: NVTX's, in the domain "voxconv". */
#ifndef VXC_CORE_TRACE_H
#define VXC_CORE_TRACE_H

#include "core/status.h"

VXC_BEGIN_C

/* Ranges nest on each thread. Both libraries reach them through the context, and so share one domain. */
typedef struct vxc_tracer {
    void (*open)(const char *name);
    void (*close)(void);
} vxc_tracer;

/* NULL if no tool is attached to the process, and in a build without CUDA. */
const vxc_tracer *vxc_find_tracer(void);

/* Returns `tracer`, which may be NULL, for vxc_close_range(): the context may be gone by then. */
static inline const vxc_tracer *vxc_open_range(const vxc_tracer *tracer, const char *name) {
    if (tracer) tracer->open(name);
    return tracer;
}

/* Returns `status`. */
static inline vxc_status vxc_close_range(const vxc_tracer *tracer, vxc_status status) {
    if (tracer) tracer->close();
    return status;
}

VXC_END_C

#endif
