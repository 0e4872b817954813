/* voxconv: sparse convolution on the GPU and the CPU. This header includes the whole API. */
#ifndef VOXCONV_VOXCONV_H
#define VOXCONV_VOXCONV_H

#include "activation.h"
#include "allocator.h"
#include "boxes.h"
#include "combine.h"
#include "context.h"
#include "conv.h"
#include "coords.h"
#include "dense.h"
#include "kmap.h"
#include "norm.h"
#include "pool.h"
#include "ragged.h"
#include "rowmap.h"
#include "status.h"
#include "tensor.h"
#include "weights.h"

#endif
