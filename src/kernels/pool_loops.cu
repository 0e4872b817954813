// The kernels of local pooling.
#include "kernels/pool_loops.h"
