// The kernels of segmented reductions.
#include "kernels/reduce/reduce_loops.h"
