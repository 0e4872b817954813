#include "core/profiler.h"

/* NVTX is only headers, and a package of its own that a minimal toolkit may lack. */
#if VXC_CUDA && __has_include(<nvtx3/nvToolsExt.h>)

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

static nvtxDomainHandle_t domain;

/* NVTX looks for a tool on its first call, and gives no domain without one. */
static void create_domain(void) { domain = nvtxDomainCreateA("voxconv"); }

static void open_range(const char *name) {
    nvtxEventAttributes_t event = {.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                   .message.ascii = name};
    (void)nvtxDomainRangePushEx(domain, &event);
}

static void close_range(void) { (void)nvtxDomainRangePop(domain); }

const vxc_profiler *vxc_find_profiler(void) {
    static const vxc_profiler nvtx = {open_range, close_range};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, create_domain);
    return domain ? &nvtx : NULL;
}

#else

const vxc_profiler *vxc_find_profiler(void) { return NULL; }

#endif
