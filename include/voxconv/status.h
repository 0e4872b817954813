/* Status codes, error messages and the version. The library never prints or calls abort(). */
#ifndef VOXCONV_STATUS_H
#define VOXCONV_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VXC_VERSION_MAJOR 0
#define VXC_VERSION_MINOR 1
#define VXC_VERSION_PATCH 0

#ifdef __cplusplus
#define VXC_LINKAGE extern "C"
#else
#define VXC_LINKAGE extern
#endif

#ifdef __GNUC__
#define VXC_API VXC_LINKAGE __attribute__((visibility("default")))
#define VXC_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#else
#define VXC_API VXC_LINKAGE
#define VXC_PRINTF(format_index)
#endif

/* After any failure the objects that the call would have returned are NULL, nothing has leaked, and the
 * library has left no CUDA error pending. */
typedef enum vxc_status {
    VXC_OK = 0,
    VXC_ERR_INVALID = 1,     /* a bad argument */
    VXC_ERR_NO_MEMORY = 2,   /* an allocator or the host had no memory */
    VXC_ERR_NO_DEVICE = 3,   /* no usable GPU, no driver, or a build without CUDA */
    VXC_ERR_UNSUPPORTED = 4, /* valid, but not on this device, path or build */
    VXC_ERR_RANGE = 5,       /* a coordinate, batch index or size is outside its limits */
    VXC_ERR_DUPLICATE = 6,   /* rows that must be unique are not */
    VXC_ERR_OVERFLOW = 7,    /* more rows than the capacity given */
    VXC_ERR_CUDA = 8,        /* CUDA or cuBLAS refused a call of ours */
    VXC_ERR_PENDING = 9,     /* a CUDA error from other code was pending on entry; it still is */
    VXC_ERR_CAPTURE = 10,    /* the call does not fit the stream's graph capture, which stays valid */
    VXC_ERR_IO = 11,         /* a file cannot be read or written */
    VXC_ERR_FORMAT = 12      /* a file's contents are malformed */
} vxc_status;

/* The enumerator's name, such as "VXC_ERR_INVALID". */
VXC_API const char *vxc_status_name(vxc_status status);

/* Names the call, the argument and the cause of this thread's latest failure; "" before the first.
 * The text stays valid until the thread's next call into the library, which may change it even on success. */
VXC_API const char *vxc_last_error(void);

/* Sets this thread's message and returns `status`. An allocator may call it to say why it failed. */
VXC_API vxc_status vxc_fail(vxc_status status, const char *format, ...) VXC_PRINTF(2);

/* The loaded library's version, such as "0.1.0". */
VXC_API const char *vxc_version(void);

#endif
