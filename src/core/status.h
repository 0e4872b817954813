/* Helpers for returning statuses and reading option structs. The inline ones serve voxconv_runtime too. */
#ifndef VXC_CORE_STATUS_H
#define VXC_CORE_STATUS_H

#include <inttypes.h>
#include <string.h>

#include "core/portable.h"
#include "voxconv/status.h"

VXC_BEGIN_C

#define VXC_TRY(call)                                                                                        \
    do {                                                                                                     \
        vxc_status try_status = (call);                                                                      \
        if (try_status != VXC_OK) return try_status;                                                         \
    } while (0)

/* vxc_fail() as an expression whose value the compiler and the static analyser can see. */
#define VXC_FAIL(status, ...) (vxc_fail(status, __VA_ARGS__), status)

#define VXC_ENSURE(condition, status, ...)                                                                   \
    do {                                                                                                     \
        if (!(condition)) return VXC_FAIL(status, __VA_ARGS__);                                              \
    } while (0)

#define VXC_REQUIRE(condition, ...) VXC_ENSURE(condition, VXC_ERR_INVALID, __VA_ARGS__)
#define VXC_REQUIRE_ARG(argument) VXC_REQUIRE(argument, "%s is NULL", #argument)
#define VXC_REQUIRE_HOST_MEMORY(pointer) VXC_ENSURE(pointer, VXC_ERR_NO_MEMORY, "out of host memory")

/* If `status` is a failure, puts "`name`: " before the thread's message, unless that is NULL. Returns
 * `status`. */
static inline vxc_status vxc_blame(const char *name, vxc_status status) {
    if (status != VXC_OK && name) vxc_fail(status, "%s: %s", name, vxc_last_error());
    return status;
}

/* Counts this thread's calls of vxc_fail(), to tell whether a callback left a message. */
uint64_t vxc_failure_count(void);

/* The status of this thread's latest vxc_fail(). */
vxc_status vxc_last_status(void);

#ifndef __CUDACC__

static inline vxc_status vxc_copy_fields(const char *name, const size_t *ours, const size_t *theirs,
                                         const size_t *from, size_t *to) {
    VXC_REQUIRE(*theirs > sizeof(size_t) && *theirs % sizeof(size_t) == 0,
                "%s->struct_size is %zu; start from the struct's _INIT macro", name, *theirs);
    VXC_REQUIRE(
        *theirs <= *ours,
        "%s->struct_size is %zu, but voxconv %s knows %zu bytes; start from the struct's _INIT macro, "
        "and use a library as new as the headers",
        name, *theirs, vxc_version(), *ours);
    memcpy(to + 1, from + 1, *theirs - sizeof(size_t));
    return VXC_OK;
}

/* Both take structs that start with their size, and copy as many fields as the caller's version has.
 * Reading a NULL struct keeps the defaults in `ours`. */
static inline vxc_status vxc_read_struct(const char *name, const void *theirs, void *ours) {
    return theirs ? vxc_copy_fields(name, ours, theirs, theirs, ours) : VXC_OK;
}

static inline vxc_status vxc_write_struct(const char *name, const void *ours, void *theirs) {
    VXC_REQUIRE(theirs, "%s is NULL", name);
    return vxc_copy_fields(name, ours, theirs, ours, theirs);
}

#endif

VXC_END_C

#endif
