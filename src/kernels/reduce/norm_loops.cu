// The kernels of norm_loops.h.
#include "kernels/reduce/layer_norm_loops.h"
#include "kernels/reduce/norm_loops.h"
