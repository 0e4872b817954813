// The kernels of losses and optimizers.
#include "fields/training/loss_loops.h"
#include "fields/training/optimizer_loops.h"
#include "fields/training/shampoo_loops.h"
