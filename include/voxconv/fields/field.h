/* A neural field: an encoding, and perhaps an MLP after it. Both are described in tiny-cuda-nn's JSON.
 *
 * A field holds no memory on any device and never changes, so any contexts and threads may share it. Its
 * parameters are a tensor of the caller's, [1, parameters], in tiny-cuda-nn's order: the MLP's matrices, and
 * then the grids' tables. With no parameters that tensor may be NULL.
 *
 * `set` says which rows count; with NULL all do. Results repeat bit for bit, and no call waits. */
#ifndef VOXCONV_FIELDS_FIELD_H
#define VOXCONV_FIELDS_FIELD_H

#include "../coords.h"

typedef struct vxc_field vxc_field;

/* `encoding` and `network` are JSON objects. A NULL encoding is the identity. With a NULL network the
 * encoding decides the outputs, and `outputs` must be 0.
 *
 * `dtype` is the floating type of the parameters and of the values between layers. Sums are at least fp32. */
VXC_API vxc_status vxc_field_create(int64_t inputs, int64_t outputs, const char *encoding,
                                    const char *network, vxc_dtype dtype, vxc_field **out);
VXC_API void vxc_field_release(vxc_field *field);

typedef struct vxc_field_info {
    size_t struct_size;
    int64_t inputs, outputs;
    int64_t encoded;            /* the channels that the encoding gives, padding included */
    int64_t parameters;         /* all of them */
    int64_t network_parameters; /* the first ones */
} vxc_field_info;

#define VXC_FIELD_INFO_INIT                                                                                  \
    { sizeof(vxc_field_info), 0, 0, 0, 0, 0 }

VXC_API vxc_status vxc_field_get_info(const vxc_field *field, vxc_field_info *info);

/* The values that tiny-cuda-nn's PyTorch modules start from with this seed. Here `parameters` may have any
 * floating type. */
VXC_API vxc_status vxc_field_initialize(vxc_context *ctx, const vxc_field *field, uint64_t seed,
                                        const vxc_tensor *parameters);

/* `in` is [rows, inputs] and `out` is [rows, outputs], each of any floating type.
 *
 * `saved` may be NULL. Otherwise it is packed [rows, encoded] of the field's type, aligned to 4 bytes. A
 * field with a network keeps its encoding there, in a layout of its own, to spare vxc_field_backward() that
 * work. */
VXC_API vxc_status vxc_field_forward(vxc_context *ctx, const vxc_field *field, const vxc_coords *set,
                                     const vxc_tensor *parameters, const vxc_tensor *in,
                                     const vxc_tensor *saved, const vxc_tensor *out);

/* Each gradient may be NULL, and is overwritten. `grad_in` is VXC_F32 or VXC_F64, and the others may have any
 * floating type. fp16 needs no loss scale beyond what `grad_out` and `grad_parameters` need to hold their
 * values.
 *
 * A table's gradient is summed in 64-bit fixed point, in units below rows / 2^60 of the largest term. A term
 * that is not finite makes its entry NaN. */
VXC_API vxc_status vxc_field_backward(vxc_context *ctx, const vxc_field *field, const vxc_coords *set,
                                      const vxc_tensor *parameters, const vxc_tensor *in,
                                      const vxc_tensor *saved, const vxc_tensor *grad_out,
                                      const vxc_tensor *grad_parameters, const vxc_tensor *grad_in);

/* Second derivatives: the gradients of sum(direction * g), where g is the `grad_in`
 * of vxc_field_backward(). `direction` is [rows, inputs]. `grad_grad_out` is the gradient by `grad_out`, and
 * also the derivative of the output along `direction`. The rest is as above. */
VXC_API vxc_status vxc_field_double_backward(vxc_context *ctx, const vxc_field *field, const vxc_coords *set,
                                             const vxc_tensor *parameters, const vxc_tensor *in,
                                             const vxc_tensor *grad_out, const vxc_tensor *direction,
                                             const vxc_tensor *grad_grad_out,
                                             const vxc_tensor *grad_parameters, const vxc_tensor *grad_in);

/* torch-ngp's gradient of the total variation, for a field that is one grid. At each level, each row of `in`
 * adds this to the entry e of its cell: sum(e - n) / sqrt(sum((e - n)^2) + 1e-9) / (2 * inputs), where n runs
 * over the neighbours along the axes. `grad_parameters` is overwritten. */
VXC_API vxc_status vxc_field_total_variation(vxc_context *ctx, const vxc_field *field, const vxc_coords *set,
                                             const vxc_tensor *parameters, const vxc_tensor *in,
                                             const vxc_tensor *grad_parameters);

#endif
