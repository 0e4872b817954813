/* A trainer's state. */
#ifndef VXC_FIELDS_TRAINING_TRAINER_H
#define VXC_FIELDS_TRAINING_TRAINER_H

#include "fields/field/field.h"
#include "fields/training/optimizer.h"
#include "ops/plan_support.h"
#include "voxconv/fields/trainer.h"

enum { VXC_BATCH_TENSORS = 5 };

/* What is kept of the latest step, for the next ones that have the same views. */
typedef struct vxc_replay {
    vxc_tensor views[VXC_BATCH_TENSORS];
    size_t bytes; /* all that the step took; 0 if there was none */
    char *workspace;
    vxc_block *memory;
    vxc_frame_graph graph;
} vxc_replay;

struct vxc_trainer {
    vxc_context *ctx;
    json_t *config;
    vxc_field *field;
    int32_t loss; /* a vxc_loss */
    int64_t steps;
    bool torn; /* an update began and did not end */
    vxc_optimizer optimizer;
    vxc_tensor smoothed; /* the inference parameters in the field's type, if they are not the weights */
    int64_t smoothed_at; /* the step that they are of, or -1 */
    vxc_block *memory;
    vxc_replay replay;
};

/* Reads the config, which it takes over, and takes no memory of the context. Release *out after a failure
 * too. */
vxc_status vxc_trainer_new(vxc_context *ctx, int64_t inputs, int64_t outputs, json_t *config, vxc_dtype dtype,
                           vxc_trainer **out);

/* The rest run in a scope. */
vxc_status vxc_trainer_allocate(vxc_trainer *trainer);
vxc_status vxc_trainer_check_whole(const vxc_trainer *trainer);

/* Also refuses a capture, since the host keeps count of the changes. */
vxc_status vxc_trainer_check_may_change(const vxc_trainer *trainer);
void vxc_trainer_forget_step(vxc_trainer *trainer);

static inline const vxc_tensor *vxc_trainer_weights(const vxc_trainer *trainer) {
    return trainer->optimizer.rounded.data ? &trainer->optimizer.rounded : &trainer->optimizer.weights;
}

#endif
