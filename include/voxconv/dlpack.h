/* Tensors to and from DLPack, without a copy. This header is optional, and needs DLPack 0.6 or later: the
 * system's <dlpack/dlpack.h>, or a framework's copy that was included before, such as <ATen/dlpack.h>.
 *
 * Neither call waits. On a GPU, put the context on the other library's stream, or synchronise between the
 * two. */
#ifndef VOXCONV_DLPACK_H
#define VOXCONV_DLPACK_H

#include <stdlib.h>

#ifndef DLPACK_DLPACK_H_
#include <dlpack/dlpack.h>
#endif

#include "tensor.h"

static inline DLDataType vxc_private_dlpack_type(vxc_dtype dtype) {
    const int code = dtype == VXC_I32    ? kDLInt
                     : dtype == VXC_U8   ? kDLUInt
                     : dtype == VXC_BF16 ? kDLBfloat
                                         : kDLFloat;
    const DLDataType type = {(uint8_t)code, (uint8_t)(8 * vxc_dtype_size(dtype)), 1};
    return type;
}

static inline vxc_status vxc_private_dlpack_dtype(DLDataType given, vxc_dtype *dtype) {
    const vxc_dtype all[] = {VXC_F32, VXC_F64, VXC_F16, VXC_BF16, VXC_I32, VXC_U8};
    const int code = given.code == 6 ? (int)kDLUInt : given.code; /* kDLBool, from DLPack 0.8 on */
    for (size_t i = 0; i < sizeof all / sizeof all[0]; i++) {
        const DLDataType type = vxc_private_dlpack_type(all[i]);
        if (type.code != code || type.bits != given.bits || given.lanes != 1) continue;
        *dtype = all[i];
        return VXC_OK;
    }
    return vxc_fail(VXC_ERR_UNSUPPORTED,
                    "vxc_tensor_from_dlpack: the type (code %d, %d bits, %d lanes) is not fp16, bf16, fp32, "
                    "fp64, int32, uint8 or bool",
                    given.code, given.bits, given.lanes);
}

/* Joins all axes but the last into rows. An axis of size 1 may have any stride, and so may any of an empty
 * tensor. */
static inline vxc_status vxc_private_dlpack_rows(const DLTensor *in, vxc_tensor *view) {
    const int last = in->ndim > 1 ? in->ndim - 1 : in->ndim;
    bool empty = false;
    for (int axis = 0; axis < in->ndim; axis++) {
        if (in->shape[axis] < 0)
            return vxc_fail(VXC_ERR_INVALID, "vxc_tensor_from_dlpack: axis %d has a negative size", axis);
        empty = empty || in->shape[axis] == 0;
    }
    const int64_t *strides = empty ? NULL : in->strides;
    if (last < in->ndim) view->channels = view->stride = in->shape[last];
    bool fits = !strides || view->channels == 1 || strides[last] == 1;
    for (int axis = last - 1; axis >= 0; axis--) {
        const int64_t size = in->shape[axis];
        if (strides && size > 1 && view->rows == 1) view->stride = strides[axis];
        if (strides && size > 1)
            fits = fits && strides[axis] % view->rows == 0 && strides[axis] / view->rows == view->stride;
        if (size && view->rows > INT64_MAX / size)
            return vxc_fail(VXC_ERR_RANGE, "vxc_tensor_from_dlpack: too many rows");
        view->rows *= size;
    }
    if (fits && view->stride >= view->channels) return VXC_OK;
    return vxc_fail(VXC_ERR_INVALID, "vxc_tensor_from_dlpack: the rows must be contiguous, evenly spaced and "
                                     "in order; pass a contiguous copy");
}

/* A view of `in`, which must be on the context's device and keeps its memory. The last axis gives the
 * channels, and the others the rows, so weights [K, Cin, Cout] become [K * Cin, Cout]. A vector [N] becomes a
 * column [N, 1], and bool VXC_U8. After a failure the view is empty. */
static inline vxc_status vxc_tensor_from_dlpack(const vxc_context *ctx, const DLTensor *in, vxc_tensor *out) {
    if (out) *out = vxc_tensor_view(NULL, 0, 0, VXC_F32);
    if (!ctx || !in || !out)
        return vxc_fail(VXC_ERR_INVALID, "vxc_tensor_from_dlpack: ctx, in or out is NULL");
    if (in->ndim < 0 || (in->ndim && !in->shape))
        return vxc_fail(VXC_ERR_INVALID, "vxc_tensor_from_dlpack: `in` has no shape");
    const DLDeviceType place = in->device.device_type;
    const int32_t device = vxc_context_device(ctx);
    const bool reachable = device == VXC_DEVICE_CPU ? place == kDLCPU || place == kDLCUDAHost
                                                    : place == kDLCUDA && in->device.device_id == device;
    if (!reachable && place != kDLCUDAManaged)
        return vxc_fail(
            VXC_ERR_INVALID,
            "vxc_tensor_from_dlpack: `in` is on device %d of DLPack's type %d, and the context on %s",
            (int)in->device.device_id, (int)place, vxc_context_device_name(ctx));
    vxc_tensor view = vxc_tensor_view(in->data ? (char *)in->data + in->byte_offset : NULL, 1, 1, VXC_F32);
    vxc_status status = vxc_private_dlpack_dtype(in->dtype, &view.dtype);
    if (status == VXC_OK) status = vxc_private_dlpack_rows(in, &view);
    if (status == VXC_OK) *out = view;
    return status;
}

typedef struct vxc_private_dlpack {
    DLManagedTensor managed;
    int64_t shape[2], strides[2];
} vxc_private_dlpack;

static inline void vxc_private_dlpack_delete(DLManagedTensor *managed) { free(managed); }

/* Describes `in` as a matrix on the context's device, for a call such as at::fromDLPack(). Its deleter, which
 * any thread may call, frees only the description: the memory stays yours, and must outlive the other
 * library's tensor. */
static inline vxc_status vxc_tensor_to_dlpack(const vxc_context *ctx, const vxc_tensor *in,
                                              DLManagedTensor **out) {
    if (out) *out = NULL;
    if (!ctx || !in || !out) return vxc_fail(VXC_ERR_INVALID, "vxc_tensor_to_dlpack: ctx, in or out is NULL");
    if (!vxc_dtype_size(in->dtype) || in->rows < 0 || in->channels < 0 ||
        (in->rows > 1 && in->stride < in->channels) || (in->rows && in->channels && !in->data))
        return vxc_fail(VXC_ERR_INVALID,
                        "vxc_tensor_to_dlpack: `in` has a bad type, shape or stride, or no data");
    vxc_private_dlpack *made = (vxc_private_dlpack *)malloc(sizeof *made);
    if (!made) return vxc_fail(VXC_ERR_NO_MEMORY, "vxc_tensor_to_dlpack: out of host memory");
    const int32_t device = vxc_context_device(ctx);
    const DLDevice place = {device == VXC_DEVICE_CPU ? kDLCPU : kDLCUDA,
                            device == VXC_DEVICE_CPU ? 0 : device};
    const vxc_private_dlpack filled = {
        {{in->data, place, 2, vxc_private_dlpack_type(in->dtype), made->shape, made->strides, 0},
         NULL,
         vxc_private_dlpack_delete},
        {in->rows, in->channels},
        {in->rows > 1 ? in->stride : in->channels, 1}};
    *made = filled;
    *out = &made->managed;
    return VXC_OK;
}

#endif
