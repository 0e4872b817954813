// The kernels of activation_loops.h.
#include "kernels/rowwise/activation_loops.h"
