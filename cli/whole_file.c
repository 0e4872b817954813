#include "whole_file.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char temporary[PATH_MAX];
static volatile sig_atomic_t writing;

/* Dying of the same signal lets a shell's loop see the interruption. */
static void clean_up_and_die(int number) {
    if (writing) unlink(temporary);
    signal(number, SIG_DFL);
    raise(number);
}

static void catch_signals(void) {
    static const int fatal[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    for (int i = 0; i < COUNT(fatal); i++) {
        struct sigaction action;
        /* One that is ignored, as under nohup, stays so. */
        if (sigaction(fatal[i], NULL, &action) != 0 || action.sa_handler != SIG_DFL) continue;
        action.sa_handler = clean_up_and_die;
        sigaction(fatal[i], &action, NULL);
    }
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size then fails the write, like a full disk */
}

static vxc_status cannot_write(const char *path, int error) {
    return FAIL(VXC_ERR_IO, "cannot write %s: %s", path, strerror(error));
}

static mode_t new_file_mode(void) {
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

/* Closes the descriptor. */
static vxc_status fill(int descriptor, const char *path, file_writer *writer, const void *content) {
    FILE *file = fdopen(descriptor, "wb");
    if (!file) {
        close(descriptor);
        return cannot_write(path, ENOMEM);
    }
    vxc_status status = writer(file, content);
    /* Some file systems report a full disk only at fsync() or close(). */
    if (fflush(file) != 0 || ferror(file) || (fsync(descriptor) != 0 && errno != EINVAL))
        status = cannot_write(path, errno);
    if (fclose(file) != 0 && status == VXC_OK) status = cannot_write(path, errno);
    return status;
}

vxc_status write_whole_file(const char *path, file_writer *writer, const void *content) {
    struct stat old, link;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return FAIL(VXC_ERR_IO, "cannot write %s: it is not a regular file", path);
    if (exists && access(path, W_OK) != 0) return cannot_write(path, errno);
    char target[PATH_MAX];
    if (lstat(path, &link) == 0 && S_ISLNK(link.st_mode) && realpath(path, target)) path = target;
    const char *slash = strrchr(path, '/');
    int length = snprintf(temporary, sizeof temporary, "%.*s.voxconv-XXXXXX",
                          slash ? (int)(slash + 1 - path) : 0, path);
    if (length >= (int)sizeof temporary) return cannot_write(path, ENAMETOOLONG);

    catch_signals();
    writing = 1;
    int descriptor = mkstemp(temporary);
    if (descriptor < 0) {
        writing = 0;
        return cannot_write(path, errno);
    }
    (void)fchmod(descriptor, exists ? old.st_mode & 0777 : new_file_mode()); /* FAT has no modes */
    vxc_status status = fill(descriptor, path, writer, content);
    if (status == VXC_OK && rename(temporary, path) != 0) status = cannot_write(path, errno);
    if (status != VXC_OK) unlink(temporary);
    writing = 0;
    return status;
}
