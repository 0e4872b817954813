// The kernel that fills row maps.
#include "coords/rowmap/lookup_loops.h"
