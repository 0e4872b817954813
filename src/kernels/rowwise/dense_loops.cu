// The kernels of dense_loops.h.
#include "kernels/rowwise/dense_loops.h"
