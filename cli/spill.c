#include "spill.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "destinations.h"

static vxc_status complain(const spill *s, int error) {
    return FAIL(
        VXC_ERR_IO,
        "cannot keep its tiles in %s: %s. They take about 100 bytes a point; TMPDIR names another folder",
        s->folder, strerror(error));
}

vxc_status spill_open(const char *output, spill *out) {
    const char *chosen = getenv("TMPDIR");
    char path[PATH_MAX + 32];
    if (chosen && *chosen)
        snprintf(out->folder, sizeof out->folder, "%s", chosen);
    else if (output && base_name(output) != output)
        snprintf(out->folder, sizeof out->folder, "%.*s", (int)(base_name(output) - output), output);
    else
        snprintf(out->folder, sizeof out->folder, "%s", output ? "." : "/var/tmp");
    snprintf(path, sizeof path, "%s/.voxconv-XXXXXX", out->folder);
    out->size = 0;
    out->descriptor = mkstemp(path);
    return out->descriptor >= 0 && unlink(path) == 0 ? VXC_OK : complain(out, errno);
}

void spill_close(spill *s) {
    if (s->descriptor >= 0) close(s->descriptor);
    s->descriptor = -1;
}

vxc_status spill_append(spill *s, const void *data, size_t bytes, uint64_t *at) {
    *at = atomic_fetch_add(&s->size, bytes);
    for (size_t done = 0; done < bytes;) {
        const ssize_t count =
            pwrite(s->descriptor, (const char *)data + done, bytes - done, (off_t)(*at + done));
        if (count <= 0) return complain(s, errno);
        done += (size_t)count;
    }
    return VXC_OK;
}

vxc_status spill_read(const spill *s, uint64_t at, size_t bytes, void *data) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t count = pread(s->descriptor, (char *)data + done, bytes - done, (off_t)(at + done));
        if (count <= 0) return complain(s, count ? errno : EIO);
        done += (size_t)count;
    }
    return VXC_OK;
}
