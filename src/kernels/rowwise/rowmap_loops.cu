// The kernels that move features along row maps.
#include "kernels/rowwise/combine_loops.h"
#include "kernels/rowwise/spread_loops.h"
