// The kernel that imports weights.
#include "kernels/conv/import_loops.h"
