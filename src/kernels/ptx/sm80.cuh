// Named wrappers of the sm_80 instructions that the fused kernels use.
#pragma once

#include <cstdint>

#include "voxconv/tensor.h"

namespace vxc {

__device__ __forceinline__ uint32_t shared_address(const void *pointer) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ __forceinline__ void copy_vec16(uint32_t to, const void *from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}

// Copies the 16 bytes at column + row * pitch to shared memory. For a negative row it writes zeros and reads
// nothing.
__device__ __forceinline__ void gather_vec16(uint32_t to, const void *column, int row, int pitch) {
    asm volatile(
        "{ .reg .pred absent; .reg .b64 from; setp.lt.s32 absent, %2, 0; mad.wide.s32 from, %2, %3, %1;"
        "cp.async.cg.shared.global [%0], [from], 16, absent; }" ::"r"(to),
        "l"(column), "r"(row), "r"(pitch)
        : "memory");
}

__device__ __forceinline__ void copy_word(uint32_t to, const void *from) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(from) : "memory");
}

__device__ __forceinline__ void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int InFlight> __device__ __forceinline__ void await_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(InFlight) : "memory");
}

__device__ __forceinline__ void await_all_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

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

__device__ __forceinline__ uint32_t round_to_tf32(float x) {
    uint32_t bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
    return bits;
}

// sums (16 x 8) += a (16 rows of 32 bytes) * b (8 columns of 32 bytes). VXC_F32 stands for tf32.
template <vxc_dtype Type>
__device__ __forceinline__ void mma(float *sums, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define VXC_MMA(shape, type)                                                                                 \
    asm("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "                                      \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                    \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                         \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if constexpr (Type == VXC_F16) VXC_MMA("m16n8k16", "f16");
    if constexpr (Type == VXC_BF16) VXC_MMA("m16n8k16", "bf16");
    if constexpr (Type == VXC_F32) VXC_MMA("m16n8k8", "tf32");
#undef VXC_MMA
}

} // namespace vxc
