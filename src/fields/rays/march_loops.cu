// The kernels of marching.
#include "fields/rays/march_loops.h"
