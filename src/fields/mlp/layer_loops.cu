// The kernels of an MLP that is not fused.
#include "fields/mlp/layer_loops.h"
