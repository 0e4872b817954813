// The kernels of a plan's row-wise nodes.
#include "kernels/rowwise/chain_loops.h"
#include "kernels/rowwise/channel_loops.h"
#include "kernels/rowwise/select_loops.h"
