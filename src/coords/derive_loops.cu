// The kernel of derived sets.
#include "coords/derive_loops.h"
