// The kernels of the binding's own calls.
#include "ops/binding_loops.h"
