#include "support/optimizers.h"

#include <math.h>

#include "core/context.h"
#include "fields/training/trainer.h"
#include "support/tensors.h"

matrix starting_weights(void) {
    const matrix start = zeros(1, TRAINER_PARAMETERS);
    for (int i = 0; i < TRAINER_PARAMETERS; i++) start.values[i] = 0.3 * sin(1.7 * i);
    return start;
}

matrix gradient_at(int step) {
    const matrix grad = zeros(1, TRAINER_PARAMETERS);
    for (int i = 0; i < TRAINER_PARAMETERS; i++)
        if (i < IN_MATRICES || (i + step) % 3) grad.values[i] = 0.1 * sin(0.37 * i * i + 1.3 * step);
    return grad;
}

matrix moved_by(matrix weights) {
    const matrix start = starting_weights(), moves = zeros(weights.rows, weights.cols);
    for (int64_t i = 0; i < moves.rows * moves.cols; i++)
        moves.values[i] = weights.values[i] - start.values[i % moves.cols];
    return moves;
}

static vxc_status update_in_scope(vxc_trainer *trainer, const vxc_tensor *grad) {
    VXC_TRY(vxc_optimizer_send_ticks(&trainer->optimizer, trainer->steps));
    VXC_TRY(vxc_optimizer_update(&trainer->optimizer, grad->data));
    return vxc_optimizer_finish_step(&trainer->optimizer, trainer->steps++);
}

static vxc_status update(vxc_trainer *trainer, const vxc_tensor *grad) {
    VXC_RETURN_IN_SCOPE(fx.ctx, update_in_scope(trainer, grad));
}

matrix moves_of(const char *optimizer) {
    vxc_trainer *trainer = NULL;
    OK(vxc_trainer_create(fx.ctx, 2, 3, trainer_config("L2", optimizer), VXC_F32, 1, &trainer));
    defer(release_trainer, trainer);
    OK(vxc_trainer_set_parameters(trainer, input(starting_weights(), VXC_F32)));
    for (int step = 0; step < OPTIMIZER_STEPS; step++) OK(update(trainer, input(gradient_at(step), VXC_F32)));
    const vxc_tensor *weights = output(1, TRAINER_PARAMETERS, VXC_F32),
                     *smoothed = output(1, TRAINER_PARAMETERS, VXC_F32);
    OK(vxc_tensor_copy(fx.ctx, &trainer->optimizer.weights, weights));
    OK(vxc_trainer_get_parameters(trainer, smoothed));
    return moved_by(stacked(fetch(weights), fetch(smoothed)));
}
