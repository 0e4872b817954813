/* Reads safetensors files: a little-endian 64-bit length, a JSON header of that length, then the data. */
#ifndef VXC_IO_SAFETENSORS_SAFETENSORS_H
#define VXC_IO_SAFETENSORS_SAFETENSORS_H

#include <voxconv/status.h>

typedef struct vxc_safetensors vxc_safetensors;

/* Describes one tensor. Everything in it lives as long as the file is open. */
typedef struct vxc_stored_tensor {
    const char *name;
    const char *dtype; /* as the format spells it, such as "F32", "BF16" or "I64" */
    size_t rank;       /* 0 for a scalar */
    int64_t *shape;
    int64_t elements;
    int64_t bytes;
    int64_t offset; /* from the start of the data */
} vxc_stored_tensor;

/* Reads and checks the whole header, and none of the data. Fails with VXC_ERR_IO, VXC_ERR_FORMAT or
 * VXC_ERR_NO_MEMORY. One thread at a time may use the file. */
vxc_status vxc_safetensors_open(const char *path, vxc_safetensors **out);

/* Accepts NULL. */
void vxc_safetensors_close(vxc_safetensors *file);

/* Lists the tensors in the order of their data. */
const vxc_stored_tensor *vxc_safetensors_list(const vxc_safetensors *file, size_t *count);

/* NULL if there is no such tensor. */
const vxc_stored_tensor *vxc_safetensors_find(const vxc_safetensors *file, const char *name);

/* NULL if there is no such key. */
const char *vxc_safetensors_metadata(const vxc_safetensors *file, const char *key);

/* Copies the tensor->bytes bytes of a tensor, row-major and little-endian, to `out`. The file need not align
 * its data. */
vxc_status vxc_safetensors_read(vxc_safetensors *file, const vxc_stored_tensor *tensor, void *out);

#endif
