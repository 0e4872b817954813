// The kernels of activation_loops.h.
#include "kernels/activation_loops.h"
