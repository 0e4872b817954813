/* Writes safetensors files. */
#ifndef VXC_IO_SAFETENSORS_SAFETENSORS_WRITE_H
#define VXC_IO_SAFETENSORS_SAFETENSORS_WRITE_H

#include <voxconv/tensor.h>

typedef struct vxc_named_tensor {
    const char *name;  /* UTF-8, and distinct */
    vxc_tensor values; /* packed, in host memory */
} vxc_named_tensor;

/* A valid type as the format spells it. */
const char *vxc_safetensors_dtype(vxc_dtype dtype);

/* Writes the tensors as [rows, channels], each aligned to its element, and one entry of metadata. The file
 * appears whole or not at all. A header that the reader would refuse gives VXC_ERR_RANGE. */
vxc_status vxc_safetensors_write(const char *path, const vxc_named_tensor *tensors, size_t count,
                                 const char *key, const char *value);

#endif
