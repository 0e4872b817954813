#include "support/cuda_calls.h"

#if !VXC_CUDA
/* Never called: the fixture finds no GPU first. */
const cuda_calls cuda_api = {0};
#endif
