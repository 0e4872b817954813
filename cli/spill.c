#include "spill.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "destinations.h"

static vxc_status complain(const spill *s, int error) {
    if (error == EMFILE)
        return FAIL(VXC_ERR_IO, "cannot keep its tiles: %s. Raise the limit, with ulimit -n",
                    strerror(error));
    return FAIL(
        VXC_ERR_IO,
        "cannot keep its tiles in %s: %s. They take about 100 bytes a point; TMPDIR names another folder",
        s->folder, strerror(error));
}

void spill_open(const char *output, int most_files, spill *out) {
    const char *chosen = getenv("TMPDIR");
    if (chosen && *chosen)
        snprintf(out->folder, sizeof out->folder, "%s", chosen);
    else if (output && base_name(output) != output)
        snprintf(out->folder, sizeof out->folder, "%.*s", (int)(base_name(output) - output), output);
    else
        snprintf(out->folder, sizeof out->folder, "%s", output ? "." : "/var/tmp");
    out->most_files = most_files;
    for (int i = 0; i < most_files; i++) out->files[i] = (spill_file){PTHREAD_MUTEX_INITIALIZER, -1, 0};
}

void spill_close(spill *s) {
    for (int i = 0; i < s->most_files; i++)
        if (s->files[i].descriptor >= 0) close(s->files[i].descriptor);
    s->most_files = 0;
}

static vxc_status append_to(const spill *s, spill_file *file, const char *data, size_t bytes) {
    if (file->descriptor < 0) {
        char path[PATH_MAX + 32];
        snprintf(path, sizeof path, "%s/.voxconv-XXXXXX", s->folder);
        if ((file->descriptor = mkstemp(path)) < 0 || unlink(path) != 0) return complain(s, errno);
    }
    for (size_t done = 0; done < bytes;) {
        const ssize_t count = pwrite(file->descriptor, data + done, bytes - done, (off_t)(file->size + done));
        if (count <= 0) return complain(s, errno);
        done += (size_t)count;
    }
    file->size += bytes;
    return VXC_OK;
}

/* A place has its file's number in its top bits. */
enum { FILE_SHIFT = 56 };

vxc_status spill_append(spill *s, const void *data, size_t bytes, uint64_t *at) {
    int i = 0;
    while (i + 1 < s->most_files && pthread_mutex_trylock(&s->files[i].lock) != 0) i++;
    if (i + 1 == s->most_files) pthread_mutex_lock(&s->files[i].lock);
    *at = (uint64_t)i << FILE_SHIFT | s->files[i].size;
    const vxc_status status = append_to(s, &s->files[i], data, bytes);
    pthread_mutex_unlock(&s->files[i].lock);
    return status;
}

vxc_status spill_read(const spill *s, uint64_t at, size_t bytes, void *data) {
    const int descriptor = s->files[at >> FILE_SHIFT].descriptor;
    const uint64_t start = at & ((UINT64_C(1) << FILE_SHIFT) - 1);
    for (size_t done = 0; done < bytes;) {
        const ssize_t count = pread(descriptor, (char *)data + done, bytes - done, (off_t)(start + done));
        if (count <= 0) return complain(s, count ? errno : EIO);
        done += (size_t)count;
    }
    return VXC_OK;
}
