/* The benchmark reports its own failures as the library does: a status, and vxc_fail() for the message. */
#ifndef VXC_BENCH_HARNESS_COMMON_H
#define VXC_BENCH_HARNESS_COMMON_H

#include <voxconv/voxconv.h>

#define TRY(call)                                                                                            \
    do {                                                                                                     \
        vxc_status try_status = (call);                                                                      \
        if (try_status != VXC_OK) return try_status;                                                         \
    } while (0)

/* A result that fails its check. The library has no status for that, and only the message is shown. */
#define WRONG_RESULT(...) vxc_fail(VXC_ERR_INVALID, "WRONG RESULT: " __VA_ARGS__)

static inline vxc_status no_host_memory(const char *what) {
    vxc_fail(VXC_ERR_NO_MEMORY, "no host memory for %s", what);
    return VXC_ERR_NO_MEMORY;
}

#endif
