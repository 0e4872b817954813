// The kernels of dense_loops.h.
#include "kernels/dense_loops.h"
