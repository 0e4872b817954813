/* The epilogue of the CPU path, a row at a time. */
#ifndef VXC_KERNELS_CONV_CPU_EPILOGUE_H
#define VXC_KERNELS_CONV_CPU_EPILOGUE_H

#include "kernels/conv/conv.h"

/* `sums` has a row for each of the tile's slots, as wide as the panels, and is overwritten. */
void vxc_store_tile(const vxc_conv_problem *p, int32_t tile, vxc_tensor sums);

#endif
