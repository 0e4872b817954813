// The kernels of constants, copies and random numbers.
#include "fields/common/fill_loops.h"
