#include "ops/fields_support.h"

#define ENTRY(name, parameters, arguments) name,

const vxc_engine *vxc_private_engine(void) {
    static const vxc_engine engine = {
        VXC_ENGINE_FUNCTIONS(ENTRY, ENTRY)
#if VXC_CUDA
            vxc_cuda_check,
        vxc_cuda_launch_graph,
#endif
    };
    return &engine;
}
