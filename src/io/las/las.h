/* ASPRS LAS 1.0 to 1.4: a binary header, variable-length records (VLRs), the points, and extended VLRs. */
#ifndef VXC_IO_LAS_LAS_H
#define VXC_IO_LAS_LAS_H

#include <stdatomic.h>
#include <stdio.h>

#include "io/cloud/records.h"
#include "io/las/system.h"
#include "voxconv/runtime/las.h"

/* Places in the header. */
enum {
    VXC_LAS_ENCODING_AT = 6,
    VXC_LAS_VERSION_AT = 24,
    VXC_LAS_HEADER_SIZE_AT = 94,
    VXC_LAS_POINTS_START_AT = 96,
    VXC_LAS_VLR_COUNT_AT = 100,
    VXC_LAS_FORMAT_AT = 104,
    VXC_LAS_RECORD_SIZE_AT = 105,
    VXC_LAS_LEGACY_COUNT_AT = 107,
    VXC_LAS_SCALES_AT = 131,
    VXC_LAS_OFFSETS_AT = 155,
    VXC_LAS_BOUNDS_AT = 179,
    VXC_LAS_BASE_HEADER_SIZE = 227,
    VXC_LAS_WAVEFORM_START_AT = 227,
    VXC_LAS_EVLR_START_AT = 235,
    VXC_LAS_EVLR_COUNT_AT = 243,
    VXC_LAS_COUNT_AT = 247,
    VXC_LAS_HEADER_SIZE_1_4 = 375
};

/* Places in the header of a VLR, and in the description of an extra field. */
enum {
    VXC_VLR_USER_AT = 2,
    VXC_VLR_ID_AT = 18,
    VXC_VLR_LENGTH_AT = 20,
    VXC_VLR_HEADER = 54,
    VXC_EVLR_HEADER = 60
};
enum {
    VXC_EXTRA_TYPE_AT = 2,
    VXC_EXTRA_OPTIONS_AT = 3,
    VXC_EXTRA_NAME_AT = 4,
    VXC_EXTRA_SIZE = 192,
    VXC_EXTRA_BYTES_ID = 4
};

/* A point format is a selection of these groups of fields, which follow x, y and z in this order. */
enum {
    VXC_LAS_ALL = 1,
    VXC_LAS_LEGACY = 2,
    VXC_LAS_MODERN = 4,
    VXC_LAS_TIME = 8,
    VXC_LAS_RGB = 16,
    VXC_LAS_NIR = 32,
    VXC_LAS_WAVE = 64
};
int vxc_las_groups(int format);

struct vxc_las {
    atomic_int users; /* the caller, and each writer */
    char *path;
    int descriptor;
    FILE *mended; /* a copy for LASzip to read instead, or NULL */
    uint64_t size;
    vxc_span head; /* all before the points */
    int minor;
    size_t header_size;
    uint64_t tail; /* where the extended VLRs or the waveforms start; `size` if there are none */
    uint64_t evlr_start, evlr_count;
    size_t standard_size, described_size; /* of a record: the format's own fields, and all that have a name */
    vxc_span extras;                      /* the descriptions of the others */
    vxc_cloud *fields;
    vxc_system system;
    vxc_las_info info;
};

static inline uint64_t vxc_las_integer(vxc_span bytes, size_t at, int size) {
    return vxc_load_unsigned(bytes.data + at, size, false);
}

static inline double vxc_las_double(vxc_span bytes, size_t at) {
    return vxc_decode((vxc_scalar){'f', 8, false}, bytes.data + at);
}

/* vxc_las_open() without the path in its message. Release *out after a failure too. */
vxc_status vxc_las_new(const char *path, vxc_las **out);
vxc_status vxc_las_read_bytes(const vxc_las *las, uint64_t at, size_t size, void *to);

/* A VLR of either kind. Start from {0}. The walk ends at the first that does not fit. */
typedef struct vxc_vlr {
    uint64_t index;
    uint64_t start, payload, end; /* in the file */
    char user[17];
    int id;
} vxc_vlr;

bool vxc_las_next_vlr(const vxc_las *las, bool extended, vxc_vlr *vlr);

static inline bool vxc_vlr_is(const vxc_vlr *vlr, const char *user, int id) {
    return vlr->id == id && strcmp(vlr->user, user) == 0;
}

/* The first such record of either kind, with a NUL after it; NULL data if there is none. The caller frees it.
 */
vxc_status vxc_las_load_record(const vxc_las *las, const char *user, int id, vxc_span *out);

/* fields.c: sets `fields`, `extras` and the two sizes. */
vxc_status vxc_las_declare_fields(vxc_las *las);

#endif
