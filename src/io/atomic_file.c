#include "io/atomic_file.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/status.h"

enum { NAME_ROOM = 48, ATTEMPTS = 1000 };

/* mkstemp() would give the file mode 0600 whatever the umask. */
static FILE *create_beside(const char *path, char *temporary) {
    const char *slash = strrchr(path, '/');
    int folder = slash ? (int)(slash + 1 - path) : 0;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        (void)snprintf(temporary, (size_t)folder + NAME_ROOM, "%.*s.voxconv-%ld-%d.tmp", folder, path,
                       (long)getpid(), attempt);
        FILE *stream = fopen(temporary, "wbx");
        if (stream || errno != EEXIST) return stream;
    }
    return NULL;
}

static vxc_status write_through(const char *path, char *temporary, vxc_file_writer writer,
                                const void *contents) {
    FILE *stream = create_beside(path, temporary);
    VXC_ENSURE(stream, VXC_ERR_IO, "%s: cannot create: %s", path, strerror(errno));
    bool written = writer(stream, contents) && fflush(stream) == 0 && fsync(fileno(stream)) == 0;
    int cause = errno;
    bool closed = fclose(stream) == 0;
    if (written && closed && rename(temporary, path) == 0) return VXC_OK;
    if (written) cause = errno;
    (void)remove(temporary);
    return vxc_fail(VXC_ERR_IO, "%s: cannot write: %s", path, strerror(cause));
}

vxc_status vxc_write_atomically(const char *path, vxc_file_writer writer, const void *contents) {
    /* A rename would replace a device or a pipe rather than write to it. */
    struct stat old;
    VXC_ENSURE(stat(path, &old) != 0 || S_ISREG(old.st_mode), VXC_ERR_IO, "%s: not a regular file", path);
    char *target = realpath(path, NULL); /* so that a link stays one */
    if (target) path = target;
    char *temporary = malloc(strlen(path) + NAME_ROOM);
    vxc_status status = temporary ? write_through(path, temporary, writer, contents)
                                  : vxc_fail(VXC_ERR_NO_MEMORY, "out of host memory");
    free(target);
    free(temporary);
    return status;
}
