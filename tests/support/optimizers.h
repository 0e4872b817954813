/* A fixed run of an optimizer on the parameters of trainer_config(): two matrices, and then a table. */
#ifndef TESTS_SUPPORT_OPTIMIZERS_H
#define TESTS_SUPPORT_OPTIMIZERS_H

#include "support/fields.h"
#include "support/matrix.h"

enum { OPTIMIZER_STEPS = 25, IN_MATRICES = 1024 };

matrix starting_weights(void);

/* A third of the table's entries get 0. */
matrix gradient_at(int step);

/* How far the run moves the weights, in row 0, and the inference weights, in row 1. */
matrix moves_of(const char *optimizer);

/* Each row of `weights`, less the starting weights. */
matrix moved_by(matrix weights);

#endif
