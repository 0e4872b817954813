/* In the shared voxconv_fields, stands in for the engine's hidden functions. The static one links to them. */
#include "ops/fields_support.h"

// NOLINTBEGIN(bugprone-macro-parentheses): these are declarators and argument lists
#define FORWARD_CALL(name, parameters, arguments)                                                            \
    vxc_status name parameters { return vxc_private_engine()->name arguments; }
#define FORWARD_ACTION(name, parameters, arguments)                                                          \
    void name parameters { vxc_private_engine()->name arguments; }
// NOLINTEND(bugprone-macro-parentheses)

VXC_ENGINE_FUNCTIONS(FORWARD_CALL, FORWARD_ACTION)

#if VXC_CUDA
FORWARD_CALL(vxc_cuda_launch_graph, (vxc_context * ctx, void *executable), (ctx, executable))

/* This library's copy of the CUDA runtime has a last error of its own to clear. */
vxc_status vxc_cuda_check(cudaError_t error, const char *what) {
    if (error == cudaSuccess) return VXC_OK;
    (void)cudaGetLastError();
    return vxc_private_engine()->vxc_cuda_check(error, what);
}
#endif
