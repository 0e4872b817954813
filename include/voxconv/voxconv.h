/* voxconv: sparse convolution on the GPU and the CPU. This header includes the whole API. */
#ifndef VOXCONV_VOXCONV_H
#define VOXCONV_VOXCONV_H

#include "allocator.h"
#include "context.h"
#include "conv.h"
#include "coords.h"
#include "kmap.h"
#include "rowmap.h"
#include "status.h"
#include "tensor.h"

#endif
