// The kernels of the loops that have no .cu file of their own.
#include "coords/kmap/pair_loops.h"
#include "coords/read_loops.h"
#include "coords/rowmap/segment_loops.h"
#include "coords/sets/build_loops.h"
#include "coords/sets/source_loops.h"
