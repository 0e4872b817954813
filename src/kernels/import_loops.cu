// The kernel that imports weights.
#include "kernels/import_loops.h"
