// The kernels of this folder's loops.
#include "coords/build_loops.h"
#include "coords/pair_loops.h"
#include "coords/read_loops.h"
#include "coords/segment_loops.h"
#include "coords/source_loops.h"
