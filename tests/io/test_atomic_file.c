/* Replacing a file keeps its permissions and its links. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "io/cloud_files.h"
#include "shared/atomic_file.h"

static struct stat about(const char *path) {
    struct stat info;
    ck_assert_int_eq(lstat(path, &info), 0);
    return info;
}

/* Returns the mode that the temporary file had before anything was in it. */
static mode_t write_three_bytes(const char *path) {
    vxc_atomic_file *file = scratch(sizeof *file);
    const mode_t mask = umask(022);
    const vxc_status status = vxc_atomic_open(path, NULL, file);
    umask(mask);
    OK(status);
    const mode_t mode = about(file->temporary).st_mode & 0777;
    (void)fputs("new", file->stream);
    OK(vxc_atomic_close(file, VXC_OK));
    return mode;
}

static const mode_t modes[] = {0600, 0640, 0666, 0755};

TEST_EACH(keeps_the_mode, ON_CPU, COUNT(modes), text("%o", modes[item])) {
    const char *path = save(new_draft("old")), *link = scratch_path("link");
    ck_assert(chmod(path, modes[item]) == 0 && symlink(path, link) == 0);
    for (int linked = 0; linked < 2; linked++) {
        ck_assert_int_eq(write_three_bytes(linked ? link : path), modes[item]);
        ck_assert_int_eq(about(path).st_mode & 0777, modes[item]);
    }
    ck_assert(S_ISLNK(about(link).st_mode) && about(path).st_size == 3);
}

TEST(a_new_file_has_the_umask_and_may_be_behind_a_link, ON_CPU) {
    const char *path = scratch_path("new"), *link = text("%s.link", path);
    ck_assert_int_eq(symlink("new", link), 0);
    ck_assert_int_eq(write_three_bytes(link), 0644);
    ck_assert(S_ISLNK(about(link).st_mode) && about(path).st_size == 3);
    ck_assert(unlink(link) == 0 && unlink(path) == 0 && symlink("new", path) == 0);
    REFUSED(VXC_ERR_IO, "symbolic links", vxc_atomic_open(path, NULL, scratch(sizeof(vxc_atomic_file))));
}

enum { OTHER_USER = 4321, OTHER_GROUP = 4322 };

static void become_root(void *unused) {
    (void)unused;
    ck_assert_int_eq(seteuid(0), 0);
}

/* Root may write any file, so it gives this one and its folder to another user, and acts as that user. */
static void own_without_privileges(const char *path) {
    if (geteuid() != 0) return;
    const char *folder = text("%.*s", (int)(strrchr(path, '/') - path), path);
    if (chown(folder, OTHER_USER, (gid_t)-1) != 0 || chown(path, OTHER_USER, (gid_t)-1) != 0 ||
        seteuid(OTHER_USER) != 0)
        skip_test("root cannot act as another user here");
    defer(become_root, (void *)path);
}

TEST(a_write_protected_file_is_refused, ON_CPU) {
    const char *path = save(new_draft("old"));
    own_without_privileges(path);
    write_three_bytes(path);
    ck_assert(truncate(path, 1) == 0 && chmod(path, 0444) == 0);
    REFUSED(VXC_ERR_IO, "Permission denied", vxc_atomic_open(path, NULL, scratch(sizeof(vxc_atomic_file))));
    ck_assert_int_eq(about(path).st_size, 1);
}

TEST(keeps_the_owner_or_else_shuts_the_new_group_out, ON_CPU) {
    const char *path = save(new_draft("old"));
    if (geteuid() != 0 || chown(path, OTHER_USER, OTHER_GROUP) != 0)
        skip_test("only root can give a file away");
    ck_assert_int_eq(chmod(path, 0664), 0);
    ck_assert_int_eq(write_three_bytes(path), 0664);
    ck_assert(about(path).st_uid == OTHER_USER && about(path).st_gid == OTHER_GROUP);
    own_without_privileges(path); /* as a user who is not in the file's group */
    ck_assert_int_eq(write_three_bytes(path), 0644);
    ck_assert_int_ne(about(path).st_gid, OTHER_GROUP);
}

TEST(keeps_the_access_control_list_and_takes_none_from_the_folder, ON_CPU) {
    static const char name[] = "system.posix_acl_access";
    /* Tags, permissions and ids, as Linux stores them: u::rw-, u:4321:rw-, g::---, m::rw-, o::--- */
    static const int entries[][3] = {{1, 6, -1}, {2, 6, OTHER_USER}, {4, 0, -1}, {16, 6, -1}, {32, 0, -1}};
    draft *acl = new_draft("acl");
    put(acl, "u4", 2);
    for (int i = 0; i < COUNT(entries); i++)
        for (int part = 0; part < 3; part++) put(acl, part < 2 ? "i2" : "i4", entries[i][part]);
    const char *path = save(new_draft("old")), *folder = text("%.*s", (int)(strrchr(path, '/') - path), path);
    if (setxattr(path, name, acl->bytes, acl->size, 0) != 0)
        skip_test("the file system has no access control lists");
    write_three_bytes(path);
    char kept[100];
    ck_assert_int_eq(getxattr(path, name, kept, sizeof kept), (ssize_t)acl->size);
    ck_assert_mem_eq(kept, acl->bytes, acl->size);

    ck_assert_int_eq(removexattr(path, name), 0);
    ck_assert_int_eq(setxattr(folder, "system.posix_acl_default", acl->bytes, acl->size, 0), 0);
    write_three_bytes(path);
    ck_assert(getxattr(path, name, kept, sizeof kept) < 0 && errno == ENODATA);
}
