// The kernels of scans, compositing and searches along rays.
#include "fields/rays/render_loops.h"
#include "fields/rays/search_loops.h"
