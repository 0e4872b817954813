// The kernels of boxes that the CPU shares.
#include "kernels/boxes/center_loops.h"
#include "kernels/boxes/nms_loops.h"
#include "kernels/boxes/overlap_loops.h"
