// The kernels of the encodings without parameters.
#include "fields/encoding/fixed_loops.h"
