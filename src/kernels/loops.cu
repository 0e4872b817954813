// The kernels of this folder's loops.
#include "kernels/conv_loops.h"
#include "kernels/copy_loops.h"
#include "kernels/reduce_loops.h"
