#include "sequences/probe.h"

#if !VXC_CUDA
const probe_calls probe_api = {0};
#endif
