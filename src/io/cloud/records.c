#include "io/cloud/records.h"

#include <stdio.h>

enum { BLOCK_POINTS = 512 }; /* records that stay in the cache while each of their columns is decoded */

vxc_status vxc_add_stored(vxc_cloud *cloud, vxc_span name, uint64_t count, vxc_source first) {
    for (uint64_t i = 0; i < count; i++, first.offset += first.type.size) {
        char numbered[128];
        (void)snprintf(numbered, sizeof numbered, "%.*s_%" PRIu64, name.size < 100 ? (int)name.size : 100,
                       name.data, i);
        VXC_TRY(vxc_cloud_add_column(cloud, count == 1 ? name : vxc_span_of(numbered)));
        cloud->columns[cloud->column_count - 1].source = first;
    }
    return VXC_OK;
}

vxc_status vxc_add_matrix(vxc_cloud *cloud, const char *names, int64_t count, vxc_scalar type) {
    VXC_TRY(vxc_cloud_add_columns(cloud, names, count));
    for (int i = 0; i < cloud->column_count; i++)
        cloud->columns[i].source = (vxc_source){.type = type, .offset = (size_t)i * type.size};
    return VXC_OK;
}

vxc_status vxc_check_room(size_t bytes, uint64_t count, uint64_t size, const char *what) {
    VXC_WELL_FORMED(size == 0 || count <= bytes / size,
                    "truncated: the header counts %" PRIu64
                    " %s, but the %zu bytes left hold at most %" PRIu64,
                    count, what, bytes, bytes / size);
    return VXC_OK;
}

void vxc_decode_column(vxc_source from, const char *data, size_t record_size, int64_t count, double *to,
                       int64_t to_stride) {
    size_t stride = from.stride ? from.stride : record_size;
    for (int64_t point = 0; point < count; point++) {
        double value = vxc_decode(from.type, data + from.offset + (size_t)point * stride);
        if (from.bits) value = (uint32_t)value >> from.shift & ((1U << from.bits) - 1);
        to[point * to_stride] = from.scale != 0 ? value * from.scale + from.bias : value;
    }
}

void vxc_decode_records(vxc_cloud *cloud, const char *data, size_t record_size, int64_t first,
                        int64_t count) {
    for (int64_t done = 0; done < count; done += BLOCK_POINTS)
        for (const vxc_column *c = cloud->columns; c < cloud->columns + cloud->column_count; c++)
            if (c->values)
                vxc_decode_column(c->source,
                                  data + (size_t)done * (c->source.stride ? c->source.stride : record_size),
                                  record_size, vxc_min(BLOCK_POINTS, count - done),
                                  c->values + (first + done) * c->stride, c->stride);
}

vxc_status vxc_read_records(const vxc_cloud_file *file, vxc_cloud *cloud, vxc_span data, uint64_t points,
                            size_t record_size) {
    VXC_TRY(vxc_check_room(data.size + file->unread, points, record_size, "points"));
    if (file->unread) return vxc_cloud_check_limit(cloud, points);
    VXC_TRY(vxc_cloud_allocate(cloud, points));
    vxc_decode_records(cloud, data.data, record_size, 0, cloud->points);
    return VXC_OK;
}
