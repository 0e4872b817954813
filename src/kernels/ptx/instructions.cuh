// Named wrappers of the instructions that the fused kernels use.
#pragma once

#include "core/warp.cuh"

#if VXC_CODE_ARCH >= 80
#include "kernels/ptx/sm80.cuh"
#else
#include "kernels/ptx/sm75.cuh"
#endif

namespace vxc {

// Four matrices of 8 rows of 16 bytes. Lane l gives the address of row l % 8 of matrix l / 8.
__device__ __forceinline__ void load_matrices(uint32_t (&m)[4], uint32_t address) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(address)
                 : "memory");
}

// The same for 16-bit elements, with each matrix transposed.
__device__ __forceinline__ void load_matrices_transposed(uint32_t (&m)[4], uint32_t address) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(address)
                 : "memory");
}

} // namespace vxc
