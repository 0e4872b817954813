// The kernel of derived sets.
#include "coords/sets/derive_loops.h"
