/* A field: an encoding and an MLP. */
#ifndef VXC_FIELDS_FIELD_FIELD_H
#define VXC_FIELDS_FIELD_FIELD_H

#include "fields/encoding/encoding.h"
#include "fields/mlp/mlp.h"
#include "voxconv/fields/field.h"

struct vxc_field {
    vxc_field_info info;
    vxc_dtype dtype;
    vxc_encoding encoding;
    vxc_mlp mlp;
};

/* vxc_field_create() from parsed JSON. With no `encoding` it takes tiny-cuda-nn's default. */
vxc_status vxc_field_read(int64_t inputs, int64_t outputs, const json_t *encoding, bool has_network,
                          const json_t *network, vxc_dtype dtype, vxc_field **out);

#endif
