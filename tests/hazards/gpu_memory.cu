#include "hazards/gpu_memory.h"

#include <cuda.h>
#include <cuda_runtime.h>
#include <dlfcn.h>

const char *pool_reserved_bytes(void *block, uint64_t *bytes) {
    /* The runtime has no call for a block's pool, and linking the driver would need one to be installed. */
    static void *const driver = dlopen("libcuda.so.1", RTLD_NOW);
    const auto get_attribute = reinterpret_cast<decltype(&cuPointerGetAttribute)>(
        driver ? dlsym(driver, "cuPointerGetAttribute") : nullptr);
    if (!get_attribute) return "libcuda.so.1 has no cuPointerGetAttribute";
    CUmemoryPool pool = nullptr;
    if (get_attribute(&pool, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, reinterpret_cast<CUdeviceptr>(block)) !=
            CUDA_SUCCESS ||
        !pool)
        return "cuPointerGetAttribute finds no pool";
    const cudaError_t error = cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, bytes);
    return error == cudaSuccess ? nullptr : cudaGetErrorName(error);
}
