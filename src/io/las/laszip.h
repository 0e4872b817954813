/* Compresses and decompresses point records with LASzip 3, which is loaded on first use. */
#ifndef VXC_IO_LAS_LASZIP_H
#define VXC_IO_LAS_LASZIP_H

#include "io/las/las.h"

/* lazrs, and so laspy, marks the wave packets of formats 4 and 5 as version 2. They are version 1, the only
 * one that LASzip takes, so it gets a temporary copy that says so. */
vxc_status vxc_laszip_mend(vxc_las *las);

vxc_status vxc_laszip_read(const vxc_las *las, int64_t first, int64_t count, char *records);

typedef struct vxc_laszip_writer {
    void *handle;
    struct vxc_laszip_point *point;
    int groups;
    size_t standard_size, record_size;
} vxc_laszip_writer;

/* The least `head_size` from the given one on that vxc_laszip_begin() takes. */
size_t vxc_laszip_fit_head(const vxc_las *like, size_t head_size);

/* Starts a file with `head_size` bytes that the caller will overwrite, then LASzip's own VLR, and then the
 * points. Release the writer after a failure too. */
vxc_status vxc_laszip_begin(const vxc_las *like, size_t record_size, size_t head_size, const char *path,
                            vxc_laszip_writer *out);
vxc_status vxc_laszip_write(const vxc_laszip_writer *writer, const char *record);

/* Completes the points, and closes the file. */
vxc_status vxc_laszip_end(const vxc_laszip_writer *writer);
void vxc_laszip_release(const vxc_laszip_writer *writer);

#endif
