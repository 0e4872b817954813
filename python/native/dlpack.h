/* The part of DLPack 1.3's ABI through which PyTorch describes a tensor with no Python call. */
#ifndef VOXCONV_DLPACK_H
#define VOXCONV_DLPACK_H

#include <stdint.h>

enum { VXP_DL_CPU = 1, VXP_DL_CUDA = 2 };
enum { VXP_DL_INT = 0, VXP_DL_UINT = 1, VXP_DL_FLOAT = 2, VXP_DL_BFLOAT = 4 };

typedef struct vxp_dl_tensor {
    void *data;
    int32_t device_type, device;
    int32_t axes;
    uint8_t kind, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
} vxp_dl_tensor;

typedef struct vxp_dl_exchange {
    uint32_t major, minor;
    const void *older;
    void (*unused[3])(void);
    int (*describe)(void *tensor, vxp_dl_tensor *out); /* nonzero, with a Python exception, if it cannot */
} vxp_dl_exchange;

#endif
