// The kernels of local pooling.
#include "kernels/reduce/pool_loops.h"
