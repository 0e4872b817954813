/* Writing point-cloud files byte by byte, reading them back, and damaging them. */
#ifndef VOXCONV_TESTS_CLOUD_FILES_H
#define VOXCONV_TESTS_CLOUD_FILES_H

#include <voxconv/runtime/cloud.h>

#include "support/harness.h"

#define CLOUD_OPTIONS(...) (&(vxc_cloud_options){.struct_size = sizeof(vxc_cloud_options), __VA_ARGS__})

/* A file in the making. Writing goes on from `size`, which may be set back to change a part. */
typedef struct draft {
    const char *name;
    bool big_endian;
    size_t size;
    char bytes[1 << 16];
} draft;

draft *new_draft(const char *name);
void put_bytes(draft *file, const void *bytes, size_t size);
void put_text(draft *file, const char *format, ...) VXC_PRINTF(2);

/* `type` is a kind and a size, such as "u2" or "f4". */
void put(draft *file, const char *type, double value);
void put_at(draft *file, size_t at, const char *type, double value);

/* Replaces the first `old` among the bytes. */
void replace(draft *file, const char *old, const char *with);

/* A path in a folder of its own, which goes when the scope unwinds. */
const char *scratch_path(const char *name);
const char *save(const draft *file);

vxc_cloud *read_path(const char *path, const vxc_cloud_options *options);
vxc_cloud *read_draft(const draft *file);
void assert_unreadable(const char *path, const vxc_cloud_options *options, vxc_status status,
                       const char *words);

/* `names` has a space between each two. */
void assert_fields(const vxc_cloud *cloud, const char *names);
double value_of(const vxc_cloud *cloud, const char *field, int64_t point);

/* Asserts every value of a field, exactly. */
#define ASSERT_FIELD(cloud, field, ...)                                                                      \
    assert_field_values(cloud, field, (const double[]){__VA_ARGS__}, COUNT(((const double[]){__VA_ARGS__})))
void assert_field_values(const vxc_cloud *cloud, const char *field, const double *values, int count);

/* A change to a valid file, and the refusal that it must get. */
typedef struct damage {
    const char *name; /* words of the message */
    const char *old, *with;
    vxc_status status;
} damage;
void assert_damage_refused(draft *file, const damage *change);

/* Asserts that the file is refused when cut to any length below `needed`, and that a change of any one byte
 * gives a cloud or a refusal, never a crash or a huge allocation. */
void assert_robust(const draft *file, size_t needed);

#endif
