#include "shared/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { ATTEMPTS = 1000, MAX_LINKS = 40, MAX_ACL_BYTES = 4096 };

static vxc_status refuse(const char *path, const char *step, const char *cause) {
    vxc_fail(VXC_ERR_IO, "cannot write %s: %s%s", path, step, cause);
    return VXC_ERR_IO;
}

static vxc_status cannot_write(const char *path, int error) { return refuse(path, "", strerror(error)); }

static size_t folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash + 1 - path) : 0;
}

/* Unlike realpath(), this follows a link to a file that does not exist yet. */
static vxc_status find_target(vxc_atomic_file *file) {
    char link[PATH_MAX];
    const char *next = file->path;
    for (int links = 0; links <= MAX_LINKS; links++) {
        const size_t folder = *next == '/' ? 0 : folder_length(file->target), size = strlen(next) + 1;
        if (folder + size > sizeof file->target) return cannot_write(file->path, ENAMETOOLONG);
        memcpy(file->target + folder, next, size);
        const ssize_t length = readlink(file->target, link, sizeof link - 1);
        if (length < 0) return VXC_OK;
        link[length] = '\0';
        next = link;
    }
    return cannot_write(file->path, ELOOP);
}

/* mkstemp() would give a new file mode 0600 whatever the umask. */
static int create_temporary(vxc_atomic_file *file, const char *name, mode_t mode) {
    if (name) {
        if (snprintf(file->temporary, sizeof file->temporary, "%.*s%s", (int)folder_length(file->target),
                     file->target, name) >= PATH_MAX)
            return errno = ENAMETOOLONG, -1;
        (void)unlink(file->temporary);
        return open(file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    }
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (snprintf(file->temporary, sizeof file->temporary, "%.*s.voxconv-%ld-%d.tmp",
                     (int)folder_length(file->target), file->target, (long)getpid(), attempt) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            break;
        }
        file->pending = 1;
        const int descriptor = open(file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        file->pending = descriptor >= 0;
        if (descriptor >= 0 || errno != EEXIST) return descriptor;
    }
    return -1;
}

/* Also drops a list that the new file got from its folder. */
static bool copy_acl(const char *from, int to) {
    static const char name[] = "system.posix_acl_access";
    char acl[MAX_ACL_BYTES];
    const ssize_t size = getxattr(from, name, acl, sizeof acl);
    if (size >= 0) return fsetxattr(to, name, acl, (size_t)size, 0) == 0;
    return errno == ENOTSUP || (errno == ENODATA && (fremovexattr(to, name) == 0 || errno == ENODATA));
}

/* The group's bits would let other people in unless the group and the access control list stay too. */
static void copy_permissions(const char *from, const struct stat *old, int to) {
    const bool same_group =
        fchown(to, old->st_uid, old->st_gid) == 0 || fchown(to, (uid_t)-1, old->st_gid) == 0;
    mode_t mode = old->st_mode & 0777;
    if (!same_group || !copy_acl(from, to)) mode &= 0707 | (mode & 07) << 3;
    (void)fchmod(to, mode); /* FAT has no modes */
}

vxc_status vxc_atomic_open(const char *path, const char *temporary, vxc_atomic_file *file) {
    *file = (vxc_atomic_file){.path = path};
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    if (!exists && errno != ENOENT) return cannot_write(path, errno);
    /* A rename would replace a device or a pipe rather than write to it. */
    if (exists && !S_ISREG(old.st_mode)) return refuse(path, "", "it is not a regular file");
    if (exists && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0) return cannot_write(path, errno);
    if (find_target(file) != VXC_OK) return VXC_ERR_IO;

    const int descriptor = create_temporary(file, temporary, exists ? old.st_mode & 0600 : 0666);
    if (descriptor < 0) return refuse(path, "cannot create a file in its folder: ", strerror(errno));
    if (exists) copy_permissions(file->target, &old, descriptor);
    if ((file->stream = fdopen(descriptor, "wb"))) return VXC_OK;
    (void)close(descriptor);
    (void)unlink(file->temporary);
    file->pending = 0;
    return cannot_write(path, ENOMEM);
}

vxc_status vxc_atomic_close(vxc_atomic_file *file, vxc_status status) {
    /* Some file systems report a full disk only at fsync() or close(). */
    if (fflush(file->stream) != 0 || ferror(file->stream) ||
        (fsync(fileno(file->stream)) != 0 && errno != EINVAL))
        status = cannot_write(file->path, errno);
    if (fclose(file->stream) != 0 && status == VXC_OK) status = cannot_write(file->path, errno);
    if (status == VXC_OK && rename(file->temporary, file->target) != 0)
        status = cannot_write(file->path, errno);
    if (status != VXC_OK) (void)unlink(file->temporary);
    file->pending = 0;
    return status;
}

vxc_status vxc_write_atomically(const char *path, vxc_file_writer writer, const void *contents) {
    vxc_atomic_file file;
    if (vxc_atomic_open(path, NULL, &file) != VXC_OK) return VXC_ERR_IO;
    return vxc_atomic_close(&file, writer(file.stream, contents) ? VXC_OK : cannot_write(path, errno));
}
