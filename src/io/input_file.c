#include "io/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/status.h"

static vxc_status measure(int descriptor, size_t *size) {
    struct stat about;
    VXC_ENSURE(fstat(descriptor, &about) == 0, VXC_ERR_IO, "cannot read: %s", strerror(errno));
    VXC_ENSURE(!S_ISDIR(about.st_mode), VXC_ERR_IO, "it is a directory; name a file in it");
    VXC_ENSURE(S_ISREG(about.st_mode), VXC_ERR_IO,
               "it is a %s, not a regular file; save the data to one first",
               S_ISFIFO(about.st_mode) ? "pipe" : "device");
    *size = (size_t)about.st_size;
    return VXC_OK;
}

vxc_status vxc_open_regular(const char *path, int *descriptor, size_t *size) {
    /* Opening a pipe that has no writer would otherwise wait for ever. */
    *descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    VXC_ENSURE(*descriptor >= 0, VXC_ERR_IO, "cannot open: %s", strerror(errno));
    vxc_status status = measure(*descriptor, size);
    if (status == VXC_OK) return VXC_OK;
    (void)close(*descriptor);
    *descriptor = -1;
    return status;
}

bool vxc_is_same_file(int descriptor, const char *path) {
    struct stat one, other;
    return fstat(descriptor, &one) == 0 && stat(path, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}
