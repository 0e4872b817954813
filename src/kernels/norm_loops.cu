// The kernels of norm_loops.h.
#include "kernels/norm_loops.h"
