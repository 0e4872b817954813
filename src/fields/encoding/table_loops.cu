// The kernels of a table's gradient.
#include "fields/encoding/table_loops.h"
