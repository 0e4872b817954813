// The kernels of a plan's frame.
#include "ops/frame_loops.h"
