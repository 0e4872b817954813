/* Keeping other threads' work out of the captures that the library makes. */
#ifndef VXC_CORE_GATE_GRAPH_H
#define VXC_CORE_GATE_GRAPH_H

#include "voxconv/status.h"

/* For work that waits for the whole device, which would ruin a capture on any thread. */
VXC_LINKAGE void vxc_cuda_between_captures(void (*work)(void *), void *argument);

#endif
