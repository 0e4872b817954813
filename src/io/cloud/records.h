/* Fills a cloud from records of typed binary columns. Every binary format is described in these terms. */
#ifndef VXC_IO_CLOUD_RECORDS_H
#define VXC_IO_CLOUD_RECORDS_H

#include "io/cloud/cloud.h"

/* Declares `count` adjacent columns from `first` on. If there are several, they are name_0, name_1 and on. */
vxc_status vxc_add_stored(vxc_cloud *cloud, vxc_span name, uint64_t count, vxc_source first);

/* Declares the columns of rows of one type, named as vxc_cloud_add_columns() does. */
vxc_status vxc_add_matrix(vxc_cloud *cloud, const char *names, int64_t count, vxc_scalar type);

/* Fails as truncated unless `bytes` can hold `count` records of `size` bytes or more. */
vxc_status vxc_check_room(size_t bytes, uint64_t count, uint64_t size, const char *what);

void vxc_decode_column(vxc_source from, const char *data, size_t record_size, int64_t count, double *to,
                       int64_t to_stride);

/* Decodes every column of `count` records from its source, as the allocated points from `first` on. */
void vxc_decode_records(vxc_cloud *cloud, const char *data, size_t record_size, int64_t first, int64_t count);

/* Checks the records, which start with `data`. Unless `file` is being screened, allocates and decodes them.
 */
vxc_status vxc_read_records(const vxc_cloud_file *file, vxc_cloud *cloud, vxc_span data, uint64_t points,
                            size_t record_size);

#endif
