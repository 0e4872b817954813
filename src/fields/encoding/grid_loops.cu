// The kernels of grids.
#include "fields/encoding/grid_loops.h"
