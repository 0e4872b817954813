// The kernels of the loops that have no .cu file of their own.
#include "kernels/common/copy_loops.h"
#include "kernels/conv/loops.h"
