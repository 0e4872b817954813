#include "core/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_SIZE = 1024 };

static _Thread_local struct {
    char message[MESSAGE_SIZE];
    vxc_status status;
    uint64_t count;
} latest;

const char *vxc_status_name(vxc_status status) {
#define NAME(enumerator)                                                                                     \
    case enumerator: return #enumerator
    switch (status) {
        NAME(VXC_OK);
        NAME(VXC_ERR_INVALID);
        NAME(VXC_ERR_NO_MEMORY);
        NAME(VXC_ERR_NO_DEVICE);
        NAME(VXC_ERR_UNSUPPORTED);
        NAME(VXC_ERR_RANGE);
        NAME(VXC_ERR_DUPLICATE);
        NAME(VXC_ERR_OVERFLOW);
        NAME(VXC_ERR_CUDA);
        NAME(VXC_ERR_PENDING);
        NAME(VXC_ERR_CAPTURE);
        NAME(VXC_ERR_IO);
        NAME(VXC_ERR_FORMAT);
    }
#undef NAME
    return "unknown status";
}

const char *vxc_last_error(void) { return latest.message; }
uint64_t vxc_failure_count(void) { return latest.count; }
vxc_status vxc_last_status(void) { return latest.status; }

vxc_status vxc_fail(vxc_status status, const char *format, ...) {
    char message[MESSAGE_SIZE] = ""; /* an argument may be the old message */
    va_list arguments;
    va_start(arguments, format);
    if (format) (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(latest.message, message, sizeof message);
    latest.status = status;
    latest.count++;
    return status;
}

#define QUOTE(number) #number
#define VERSION(major, minor, patch) QUOTE(major) "." QUOTE(minor) "." QUOTE(patch)

const char *vxc_version(void) { return VERSION(VXC_VERSION_MAJOR, VXC_VERSION_MINOR, VXC_VERSION_PATCH); }
