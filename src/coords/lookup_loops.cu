// The kernel that fills row maps.
#include "coords/lookup_loops.h"
