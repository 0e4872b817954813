// The kernels of a plan's frame.
#include "ops/cap_loops.h"
#include "ops/frame_loops.h"
