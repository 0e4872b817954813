// The kernels that make and read ragged rows.
#include "coords/ragged/ragged_loops.h"
