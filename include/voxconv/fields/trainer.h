/* Trains a field. A trainer holds the field, its fp32 parameters, a loss and an optimizer. */
#ifndef VOXCONV_FIELDS_TRAINER_H
#define VOXCONV_FIELDS_TRAINER_H

#include "field.h"

typedef struct vxc_trainer vxc_trainer;

/* `config` is tiny-cuda-nn's JSON, with "encoding", "network", "loss" and "optimizer". `dtype` is VXC_F16,
 * VXC_BF16 or VXC_F32. The trainer keeps its context alive, and one thread at a time may use the two. */
VXC_API vxc_status vxc_trainer_create(vxc_context *ctx, int64_t inputs, int64_t outputs, const char *config,
                                      vxc_dtype dtype, uint64_t seed, vxc_trainer **out);
VXC_API void vxc_trainer_release(vxc_trainer *trainer);

/* The field lasts as long as the trainer. */
VXC_API const vxc_field *vxc_trainer_field(const vxc_trainer *trainer);

/* The number of steps taken. */
VXC_API int64_t vxc_trainer_steps(const vxc_trainer *trainer);

/* Give `target`, or else `grad_out` for a loss of your own. Each tensor may have any floating type. */
typedef struct vxc_training_batch {
    size_t struct_size;
    const vxc_tensor *in;       /* [rows, inputs] */
    const vxc_tensor *target;   /* [rows, outputs] */
    const vxc_tensor *pdf;      /* like `target`, or NULL; it divides each term of the loss */
    const vxc_tensor *loss;     /* [1, 1] or NULL; gets the mean over rows and outputs, before the update */
    const vxc_tensor *grad_out; /* [rows, outputs] */
} vxc_training_batch;

#define VXC_TRAINING_BATCH_INIT                                                                              \
    { sizeof(vxc_training_batch), NULL, NULL, NULL, NULL, NULL }

/* One step. It does not wait, and cannot be captured. A batch with no rows changes nothing, and has the loss
 * 0.
 *
 * From the second step in a row with the same views, the trainer keeps the step's memory, and on a GPU
 * replays the step as one CUDA graph. So refill your tensors rather than make new ones. The results are the
 * same.
 *
 * A failure leaves the trainer as it was, unless a launch fails midway through the update. It then refuses
 * all use with VXC_ERR_INVALID, until vxc_trainer_set_parameters(). */
VXC_API vxc_status vxc_trainer_step(vxc_trainer *trainer, const vxc_training_batch *batch);

/* vxc_field_forward() with the inference parameters. Under Ema, Average and Lookahead those are the smoothed
 * ones. */
VXC_API vxc_status vxc_trainer_infer(vxc_trainer *trainer, const vxc_coords *set, const vxc_tensor *in,
                                     const vxc_tensor *out);

/* Both take [1, parameters] of any floating type. The first gives the inference parameters. The second also
 * starts the optimizer afresh, at step 0. */
VXC_API vxc_status vxc_trainer_get_parameters(vxc_trainer *trainer, const vxc_tensor *parameters);
VXC_API vxc_status vxc_trainer_set_parameters(vxc_trainer *trainer, const vxc_tensor *parameters);

/* A snapshot is a safetensors file that holds all of a trainer. On the same kind of device, training goes on
 * from it bit for bit. The file appears whole or not at all. Both calls wait. */
VXC_API vxc_status vxc_trainer_save(vxc_trainer *trainer, const char *path);
VXC_API vxc_status vxc_trainer_load(vxc_context *ctx, const char *path, vxc_trainer **out);

#endif
