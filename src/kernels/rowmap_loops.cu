// The kernels that move features along row maps.
#include "kernels/combine_loops.h"
#include "kernels/spread_loops.h"
